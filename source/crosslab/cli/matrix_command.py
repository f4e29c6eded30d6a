"""`crosslab matrix`: a study of one matrix, planned by the command's options."""

from argparse import Namespace
from pathlib import Path

from crosslab import plugins
from crosslab.cli.arguments import overrides_of
from crosslab.study.planning.plan import MatrixPlan, Plan

_STARTS = 50
_KEYS = (
    *("engines", "evaluate_on", "conditions", "seeds", "steps", "recipe", "episodes", "split"),
    *("diagnose", "device", "cores"),
)


def run(options: Namespace) -> int:
    task = plugins.resolve("task", options.task)
    given = {key: value for key in _KEYS if (value := getattr(options, key)) is not None}
    table: dict[str, object] = {"task": task, "set": overrides_of(options)}
    table |= {"episodes": _STARTS} if options.split in ("test", "dev") else {}
    matrix = MatrixPlan.checked("matrix", table | given)
    plan = Plan(name=f"Transfer of {matrix.title}", matrix=[matrix])

    from crosslab.cli.studies import carry_out  # loads torch

    return carry_out(plan, options.out or Path("runs", f"matrix-{matrix.title}"), options)
