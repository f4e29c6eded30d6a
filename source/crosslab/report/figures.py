"""A matrix's figures. Each function gives None if the results hold nothing for it."""

import gzip
import json
from collections.abc import Sequence
from itertools import cycle
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter

from crosslab.learn import files
from crosslab.report import tables
from crosslab.study.analysis.cells import Cell
from crosslab.study.analysis.matrix import Matrix, mean_of
from crosslab.study.analysis.results import Cohort
from crosslab.study.analysis.statistics import share_interval

STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "svg.fonttype": "none",
    "svg.hashsalt": "crosslab",
    "text.parse_math": False,
}
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#999999")
"""Okabe and Ito's, which colour-blind people can tell apart."""


def heat_map(matrix: Matrix, cells: Sequence[Cell]) -> Figure:
    """The axes' patches are the cells, in their order."""
    rows, columns = [each.label for each in matrix.cohorts], list(map(str, matrix.targets))
    lines = [
        "\n".join(fill(part.replace("_", " "), 16) for part in name.split("@")) for name in columns
    ]
    width = max(1.15, 0.075 * max(len(part) for name in lines for part in name.split("\n")))
    size = 0.8 + 0.07 * max(map(len, rows)) + width * len(columns), 0.9 + 0.46 * len(rows)
    figure = Figure(size, layout="constrained")
    axes = figure.subplots()
    for cell in cells:
        x, y = columns.index(cell["target"]), rows.index(cell["trained"])
        shade = colormaps["YlGnBu"](0.05 + 0.85 * cell["success"])
        weight = "bold" if cell["at_home"] else "normal"
        axes.add_patch(Rectangle((x - 0.49, y - 0.48), 0.98, 0.96, facecolor=shade, linewidth=0))
        ink: dict[str, Any] = {
            "color": "white" if cell["success"] > 0.55 else "black",
            "ha": "center",
            "va": "center",
        }
        success = f"{tables.percent(cell['success'])}%{tables.mark(cell)}"
        axes.text(x, y - 0.14, success, weight=weight, size=10, **ink)
        axes.text(x, y + 0.24, " to ".join(map(tables.percent, cell["interval"])), size=7.5, **ink)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.set(xlabel="Evaluated on", ylabel="Trained in")
    axes.set_xticks(range(len(columns)), lines)
    axes.set_yticks(range(len(rows)), rows)
    axes.xaxis.set_label_position("top")
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    return figure


def unseen_engines(matrix: Matrix) -> Figure | None:
    """By condition, the success on each engine of the policies that did not train in it."""
    conditions: dict[str, list[Cohort]] = {}
    for cohort in matrix.cohorts:
        conditions.setdefault(cohort.condition_label, []).append(cohort)
    if len(conditions) < 2:
        return None
    targets = [each for each in matrix.targets if not each.physics]
    figure = Figure((7, 2.8), layout="constrained")
    axes, step = figure.subplots(), 0.7 / len(conditions)
    for place, (label, colour) in enumerate(zip(conditions, cycle(COLOURS))):
        found = []
        for x, target in enumerate(targets):
            unseen = [
                c for c in conditions[label] if all(e.engine != target.engine for e in c.engines)
            ]
            grid = mean_of([matrix.grid(c, target) for c in unseen if (c, target) in matrix.cells])
            if not grid.empty:
                at = x + (place - (len(conditions) - 1) / 2) * step
                found.append([at, grid.to_numpy().mean(), *share_interval(grid)])
        if found:
            xs, mean, low, high = np.transpose(found) * [[1], [100], [100], [100]]
            errors = np.clip([mean - low, high - mean], 0, None)
            axes.errorbar(xs, mean, errors, fmt="o", color=colour, label=label, clip_on=False)
    if not axes.has_data():
        return None
    axes.set(ylim=(0, 100), xlim=(-0.5, len(targets) - 0.5))
    axes.set(ylabel="Success, %", xlabel="Engine that training did not see")
    axes.set_xticks(range(len(targets)), list(map(str, targets)))
    figure.legend(loc="outside right upper")
    return figure


def learning_curves(matrix: Matrix) -> Figure | None:
    """Validation success: a line for each seed, and a row of panels for each condition."""
    runs = {(each.cohort, each.run_folder / "curve.json") for each in matrix.results}
    curves = [(cohort, files.read_json(path)) for cohort, path in sorted(runs) if path.is_file()]
    if not curves:
        return None
    conditions = list(dict.fromkeys(cohort.condition_label for cohort, _ in curves))
    figure = Figure((8.5, 0.5 + 2.1 * len(conditions)), layout="constrained")
    panels = figure.subplots(len(conditions), 2, sharex="col", sharey=True, squeeze=False)
    for condition, (by_steps, by_time) in zip(conditions, panels, strict=True):
        own = [(cohort, curve) for cohort, curve in curves if cohort.condition_label == condition]
        colours = dict(zip(dict.fromkeys(cohort.engine_label for cohort, _ in own), cycle(COLOURS)))
        lines = {}
        for cohort, curve in own:
            points = [
                (each["steps"], each["seconds"], each["success"]) for each in curve["validations"]
            ]
            steps, seconds, success = np.reshape(points, (-1, 3)).T
            look = {"color": colours[cohort.engine_label], "linewidth": 1, "alpha": 0.75}
            look |= {"marker": "." if len(points) < 20 else ""}
            by_steps.plot(steps, 100 * success, **look)
            (lines[cohort.engine_label],) = by_time.plot(seconds / 60, 100 * success, **look)
        by_time.legend(lines.values(), lines, loc="center left", bbox_to_anchor=(1, 0.5))
        by_steps.set(title=condition, ylabel="Validation success, %", ylim=(-3, 103))
    panels[-1, 0].set(xlabel="Transitions", xlim=(0, None))
    panels[-1, 0].xaxis.set_major_formatter(EngFormatter(sep=""))
    panels[-1, 1].set(xlabel="Minutes of training", xlim=(0, None))
    return figure


def force_traces(matrix: Matrix) -> Figure | None:
    """For each `base` cohort's first seed, the first start whose outcome depends on the engine."""
    plain = [cohort for cohort in matrix.cohorts if cohort.condition == "base"]
    colours, shown = dict(zip(matrix.targets, cycle(COLOURS))), []
    for cohort in plain or matrix.cohorts[:4]:
        own = [each for each in matrix.results if each.cohort == cohort and each.trace("episodes")]
        own = [each for each in own if each.about["seed"] == own[0].about["seed"]]
        if own and any(each.rows["peak_force"].any() for each in own):
            outcomes = np.array(
                [each.rows["outcome"][: each.about["replay"]["starts"]] for each in own]
            )
            shown.append((cohort, own, int((outcomes != outcomes[0]).any(0).argmax())))
    if not shown:
        return None
    figure = Figure((max(5.5, 1.3 + 2.1 * len(shown)), 4), layout="constrained")
    panels = figure.subplots(2, len(shown), sharex="col", sharey="row", squeeze=False)
    lines, limit = {}, matrix.about["contract_fields"].get("overload.force")
    for (cohort, results, start), column in zip(shown, panels.T, strict=True):
        for result in results:
            with gzip.open(str(result.trace("episodes"))) as file:
                bundle = json.load(file)
            for axes, kind in zip(column, ("force", "force_10ms"), strict=True):
                force = bundle["episodes"][start][kind]
                times, colour = bundle["period"] * np.arange(len(force)), colours[result.target]
                (lines[str(result.target)],) = axes.plot(times, force, color=colour, linewidth=1)
        for axes in column if limit else ():
            lines["overload"] = axes.axhline(limit, color="grey", linestyle=":")
        column[0].set_title(
            f"Trained in {cohort.label}\nseed {results[0].about['seed']}, start {start}", size=9
        )
        column[1].set_xlabel("Seconds")
    panels[0, 0].set_ylabel("Raw peak, N")
    panels[1, 0].set_ylabel("10 ms mean, N")
    across = max(1, int(figure.get_figwidth() / (0.6 + 0.075 * max(map(len, lines)))))
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=across)
    return figure
