"""`crosslab study`"""

from argparse import Namespace
from pathlib import Path

from crosslab.study.planning.plan import Plan


def run(options: Namespace) -> int:
    changes = {key: value for key in ("device", "cores") if (value := getattr(options, key))}
    plan = Plan.read(options.plan, **changes)

    from crosslab.cli.studies import carry_out  # loads torch

    folder = options.out or Path("runs", options.plan.stem)
    return carry_out(plan, folder, options, optional=options.optional)
