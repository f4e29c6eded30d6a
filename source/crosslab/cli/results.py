"""Evaluating a run on several engines, and the table that shows it."""

from collections.abc import Iterator, Sequence
from typing import Any

from crosslab import api
from crosslab.cli.output import console, print_table
from crosslab.learn.trained import Trained
from crosslab.report.tables import counts, origin
from crosslab.settings import as_typed, flatten
from crosslab.study.evaluation import SUCCESS_RULES, Cell


def evaluate_on(run: Trained, engines: Sequence[str], split: str, **options: Any) -> Iterator[Cell]:
    return api.evaluate_on(run, engines, split, console(stderr=True).status, **options)


def print_cells(run: Trained, cells: Sequence[Cell]) -> None:
    first = cells[0]
    task = run.evaluated_task(first["overrides"])
    chosen = {**task.evaluation_settings, **first["overrides"]}
    changes = "".join(f", {key}={as_typed(value)}" for key, value in chosen.items())
    print(
        f"\n{first['task']}, {origin(first)}: "
        f"{first['episodes']} {first['split']} starts{changes}\n"
    )
    # Without an overload rule the other success rules would only repeat the first.
    has_overload = "overload.force" in run.record["contract"]["fields"]
    other_rules = dict(zip(SUCCESS_RULES[1:], ["5 ms", "10 ms", "any force"], strict=True))
    shown = other_rules if has_overload else {}
    metrics = task.reported_metrics
    print_table(
        ["engine", "success", "95% interval", *first["variations"], *shown.values(), "failures"]
        + [metric.heading for metric in metrics],
        (
            [
                cell["engine"]
                + f" ({'held out' if cell['held_out'] else 'trained'})" * bool(run.engines)
                + "*" * _leaks(cell),
                f"{cell['success']:.1%}",
                "{:.1%} to {:.1%}".format(*cell["interval"]),
                *(f"{each['success']:.1%}" for each in cell["variations"].values()),
                *(f"{cell[rule]:.1%}" for rule in shown),
                counts(cell["outcomes"], but="success"),
                *(metric.text(cell["metrics"]) for metric in metrics),
            ]
            for cell in cells
        ),
    )
    for cell in filter(_leaks, cells):
        trained = ", ".join(cell["shares_solver_with"])
        print(f"\n* {cell['engine']} has the same solver as {trained}, so it is not wholly unseen.")
    if shown:
        print(
            "\nSuccess allows no raw force overload. Three more columns relax that to a 5 ms mean,"
        )
        print("a 10 ms mean, or any force.")
    if metrics:
        print("\nThe figures after the failures are of the episodes that ran to their end.")
    undone = [
        f"{key}={as_typed(run.record['config'][key])}"
        for key, value in flatten(task.config).items()
        if value != run.record["config"].get(key, value) and key not in chosen
    ]
    if undone:
        print(f"\nUsed in training only, and not in these episodes: {', '.join(undone)}")


def _leaks(cell: Cell) -> bool:
    return bool(cell["held_out"] and cell["shares_solver_with"])
