"""Plays a policy, its actions, its nominal tape and the scripted controller in each engine."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from statistics import fmean
from typing import Any

from crosslab.digest import digest
from crosslab.env.env import Env
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import Policy, evaluation_env, play_episodes, scripted_policy
from crosslab.env.task import Task
from crosslab.learn import files
from crosslab.learn.provenance import provenance
from crosslab.learn.trained import Trained
from crosslab.study.diagnosis.audit import audit
from crosslab.study.diagnosis.divergence import Comparer, Motion
from crosslab.study.diagnosis.findings import findings
from crosslab.study.diagnosis.likeness import likeness, suspects
from crosslab.study.evaluation import policy_conditions, summarize
from crosslab.study.recording import NUDGE, Recording, record, tape_policy
from crosslab.study.tape import nominal_tape
from crosslab.study.targets import Target

EPISODES = 24


def diagnose(
    run: Trained,
    targets: Sequence[Target],
    split: str = "dev",
    episodes: int | None = None,
    *,
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    starting: Callable[[str], object] = lambda _: None,
) -> files.Document:
    """Store and return the diagnosis. Its home is the first of `targets`."""
    checkpoint, home = run.best(), targets[0]

    def task_on(target: Target) -> Task[Any]:
        return run.evaluated_task({**(overrides or {}), **target.overrides})

    for target in targets:  # a mistake in the last should not wait for the first
        task_on(target)
    layouts = frozen_layouts(task_on(home), split, episodes)
    layouts = layouts if episodes else LayoutSet(layouts.rows[:EPISODES])

    def build(target: Target) -> Env:
        own_workers = workers if target.device == "cpu" else None
        return evaluation_env(task_on(target), target.engine, layouts, target.device, own_workers)

    tape = nominal_tape(run, task_on(home), home.engine, layouts, home.device)
    with ExitStack() as stack:
        envs, played, engines = dict[Target, Env](), dict[Target, Recording](), []
        for target in targets:
            starting(f"Playing in {target}")
            env = envs[target] = stack.enter_context(build(target))
            played[target] = record(env, layouts, checkpoint.policy(env))
            engines.append(
                {"target": str(target), "path": asdict(env.sim.path)}
                | summarize(played[target].rows)
                | {"tape_success": _success(env, layouts, tape_policy(*tape, env.device))}
                | {"scripted_success": _scripted_success(env, layouts)}
                | audit(played[target], [env.scene.models[each] for each in layouts.variants])
            )
        scene = envs[home].scene
        comparer = Comparer(scene.model, scene.wrench_probes, played[home].period)

        def replay(env: Env, source: Target, nudge: float = 0.0) -> list[Motion]:
            steps, limit = played[source].steps, env.max_episode_steps
            blind = tape_policy(played[source].actions, steps, env.device)
            env.max_episode_steps = int(steps.max())
            recording = record(env, layouts, blind, nudge)
            env.max_episode_steps = limit
            return comparer.motions(recording, steps)

        pairs, from_home = [], {}
        for source in targets:
            starting(f"Replaying the actions from {source}")
            own = comparer.motions(played[source])
            for target in targets:
                # An engine against itself, from a nudged start, is the noise floor.
                motions = replay(envs[target], source, NUDGE * (source == target))
                pairs.append(
                    {"source": str(source), "target": str(target)} | comparer.compare(own, motions)
                )
                if source == home:
                    from_home[target] = motions

    starting("Trying other physics in mujoco")
    tried, own = {}, comparer.motions(played[home])
    for suspect in suspects(envs[home].sim.model.opt.timestep):
        with build(suspect) as env:
            tried[suspect] = replay(env, home)
    for engine, target in zip(engines, targets, strict=True):
        engine["likeness"] = likeness(from_home[target], tried, own, from_home[home])

    conditions = policy_conditions(run, checkpoint) | {
        "split": split,
        "layouts": layouts.hash,
        "overrides": dict(overrides or {}),
        "targets": list(map(str, targets)),
    }
    found = {"engines": engines, "pairs": pairs, "findings": list(findings(engines, pairs))}
    file = run.results_folder.with_name("diagnoses") / f"{split}-{digest(conditions)}.json"
    files.write_json(file, conditions | provenance() | found)
    return {"run": str(run.path), "file": str(file)} | conditions | found


def _scripted_success(env: Env, layouts: LayoutSet) -> float | None:
    return _success(env, layouts, scripted_policy(env)) if env.task.is_scripted else None


def _success(env: Env, layouts: LayoutSet, policy: Policy) -> float:
    return fmean(row["success"] for row in play_episodes(env, layouts, policy))
