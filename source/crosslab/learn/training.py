"""Training a run from start to end: iterations, validation, checkpoints and logs."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from crosslab import plugins
from crosslab.env.env import Env
from crosslab.env.factory import env_of, make_task, task_identity
from crosslab.env.task import Task
from crosslab.errors import UserError, require_seed
from crosslab.learn import files
from crosslab.learn.labels import run_label
from crosslab.learn.ranks import Ranks
from crosslab.learn.room import require_learnable
from crosslab.learn.run import Run, require_vacant, sole_writer
from crosslab.settings import flatten
from crosslab.sim import registry
from crosslab.sim.tensors import resolve_device
from crosslab.sim.workers import usable_cores


@dataclass(frozen=True)
class Status:
    run: Run
    steps: int
    total_steps: int
    metrics: Mapping[str, float]
    """Of the iteration that just ended; empty before the first."""


type Watcher = Callable[[Status], bool | None]
"""Sees the start and every iteration. True asks to save and stop."""

_MOST_SECONDS_AT_RISK = 45


def train(
    task: str,
    engine: str | Sequence[str],
    *,
    seed: int = 0,
    device: str = "cpu",
    overrides: Mapping[str, object] | None = None,
    recipe: str | None = None,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    watch: Watcher | None = None,
    wandb: str | None = None,
) -> Status:
    """Train a new run in the folder `out`, by default a new one under `runs/`.

    Under `torchrun`, each process calls this and takes an even share of the envs.
    """
    task, engines = plugins.resolve("task", task), registry.require_all_installed(engine)
    ranks = Ranks.of_this_process()
    if out is not None:
        require_vacant(Path(out))
    cores = usable_cores() if resolve_device(device).type == "cpu" else None
    made = make_task(task, overrides, recipe, cores)
    registry.require_room(engines, "ppo.num_envs", made.config.ppo.num_envs // ranks.count or 1)
    with ExitStack() as stack:
        env = _own_env(stack, made, engines, seed, device, workers, ranks)

        def open_run() -> Run:
            name = run_label(task_identity(task)["task"], engines, flatten(made.config), seed)
            folder = _new_folder(name) if out is None else Path(out)
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(sole_writer(folder))
            require_vacant(folder)
            run = Run.describe(folder, task, env, seed, ranks.count)
            run.save_record()
            return run

        return _fit(ranks.from_leader(open_run), None, env, workers, watch, ranks, wandb)


def resume(
    folder: str | PathLike[str],
    *,
    steps: int | None = None,
    workers: int | None = None,
    watch: Watcher | None = None,
    wandb: str | None = None,
    task_file: str | None = None,
) -> Status:
    """Finish a run exactly as if it had never stopped. `steps` raises its budget."""
    run, ranks = Run.open(folder, task_file), Ranks.of_this_process()
    record = run.record
    if ranks.count != run.ranks:
        raise UserError(
            f"{folder} was started with {run.ranks} training processes, not {ranks.count}; "
            "give torchrun as many"
        )
    if steps is not None and steps < record["config"]["ppo.steps"]:
        raise UserError(
            f"--steps can only raise this run's budget of {record['config']['ppo.steps']}"
        )
    config = record["config"] | ({} if steps is None else {"ppo.steps": steps})
    for path in record["paths"]:
        engine = registry.require_installed(path["engine"])
        if (version := registry.installed_version(engine)) != path["version"]:
            raise UserError(f"{folder} was started on {engine} {path['version']}, not {version}")
    task = run.task(config)
    run.require_recipe(task)
    with ExitStack() as stack:
        if ranks.leads:
            stack.enter_context(sole_writer(run.folder))
        stored = run.stored_progress()
        env = _own_env(stack, task, run.engines, record["seed"], record["device"], workers, ranks)
        run.require_contract(env)
        if config != record["config"] or task_file:
            record["config"] = config
            ranks.from_leader(run.save_record)
        return _fit(run, stored, env, workers, watch, ranks, wandb)


def _own_env(
    stack: ExitStack,
    task: Task[Any],
    engines: Sequence[str],
    seed: int,
    device: str,
    workers: int | None,
    ranks: Ranks,
) -> Env:
    require_seed(seed)
    share = ranks.share_of(task.config.ppo.num_envs)
    device = stack.enter_context(ranks.joined(device))
    require_learnable(task, ranks.count, str(resolve_device(device)))
    return stack.enter_context(env_of(task, engines, share, ranks.seed_for(seed), device, workers))


def _fit(
    run: Run,
    stored: files.Document | None,
    env: Env,
    workers: int | None,
    watch: Watcher | None,
    ranks: Ranks,
    wandb: str | None,
) -> Status:
    # These take seconds to import, which a mistyped command should not wait for.
    from crosslab.learn.journal import Journal
    from crosslab.learn.learner import Learner, torch_threads

    ppo, watch = env.config.ppo, watch or (lambda _: False)
    total = ppo.iterations * ppo.steps_per_iteration
    with ExitStack() as stack:
        stack.enter_context(
            torch.random.fork_rng([env.device] if env.device.type == "cuda" else [])
        )
        # Idle threads would spin on the workers' cores.
        stack.enter_context(torch_threads(1))
        learner = Learner(env, run.record["seed"], ranks)
        if stored:
            learner.restore(stored["learner"])
        stored = stored or {"iteration": 0, "seconds": 0.0, "curve": []}
        status = Status(run, stored["iteration"] * ppo.steps_per_iteration, total, {})
        stop, journal = watch(status), None
        if ranks.leads:
            journal = Journal(run, env, workers, status.steps, stored["curve"], wandb)
            stack.enter_context(closing(journal))
        saved_at = time.perf_counter()
        zero = saved_at - stored["seconds"]

        for iteration in range(stored["iteration"] + 1, ppo.iterations + 1):
            began, steps = time.perf_counter(), iteration * ppo.steps_per_iteration
            metrics = learner.iterate()
            now = time.perf_counter()
            metrics["time/steps_per_second"] = ppo.steps_per_iteration / (now - began)

            if journal:
                if iteration % ppo.validate_every == 0 or steps == total:
                    metrics |= journal.validate(learner.actor, steps, now - zero)
                journal.log(metrics, steps)
            status = Status(run, steps, total, metrics)
            stop, now = watch(status) or stop, time.perf_counter()
            # By the end of another iteration as long as this one.
            at_risk = now - saved_at + now - began > _MOST_SECONDS_AT_RISK
            stop, at_risk = map(any, zip(*ranks.gather((stop, at_risk)), strict=True))
            if stop or at_risk or iteration % ppo.checkpoint_every == 0 or steps == total:
                progress = {"iteration": iteration, "learner": learner.snapshot()}
                if journal:
                    journal.save(progress | {"seconds": time.perf_counter() - zero})
                saved_at = time.perf_counter()
            if stop:
                break
    return status


def _new_folder(name: str) -> Path:
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
