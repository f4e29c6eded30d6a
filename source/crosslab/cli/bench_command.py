"""`crosslab bench`"""

from argparse import Namespace
from collections.abc import Iterator
from itertools import product
from typing import Any

from crosslab import plugins
from crosslab.bench.cases import Case, measure
from crosslab.bench.commands import time_workflow
from crosslab.cli.arguments import overrides_of
from crosslab.cli.output import console, print_json, print_table
from crosslab.errors import EngineError, UserError, unknown_name
from crosslab.settings import typed_names
from crosslab.sim import registry
from crosslab.sim.registry import chosen_engines

_PARTS = ("steps", "training", "commands")
_MOST_TRAINING_STEPS = 65_536
"""Of the training that the other commands are timed on. The Kangaroo's own would take hours."""
_COLUMNS = {
    "task": ("task", "{}"),
    "engine": ("engine", "{}"),
    "num_envs": ("envs", "{:,}"),
    "startup_seconds": ("start-up s", "{:.1f}"),
    "bare_rate": ("bare engine /s", "{:,.0f}"),
    "step_rate": ("env step /s", "{:,.0f}"),
    "share_of_bare": ("of bare", "{:.0%}"),
    "contact_share": ("in contact", "{:.0%}"),
    "step_memory_gb": ("GB", "{:.1f}"),
    "training_rate": ("training /s", "{:,.0f}"),
    "training_memory_gb": ("GB training", "{:.1f}"),
    "gpu_memory_gb": ("GB on GPU", "{:.1f}"),
    "error": ("error", "{}"),
}


def run(options: Namespace) -> int:
    tasks, engines = _chosen_tasks(options.tasks), chosen_engines(options.engines)
    parts, sizes = _chosen_parts(options.parts), _chosen_sizes(options.num_envs)
    overrides, device = overrides_of(options), options.device or "cpu"

    from crosslab.env.factory import make_task  # loads torch
    from crosslab.learn.provenance import provenance
    from crosslab.sim.tensors import resolve_device

    resolve_device(device)
    budgets = {task: make_task(task, overrides).config.ppo.steps for task in tasks}
    for engine in engines:
        registry.require_room([engine], "--num-envs", max(sizes))
    shared = {"device": device, "workers": options.workers, "overrides": overrides}
    shared |= {
        "seconds": options.seconds,
        "steps": "steps" in parts,
        "training": "training" in parts,
    }
    cases = [
        Case(*each, **shared) for each in product(tasks, engines, sizes) if parts != {"commands"}
    ]
    rows, commands = list[dict[str, Any]](), list[dict[str, Any]]()
    try:
        for number, case in enumerate(cases, 1):
            label = f"{case.task} in {case.engine}, {case.num_envs:,} envs"
            console(stderr=True).print(f"{number} of {len(cases)}: {label}")
            rows.append(_row(case))
        for timed in _commands(options, budgets, engines) if "commands" in parts else ():
            console(stderr=True).print(f"{timed['seconds']:.1f} s: {timed['command']}")
            commands.append(timed)
    finally:  # what was measured before an interruption still counts
        if options.json:
            print_json(provenance() | {"device": device, "cases": rows, "commands": commands})
        else:
            _print(rows, commands)
    return int(any("error" in row for row in rows))


def _row(case: Case) -> dict[str, Any]:
    row: dict[str, Any] = {"task": case.task, "engine": case.engine, "num_envs": case.num_envs}
    row["version"] = registry.installed_version(case.engine)
    try:
        row |= measure(case)
    except (UserError, EngineError) as error:
        return row | {"error": str(error)}
    return row | ({"share_of_bare": row["step_rate"] / row["bare_rate"]} if case.steps else {})


def _commands(
    options: Namespace, budgets: dict[str, int], engines: list[str]
) -> Iterator[dict[str, Any]]:
    given = {"--device": options.device, "--workers": options.workers}
    flags = [str(word) for pair in given.items() if pair[1] is not None for word in pair]
    settings = [word for key, value in options.set or [] for word in ("--set", f"{key}={value}")]
    cheapest_first = sorted(engines, key=lambda engine: registry.adapter(engine).relative_cost)
    task = "insertion" if "insertion" in budgets else next(iter(budgets))
    if "ppo.steps" not in overrides_of(options) and budgets[task] > _MOST_TRAINING_STEPS:
        settings += ["--steps", str(_MOST_TRAINING_STEPS)]
    return time_workflow(task, cheapest_first, flags, settings)


def _print(rows: list[dict[str, Any]], commands: list[dict[str, Any]]) -> None:
    shown = {key: column for key, column in _COLUMNS.items() if any(key in row for row in rows)}
    if rows:
        print_table(
            [heading for heading, _ in shown.values()],
            (
                [form.format(row[key]) if key in row else "" for key, (_, form) in shown.items()]
                for row in rows
            ),
        )
    if commands:
        print()
        print_table(
            ["command", "seconds", "GB"],
            ([c["command"], f"{c['seconds']:.1f}", f"{c['memory_gb']:.1f}"] for c in commands),
        )


def _chosen_tasks(words: list[str]) -> list[str]:
    names = typed_names(words)
    if [name.lower() for name in names] == ["all"]:
        return plugins.names("task")
    if not names:
        raise UserError("--tasks needs a name, or `all`")
    return list(dict.fromkeys(plugins.resolve("task", name) for name in names))


def _chosen_parts(words: list[str]) -> set[str]:
    parts = {name.lower() for name in typed_names(words)}
    for part in parts.difference(_PARTS) if parts else [""]:
        raise unknown_name("part", part, _PARTS)
    return parts


def _chosen_sizes(words: list[str]) -> list[int]:
    sizes = typed_names(words)
    # A leading zero is what is left of a thousands separator, as in 1,024.
    if not sizes or not all(size.isdecimal() and not size.startswith("0") for size in sizes):
        raise UserError(f"--num-envs takes counts such as 1,64,1024, not {' '.join(words)!r}")
    return list(dict.fromkeys(map(int, sizes)))
