"""Plays one episode from each layout of a set, and gives a row for each."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from crosslab.env.env import Env, Info, Observations
from crosslab.env.layouts import LayoutSet
from crosslab.env.task import Task
from crosslab.sim.force_filter import WINDOWS

type Policy = Callable[[Observations], Tensor]
type Row = dict[str, Any]


def evaluation_env(
    task: Task[Any],
    engine: str | Sequence[str],
    layouts: LayoutSet,
    device: str = "cpu",
    workers: int | None = None,
) -> Env:
    """Return an env with a world for each layout, in which an overloaded episode runs on."""
    return Env(
        task,
        engine,
        layouts.variants,
        device=device,
        workers=workers,
        stop_on_overload=False,
        world_seeds=layouts.world_seeds,
    )


def scripted_policy(env: Env) -> Policy:
    return lambda _: env.task.scripted_action()


@torch.no_grad()
def play_episodes(env: Env, layouts: LayoutSet, policy: Policy, nudge: float = 0.0) -> list[Row]:
    observations, _ = env.reset(seed=0, layouts=layouts, nudge=nudge)
    finished = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
    rows: dict[int, Row] = {}
    try:
        while len(rows) < len(layouts):
            observations, _, terminated, truncated, info = env.step(policy(observations))
            ended = (terminated | truncated) & ~finished
            for world in ended.nonzero()[:, 0].tolist():
                start = {"start": world, "layout": layouts.rows[world]}
                rows[world] = start | episode_row(env, info, world, bool(truncated[world]))
            finished |= ended
            env.sim.pause(finished)
    finally:
        env.sim.pause(torch.zeros_like(finished))
    return [rows[world] for world in sorted(rows)]


def mean_metrics(rows: list[Row]) -> dict[str, float]:
    names = rows[0].get("metrics", {})
    return {name: fmean(row["metrics"][name] for row in rows) for name in names}


def episode_row(env: Env, info: Info, world: int, timed_out: bool) -> Row:
    """Return the row of the episode that ended in the step that gave `info`."""
    reached, overloaded = bool(info["reached_goal"][world]), info["overloaded"][world].tolist()
    causes = {
        "numerical_failure": info["numerical_failure"][world],
        "overload": overloaded[0],
        "success": reached,
        "timeout": timed_out,
    }
    outcome = next((cause for cause, applies in causes.items() if applies), "lost")
    row: Row = {
        "outcome": env.task.outcome_names.get(outcome, outcome),
        "steps": int(info["episode_steps"][world]),
        "return": float(info["episode_return"][world]),
        "success_ignoring_overload": reached,
    }
    peaks = info["peak_wrench"][world].tolist()
    for window, over, (force, torque) in zip(WINDOWS, overloaded, peaks, strict=True):
        suffix = "" if window == "raw" else f"_{window}"
        row[f"success{suffix}"] = reached and not over
        row[f"peak_force{suffix}"], row[f"peak_torque{suffix}"] = force, torque
    severities = {
        "lost": not (reached or timed_out),
        "sustained_overload": overloaded[-1],
        "unfinished": not reached,
        "brief_overload": overloaded[0],
    }
    row["severity"] = next((name for name, applies in severities.items() if applies), "none")
    if rule := env.task.overload():
        row["load"] = max(row["peak_force"] / rule.force, row["peak_torque"] / rule.torque)
    if info["metrics"]:
        row["completed"] = reached or timed_out
        row["metrics"] = {name: float(values[world]) for name, values in info["metrics"].items()}
    return row
