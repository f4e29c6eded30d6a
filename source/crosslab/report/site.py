"""Builds the report: one page of matrices and verdicts, and a page of episodes for each cell."""

import io
import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from crosslab.report import exports, figures, tables
from crosslab.report.output import Output, report_folder
from crosslab.report.replay import Replays
from crosslab.study.analysis.cells import Cell, cells_of
from crosslab.study.analysis.collection import Collection
from crosslab.study.analysis.matrix import Matrix
from crosslab.study.analysis.results import Cohort, Result
from crosslab.study.analysis.verdicts import Verdict, evidence_of, judge
from crosslab.study.targets import without_physics

_PAGES = Environment(
    loader=PackageLoader("crosslab.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.globals["tables"] = tables
_EPISODE_COLUMNS = {
    "steps": "steps",
    "peak_force": "peak force, N",
    "peak_force_10ms": "over 10 ms",
    "path_deviation_mm": "path deviation, mm",
    "effort": "effort",
}


def build_report(collection: Collection, folder: Path) -> tuple[list[Cell], list[Verdict]]:
    """Write the site, whose first page is `index.html`, and return the figures in it."""
    cells, verdicts = list(map(cells_of, collection.matrices)), judge(collection.matrices)
    everything = [cell for own in cells for cell in own]
    with report_folder(folder) as out, matplotlib.rc_context(figures.STYLE):
        replays = Replays(out)
        sections = [
            _section(out, f"{number}-{_slug(matrix.name)}", matrix, own, replays.add(matrix))
            for number, (matrix, own) in enumerate(zip(collection.matrices, cells, strict=True), 1)
        ]
        replays.write_viewer()
        exports.write_data(out, collection, everything, verdicts)
        evidence = list(evidence_of(collection.matrices).values())
        samples = [tables.sample(each["cells"]) for each in sections if each["matrix"] in evidence]
        names = [each["matrix"].name for each in sections if each["matrix"] in evidence]
        caption = "Hypotheses. " + " ".join(map("{}: {}.".format, names, samples, strict=True))
        out.write("tables/hypotheses.tex", exports.latex(tables.verdicts(verdicts), caption))
        out.write("style.css", (files(__package__) / "assets/style.css").read_text("utf-8"))
        page = _PAGES.get_template("index.html").render(
            collection=collection,
            sections=sections,
            verdicts=verdicts,
            evidence=names,
            data=[name for name in out.written if name.startswith("data/")],
        )
        out.write("index.html", page)
    return everything, verdicts


def _section(
    out: Output, stem: str, matrix: Matrix, cells: list[Cell], traces: dict[tuple[Cohort, int], str]
) -> dict[str, Any]:
    links = [f"cells/{stem}-{number}.html" for number in range(1, len(cells) + 1)]
    for link, cell, results in zip(links, cells, matrix.cells.values(), strict=True):
        seeds = [_episodes(each, traces.get((each.cohort, seed))) for seed, each in results.items()]
        out.write(link, _PAGES.get_template("cell.html").render(cell=cell, seeds=seeds, stem=stem))

    drawn = {
        "success": (heat_map := figures.heat_map(matrix, cells)),
        "unseen": figures.unseen_engines(matrix),
        "learning": figures.learning_curves(matrix),
        "forces": figures.force_traces(matrix),
    }
    for name, figure in drawn.items():
        if figure:
            figure.savefig(out.path(f"figures/{stem}-{name}.svg"), metadata={"Date": None})
            figure.set_layout_engine("none")  # it is laid out now, which is most of the time
            figure.savefig(out.path(f"figures/{stem}-{name}.pdf"), metadata={"CreationDate": None})

    note = f"{tables.sample(cells)}." + f" {tables.LEAK}" * any(cell["leaks"] for cell in cells)
    for name, subject, table in (
        ("success", "success in %, with 95% intervals", tables.success_matrix(cells)),
        ("gaps", "gaps and their noise floors", tables.gaps(cells)),
        ("behaviour", "behaviour", tables.behaviour(cells)),
    ):
        caption = f"{matrix.name}: {subject}. {note}"
        out.write(f"tables/{stem}-{name}.tex", exports.latex(table, caption))

    paths = {str(result.target): result.about["path"] for result in matrix.results}
    return {
        "stem": stem,
        "matrix": matrix,
        "cells": cells,
        "links": links,
        "heat_map": _linked_svg(heat_map, links),
        "figures": [name for name, figure in drawn.items() if figure],
        "paths": paths,
        "overrides": without_physics(matrix.about["overrides"]),
        "diagnoses": [(Cohort.of(each).label, each) for each in matrix.diagnoses],
    }


def _episodes(result: Result, trace: str | None) -> dict[str, Any]:
    rows = result.rows
    columns = {name: heading for name, heading in _EPISODE_COLUMNS.items() if name in rows}
    own = [name for name in rows if name.startswith(("metrics.", "layout."))]
    columns |= {name: name.partition(".")[2].replace("_", " ") for name in own}

    def lines() -> Iterator[tuple[str, str, Markup]]:
        values = rows[list(columns)].to_numpy(float).tolist()
        for outcome, severity, numbers in zip(
            rows["outcome"], rows["severity"], values, strict=True
        ):
            # Numbers need no escaping, which would be most of a large report's time.
            yield outcome, severity, Markup("<td>" + "<td>".join(map(tables.number, numbers)))

    return {
        "about": result.about,
        "run": result.run_folder.name,
        "successes": int(rows["success"].sum()),
        "headings": columns.values(),
        "lines": lines(),
        "trace": trace,
        "replayed": result.about["replay"]["starts"] if trace else 0,
    }


def _linked_svg(heat_map: Figure, links: list[str]) -> Markup:
    for patch, link in zip(heat_map.axes[0].patches, links, strict=True):
        patch.set_url(link)
    heat_map.savefig(text := io.StringIO(), format="svg", metadata={"Date": None})
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :].replace(' target="_blank"', ""))


def _slug(name: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40] or "matrix"
