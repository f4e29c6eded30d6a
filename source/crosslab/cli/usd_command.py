"""`crosslab usd`"""

from argparse import Namespace
from pathlib import Path

from crosslab import settings, task_files
from crosslab.cli.arguments import overrides_of
from crosslab.cli.output import print_json, print_table
from crosslab.env.factory import make_task
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene
from crosslab.view.usd_export import export_usd


def run(options: Namespace) -> int:
    source, overrides = (
        options.source,
        overrides_of(options, **{"physics.profile": options.profile}),
    )
    if Path(source).suffix and not task_files.is_reference(source):
        changes = {key.removeprefix("physics."): value for key, value in overrides.items()}
        name, physics = Path(source).stem, settings.override(Physics(), changes)
        scene = Scene.from_file(source)
    else:
        task = make_task(source, overrides)
        name, physics, scene = task.name, task.config.physics, task.scene()
    out = options.out or Path(f"{name}.usda")
    result = export_usd(scene, physics, options.variant, out, options.meshes)
    if options.json:
        print_json(result)
        return 0
    which = f"variant {options.variant} of {result['variants']} of " * (result["variants"] > 1)
    print(f"Wrote {which}{name} to {out}. Step it every {result['timestep']:g} s.\n")
    print_table(["asset", "kind"], ([each["path"], each["kind"]] for each in result["assets"]))
    for note in result["notes"]:
        print(f"\n{note}")
    return 0
