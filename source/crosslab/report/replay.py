"""The replay viewer and its bundles.

A page opened from disk may load scripts but not data, so each gzip bundle is wrapped in a script.
"""

import json
from base64 import b64encode
from importlib.resources import files

from plotly.offline import get_plotlyjs

from crosslab.digest import digest
from crosslab.report.figures import COLOURS
from crosslab.report.output import Output
from crosslab.study.analysis.matrix import Matrix
from crosslab.study.analysis.results import Cohort, Result


class Replays:
    def __init__(self, out: Output) -> None:
        self._out, self._bundles = out, set[str]()

    def add(self, matrix: Matrix) -> dict[tuple[Cohort, int], str]:
        """Return the name of each policy's trace, if its bundles are at hand."""
        policies: dict[tuple[Cohort, int], list[Result]] = {}
        for result in matrix.results:
            if result.trace("episodes") and result.trace("scene"):
                policies.setdefault((result.cohort, result.about["seed"]), []).append(result)
        names = {}
        for (cohort, seed), results in policies.items():
            name = names[cohort, seed] = digest([matrix.name, cohort.label, seed])
            lanes = [
                {
                    "target": str(result.target),
                    "colour": COLOURS[matrix.targets.index(result.target) % len(COLOURS)],
                    "scene": self._bundle(result, "scene"),
                    "episodes": self._bundle(result, "episodes"),
                }
                for result in results
            ]
            trace = {
                "title": f"{matrix.name}: trained in {cohort.label}, seed {seed}",
                "force_limit": matrix.about["contract_fields"].get("overload.force"),
                "lanes": lanes,
            }
            self._deliver(name, json.dumps(trace).encode())
        return names

    def write_viewer(self) -> None:
        if self._bundles:
            assets = files(__package__) / "assets"
            self._out.write("replay/plotly.min.js", get_plotlyjs())
            self._out.write("replay/index.html", (assets / "replay.html").read_text("utf-8"))
            for name in "replay.js", "poses.js":
                self._out.write(f"replay/{name}", (assets / name).read_text("utf-8"))

    def _bundle(self, result: Result, kind: str) -> str:
        path = result.trace(kind)
        assert path
        # Both kinds are named by their content, so runs share a scene.
        if (name := digest(path.name)) not in self._bundles:
            self._bundles.add(name)
            self._deliver(name, b'"', b64encode(path.read_bytes()), b'"')
        return name

    def _deliver(self, name: str, *literal: bytes) -> None:
        with self._out.path(f"replay/traces/{name}.js").open("wb") as file:
            file.writelines([f'deliver("{name}", '.encode(), *literal, b");\n"])
