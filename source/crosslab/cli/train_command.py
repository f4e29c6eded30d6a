"""`crosslab train`"""

import shlex
import sys
from argparse import Namespace

from crosslab import plugins
from crosslab.cli.arguments import overrides_of
from crosslab.cli.output import print_json
from crosslab.errors import UserError
from crosslab.sim import registry
from crosslab.sim.registry import chosen_engines

_FIXED_BY_THE_RUN = (
    "engine",
    "recipe",
    "dr",
    "force_penalty",
    "seed",
    "num_envs",
    "out",
    "set",
    "device",
)


def run(options: Namespace) -> int:
    _check(options)
    flags = {"ppo.steps": options.steps, "ppo.num_envs": options.num_envs}
    flags |= {"dr.enabled": options.dr, "force_penalty": options.force_penalty}
    overrides = overrides_of(options, **flags)

    from crosslab.cli.progress import TrainingProgress  # loads torch
    from crosslab.learn import training
    from crosslab.learn.ranks import Ranks
    from crosslab.learn.tracking import require_wandb

    if options.wandb:
        require_wandb()
    leads = Ranks.of_this_process().leads
    suggest_recipe = not (options.resume or options.recipe)
    status = None
    try:
        with TrainingProgress(suggest_recipe=suggest_recipe, quiet=not leads) as progress:
            if options.resume:
                status = training.resume(
                    options.resume,
                    steps=options.steps,
                    workers=options.workers,
                    watch=progress,
                    wandb=options.wandb,
                    task_file=options.task,
                )
            else:
                status = training.train(
                    options.task,
                    chosen_engines(options.engine),
                    seed=options.seed or 0,
                    device=options.device or "cpu",
                    overrides=overrides,
                    recipe=options.recipe,
                    out=options.out,
                    workers=options.workers,
                    watch=progress,
                    wandb=options.wandb,
                )
    finally:
        if leads and progress.run and not (status and status.steps == status.total_steps):
            words = ["crosslab", "train", "--resume", str(progress.run.folder)]
            command = shlex.join(words + ["--wandb", options.wandb] * bool(options.wandb))
            print(f"Stopped. To go on from the last checkpoint: {command}", file=sys.stderr)
    if progress.stop_signal:
        return 128 + progress.stop_signal
    if not leads or status.steps < status.total_steps:  # another process was told to stop
        return 0

    trained, cells = status.run, []
    if failures := status.metrics.get("episode/numerical_failures_so_far"):
        print(f"{failures:,.0f} training episodes ended in a numerical failure.", file=sys.stderr)
    try:
        if not options.no_eval:
            from crosslab.cli.results import evaluate_on, print_cells

            for device, engines in _assign_devices(trained.record["device"]).items():
                placement = {"device": device, "workers": options.workers}
                for cell in evaluate_on(trained, engines, "dev", **placement):
                    cells.append(cell)
    finally:  # one broken engine should hide neither the other results nor the folder
        if options.json:
            print_json({"run": str(trained.folder), "steps": status.steps, "cells": cells})
        else:
            if cells:
                print_cells(trained, cells)
            print(f"\nRun folder: {trained.folder}")
    return 0


def _assign_devices(training_device: str) -> dict[str, list[str]]:
    """Return the installed engines by device: the CPU for those whose CUDA path cannot run."""
    engines_by_device: dict[str, list[str]] = {training_device: []}
    for engine in registry.installed_engines():
        problem = training_device != "cpu" and registry.adapter(engine).find_cuda_problem()
        if problem:
            print(f"Evaluating {engine} on the CPU, because {problem}", file=sys.stderr)
        engines_by_device.setdefault("cpu" if problem else training_device, []).append(engine)
    return engines_by_device


def _check(options: Namespace) -> None:
    """Catch what can be caught before the slow imports."""
    if options.resume:
        for name in _FIXED_BY_THE_RUN:
            if getattr(options, name) is not None:
                flag = name.replace("_", "-")
                raise UserError(f"--resume keeps the run's own settings, so leave out --{flag}")
        return
    kinds: tuple[plugins.Kind, ...] = ("task", "engine")
    for kind in kinds:
        if getattr(options, kind) is None:
            raise UserError(f"train needs --{kind}, one of: {', '.join(plugins.names(kind))}")
    plugins.resolve("task", options.task)
    chosen_engines(options.engine)
