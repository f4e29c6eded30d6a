"""`crosslab doctor`"""

from argparse import Namespace
from typing import Any

import mujoco

from crosslab import plugins
from crosslab.cli.output import console, print_json, print_table
from crosslab.errors import EngineError, UserError
from crosslab.learn.provenance import provenance
from crosslab.sim import registry
from crosslab.sim.scene import Scene
from crosslab.sim.simulation import Simulation

_MASS, _GRAVITY = 1.0, 9.81
_DROP = f"""
<mujoco>
  <option gravity="0 0 -{_GRAVITY}"/>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body name="box" pos="0 0 0.15">
      <freejoint/><geom type="box" size=".1 .1 .1" mass="{_MASS}"/>
    </body>
  </worldbody>
</mujoco>
"""
_CUDA_NOTE = (
    "No GPU code has ever run on a GPU: not device=cuda, nor any engine's CUDA physics.\n"
    "Run scripts/gpu_acceptance.sh before you trust it."
)


def run(options: Namespace) -> int:
    machine = provenance()
    with console(stderr=True).status("Dropping a box in each engine"):
        engines = [_examine(name) for name in plugins.names("engine")]
    if options.json:
        print_json(machine | {"engines": engines, "notes": [_CUDA_NOTE]})
    else:
        hardware = machine["hardware"]
        print(", ".join(f"{name} {version}" for name, version in machine["versions"].items()))
        gpus = ", ".join(hardware["gpus"]) or "no GPU"
        print(f"{hardware['processor']}, {hardware['cores']} cores, {gpus}\n")
        print_table(
            ["engine", "version", "CPU", "CUDA"],
            (
                [each["name"], each["version"] or "", each["status"], each["cuda"]]
                for each in engines
            ),
        )
        print()
        for each in engines:
            print(f"{each['name']}: {each['detail']}")
        print(f"\n{_CUDA_NOTE}")
    return int(any(each["status"] == "broken" for each in engines))


def _examine(engine: str) -> dict[str, Any]:
    version = registry.installed_version(engine)
    status, detail = (
        _drop_box(engine) if version else ("not installed", registry.install_command(engine))
    )
    cuda = "never run on a GPU" if "cuda" in registry.adapter(engine).devices else "CPU only"
    return {"name": engine, "version": version, "status": status, "detail": detail, "cuda": cuda}


def _drop_box(engine: str) -> tuple[str, str]:
    scene = Scene((mujoco.MjSpec.from_string(_DROP),), wrench_probes=("box",))
    try:
        # In workers, so that an engine that crashes cannot take this report with it.
        with Simulation(scene, engine, 2, workers=2, period=1.0) as sim:
            sim.step()
            support = float(sim.wrench("box")[0, -1, 2])
    except (EngineError, UserError) as error:
        return "broken", str(error)
    weight = _MASS * _GRAVITY
    detail = f"a dropped box that weighs {weight:.2f} N rests on {support:.2f} N"
    return "ok" if abs(support - weight) < 0.01 * weight else "broken", detail
