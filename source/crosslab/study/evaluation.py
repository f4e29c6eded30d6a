"""One policy on one engine: a cell of the transfer matrix, and its row per episode."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from statistics import fmean, mean, median
from typing import Any

from crosslab.digest import digest
from crosslab.env.env import Env
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import Row, evaluation_env, play_episodes
from crosslab.learn import files
from crosslab.learn.provenance import provenance
from crosslab.learn.trained import Checkpoint, Trained
from crosslab.settings import flatten
from crosslab.sim.registry import share_a_solver
from crosslab.study import replays
from crosslab.study.analysis.statistics import wilson
from crosslab.study.behaviour import Behaviour, against_home, against_rerun
from crosslab.study.recording import NUDGE, Recording, record
from crosslab.study.targets import Target, without_physics

type Cell = dict[str, Any]

SUCCESS_RULES = ("success", "success_5ms", "success_10ms", "success_ignoring_overload")


def evaluate(
    run: Trained,
    engine: str,
    split: str = "test",
    episodes: int | None = None,
    *,
    overrides: Mapping[str, object] | None = None,
    device: str = "cpu",
    workers: int | None = None,
    noise_floor: bool = False,
) -> Cell:
    """Play the run's best checkpoint on frozen starts, store the rows and return their summary.

    `overrides` may change the conditions, such as the physics or the starts, but not the contract.
    Paths are compared with those in the first training engine, if that was evaluated before.
    `noise_floor` plays each start twice more: unchanged, and moved by a micrometre.
    """
    checkpoint, task = run.best(), run.evaluated_task(overrides)
    layouts = frozen_layouts(task, split, episodes)
    with evaluation_env(task, engine, layouts, device, workers) as env:
        policy = checkpoint.policy(env)
        recording = record(env, layouts, policy)
        nudges = {"repeat": 0.0, "nudged": NUDGE} if noise_floor else {}
        reruns = {name: record(env, layouts, policy, nudge) for name, nudge in nudges.items()}
        # A regression case is a chosen layout, which a variation would undo.
        wanted = {} if split == "regression" else task.layout_variations
        varied = {label: layouts.changed(columns) for label, columns in wanted.items()}
        variations = {
            label: recording.rows if starts == layouts else play_episodes(env, starts, policy)
            for label, starts in varied.items()
        }

    conditions = policy_conditions(run, checkpoint) | episode_conditions(run, env, split, layouts)
    conditions["noise_floor"] = noise_floor
    own, home = Behaviour.of(recording), _home_behaviour(run, conditions, recording)
    rows = [row | against_home(own, home, row["start"]) for row in recording.rows]
    for name, rerun in reruns.items():
        rows = [row | more for row, more in zip(rows, against_rerun(own, name, rerun), strict=True)]

    # Named by its conditions, so a result can only ever replace its own repeat.
    name = f"{conditions['engine']}-{split}-{digest(conditions)}"
    file = run.results_folder / f"{name}.json"
    stored = {
        "contract_fields": run.record["contract"]["fields"],
        "reported_metrics": [metric._asdict() for metric in task.reported_metrics],
        "replay": _write_replay(run, name, env, layouts, recording),
        "episodes": rows,
        "variations": variations,
    }
    files.write_json(file, conditions | provenance() | stored)
    summary = summarize(rows) | {"variations": {k: summarize(v) for k, v in variations.items()}}
    return {"run": str(run.path), "file": str(file)} | conditions | summary


def policy_conditions(run: Trained, checkpoint: Checkpoint) -> Cell:
    record = run.record
    return {
        "task": record["task"],
        "contract": record["contract"]["hash"],
        "recipe": record["recipe"]["hash"],
        "budget": run.trained_steps,
        "foreign": record.get("foreign", ""),
        "train_engines": run.engines,
        "train_paths": [
            {key: path[key] for key in ("engine", "device", "version")} for path in record["paths"]
        ],
        **run.conditions,
        "seed": record["seed"],
        "checkpoint": checkpoint.hash,
        "checkpoint_steps": checkpoint.steps,
    }


def episode_conditions(run: Trained, env: Env, split: str, layouts: LayoutSet) -> Cell:
    engine, standard = env.sim.path.engine, flatten(run.evaluated_task().config)
    return {
        "engine": engine,
        "held_out": bool(run.engines) and engine not in run.engines,
        "shares_solver_with": [each for each in run.engines if share_a_solver(each, engine)],
        "path": asdict(env.sim.path),
        "split": split,
        "layouts": layouts.hash,
        "overrides": {k: value for k, value in flatten(env.config).items() if value != standard[k]},
    }


def _home_behaviour(run: Trained, conditions: Cell, recording: Recording) -> Behaviour | None:
    overrides = conditions["overrides"]
    same = [conditions["checkpoint"], conditions["layouts"], without_physics(overrides)]
    file = run.traces_folder / f"home-{digest(same)}.npz"
    if Target.of_path(conditions["path"], overrides) in map(
        Target.of_path, run.record["paths"][:1]
    ):
        Behaviour.of(recording).save(file)
    return Behaviour.load(file) if file.exists() else None


def _write_replay(
    run: Trained, name: str, env: Env, layouts: LayoutSet, recording: Recording
) -> dict[str, Any]:
    scene = f"scene-{digest([run.record['contract']['hash'], env.config.physics.profile])}.json.gz"
    if not (run.traces_folder / scene).exists():
        replays.write_scene(run.traces_folder / scene, env)
    starts = replays.write_episodes(run.traces_folder / f"{name}.json.gz", env, layouts, recording)
    return {"scene": scene, "episodes": f"{name}.json.gz", "starts": starts}


def summarize(rows: list[Row]) -> Cell:
    """Every episode counts, however it ended. The interval is Wilson's at 95%, over starts."""
    return {
        "episodes": len(rows),
        **{rule: float(mean(row[rule] for row in rows)) for rule in SUCCESS_RULES},
        "interval": list(wilson(fmean(row["success"] for row in rows), len(rows))),
        "outcomes": dict(Counter(row["outcome"] for row in rows)),
    } | ({"metrics": _spreads(rows)} if "metrics" in rows[0] else {})


def _spreads(rows: list[Row]) -> dict[str, dict[str, float]]:
    """Over completed episodes, so that a fall's figures do not pass for those of a walk."""
    completed = [row["metrics"] for row in rows if row["completed"]]
    columns = {name: [each[name] for each in completed] for name in rows[0]["metrics"]}
    return {
        name: {"mean": fmean(values), "median": median(values), "max": max(values)}
        for name, values in columns.items()
        if values
    }
