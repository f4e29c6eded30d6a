"""`crosslab export`"""

from argparse import Namespace
from pathlib import Path

from crosslab.cli.output import print_json
from crosslab.learn.run import Run


def run(options: Namespace) -> int:
    trained = Run.open(options.run, options.task)
    checkpoint = trained.best()
    out = Path(options.out or trained.path / f"policy-{checkpoint.steps}.onnx")

    from crosslab.learn.export import export  # loads onnx

    export(trained, out)
    if options.json:
        print_json({"file": str(out), "checkpoint": checkpoint.hash, "steps": checkpoint.steps})
    else:
        print(f"Exported the checkpoint at {checkpoint.steps:,} steps to {out}")
    return 0
