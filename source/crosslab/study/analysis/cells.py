"""The figures of one cell of a matrix, from its rows. None stands for undefined or not measured."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from crosslab.study.analysis.matrix import Matrix
from crosslab.study.analysis.results import Cohort
from crosslab.study.analysis.statistics import Contrast, share_interval
from crosslab.study.targets import Target

type Cell = dict[str, Any]

RERUNS = ("repeat", "nudged")
_FORCES = ("peak_force", "peak_force_5ms", "peak_force_10ms")
_FLOOR_QUANTILE = 0.95


def cells_of(matrix: Matrix) -> list[Cell]:
    return [_cell(matrix, cohort, target) for cohort, target in matrix.cells]


def behaviour_floor(matrix: Matrix, cohort: Cohort, target: Target) -> tuple[float, float] | None:
    """Return how far the hand's path (mm) and the peak force (N) move when nothing matters.

    That is the largest 95th percentile over both reruns, at home and on the target.
    """
    paths, forces = [], []
    for each in {target, *cohort.engines}:
        for rerun in RERUNS:
            path = matrix.grid(cohort, each, f"{rerun}_deviation_mm")
            force = matrix.grid(cohort, each, f"{rerun}_peak_force")
            if path.empty:
                return None
            paths.append(np.quantile(path.fillna(0), _FLOOR_QUANTILE))
            change = (force - matrix.grid(cohort, each, "peak_force")).dropna().abs()
            forces.append(np.quantile(change, _FLOOR_QUANTILE))
    return float(max(paths)), float(max(forces))


def _cell(matrix: Matrix, cohort: Cohort, target: Target) -> Cell:
    results = matrix.cells[cohort, target]
    first = next(iter(results.values()))
    rows = pd.concat([result.rows for result in results.values()])
    success, about = matrix.grid(cohort, target), first.about
    floor = behaviour_floor(matrix, cohort, target) or (None, None)

    def figure(column: str, statistic: Callable[[Any], float] = np.mean) -> float | None:
        values = rows[column].dropna() if column in rows else ()
        return float(statistic(values)) if len(values) else None

    effort, home_effort = figure("window_effort"), figure("home_window_effort")
    return {
        "matrix": matrix.name,
        **{key: about[key] for key in ("task", "contract", "recipe", "budget", "split")},
        "trained": cohort.label,
        "train_engines": [each.engine for each in cohort.engines],
        "dr": bool(cohort.dr),
        "force_penalty": cohort.force_penalty,
        "target": str(target),
        "engine": target.engine,
        "version": about["path"]["version"],
        "at_home": target in cohort.engines,
        "held_out": about["held_out"],
        "leaks": bool(about["held_out"] and about["shares_solver_with"]),
        "seeds": list(results),
        "starts": matrix.starts,
        "episodes": len(rows),
        "success": figure("success"),
        "interval": share_interval(success),
        "seed_spread": Contrast(success.to_numpy()).seed_spread,
        **{rule: figure(rule) for rule in rows if rule.startswith("success_")},
        **_transfer(matrix, cohort, target),
        "path_deviation_mm": figure("path_deviation_mm"),
        "path_floor_mm": floor[0],
        **{column: figure(column, np.median) for column in _FORCES},
        **{f"max_{column}": figure(column, np.max) for column in _FORCES},
        "peak_force_floor": floor[1],
        "max_load": figure("load", np.max),
        "effort": figure("effort"),
        "effort_ratio": effort / home_effort if effort is not None and home_effort else None,
        "outcomes": rows["outcome"].value_counts().to_dict(),
        "severities": rows["severity"].value_counts().to_dict(),
        "variations": {
            label: _share([result.variations[label]["success"] for result in results.values()])
            for label in first.variations
        },
        "metrics": {each["heading"]: _metric(rows, each) for each in about["reported_metrics"]},
    }


def _transfer(matrix: Matrix, cohort: Cohort, target: Target) -> Cell:
    """Compare with home, over the seeds that were evaluated in both places."""
    gap = matrix.gap(cohort, target)
    cell: Cell = dict.fromkeys(["transfer_ratio", "gap", "gap_interval", "gap_seed_spread"])
    cell |= {f"{rerun}_spread": _flips(matrix, cohort, target, rerun) for rerun in RERUNS}
    if gap.empty:
        return cell
    contrast, home = Contrast(gap.to_numpy()), matrix.home(cohort).loc[gap.index].to_numpy().mean()
    away = matrix.grid(cohort, target).loc[gap.index].to_numpy().mean()
    cell["transfer_ratio"] = float(away / home) if home else None
    if cohort.engines == (target,):
        return cell
    spread = contrast.seed_spread
    return cell | {
        "gap": contrast.mean,
        "gap_interval": contrast.interval,
        "gap_seed_spread": spread,
    }


def _flips(matrix: Matrix, cohort: Cohort, target: Target, rerun: str) -> float | None:
    """The share of episodes whose success a rerun changes: at home or here, whichever is more."""
    shares = []
    for each in {target, *cohort.engines}:
        flips = (matrix.grid(cohort, each, f"{rerun}_success") - matrix.grid(cohort, each)).dropna()
        if flips.empty:
            return None
        shares.append(float(flips.abs().to_numpy().mean()))
    return max(shares)


def _share(grid: list[pd.Series]) -> Cell:
    return {"success": float(np.mean(grid)), "interval": share_interval(grid)}


def _metric(rows: pd.DataFrame, metric: dict[str, Any]) -> float | None:
    """Over completed episodes, so that a fall's figures do not pass for those of a walk."""
    values = rows.loc[rows["completed"], f"metrics.{metric['name']}"]
    return float(values.agg(metric["statistic"]) * metric["scale"]) if len(values) else None
