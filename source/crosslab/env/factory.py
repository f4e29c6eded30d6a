"""Tasks and environments by name."""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import torch

from crosslab import plugins, settings, task_files
from crosslab.env.config import CONDITIONS
from crosslab.env.env import Env
from crosslab.env.task import Task
from crosslab.errors import UserError, unknown_name
from crosslab.sim.registry import require_all_installed, require_room
from crosslab.sim.tensors import resolve_device
from crosslab.sim.workers import usable_cores


def load_task(name: str) -> type[Task[Any]]:
    """`name` is a registered one, or `path/to/file.py:Name`."""
    found = plugins.load("task", name)
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise UserError(f"{name} must be a subclass of crosslab.env.task.Task")
    lacking = [each for each in ("name", "defaults", "num_actions") if not hasattr(found, each)]
    if lacking := lacking + sorted(found.__abstractmethods__):
        raise UserError(f"{name} must define {', '.join(lacking)}")
    if not re.fullmatch(r"\w[\w.-]*", str(found.name)):  # it names folders
        raise UserError(f"the name of {name} must be one word, not {found.name!r}")
    taken = task_files.is_reference(name) and found.name in plugins.names("task")
    if taken and found is not plugins.load("task", found.name):
        raise UserError(f"{name} needs a `name` of its own, since {found.name!r} is taken")
    return found


def task_identity(name: str) -> dict[str, Any]:
    """Return what a run stores of its task. Results hold no path, so they pool across machines."""
    resolved = plugins.resolve("task", name)
    if task_files.is_reference(resolved):
        return {"task": load_task(resolved).name, "task_file": resolved}
    return {"task": resolved, "task_file": None}


def make_task(
    name: str,
    overrides: Mapping[str, object] | None = None,
    recipe: str | None = None,
    cpu_cores: int | None = None,
) -> Task[Any]:
    """With `cpu_cores`, defaults that are meant for a GPU are fitted to that many cores."""
    task_class = load_task(name)
    if recipe is not None and recipe not in task_class.recipes:
        raise unknown_name(f"{task_class.name} recipe", recipe, task_class.recipes)
    changes = task_class.cpu_settings(cpu_cores) if cpu_cores else {}
    changes |= task_class.recipes[recipe] if recipe else {}
    return task_class(settings.override(task_class.defaults, changes | dict(overrides or {})))


def for_evaluation(task: Task[Any], overrides: Mapping[str, object] | None = None) -> Task[Any]:
    """Return a new task, with the settings under which every run of this one is scored."""
    undone = {
        key: value
        for key, value in settings.flatten(task.defaults).items()
        if settings.is_under(key, (*task.training_settings, *CONDITIONS))
    }
    undone |= {"dr.enabled": False, "force_penalty": 0.0}  # whatever the task's defaults are
    changes = undone | dict(task.evaluation_settings) | dict(overrides or {})
    return type(task)(settings.override(task.config, changes))


def make(
    task: str,
    engine: str | Sequence[str] = "mujoco",
    num_envs: int | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    overrides: Mapping[str, object] | None = None,
    workers: int | None = None,
    recipe: str | None = None,
) -> Env:
    """Build an environment. `overrides` takes the keys that `crosslab list TASK` shows.

    They come on top of the named `recipe`, which comes on top of the device's defaults.
    With a list of engines, the worlds are split evenly over them.
    """
    cpu_cores = usable_cores() if resolve_device(device).type == "cpu" else None
    made = make_task(task, overrides, recipe, cpu_cores)
    count = made.config.ppo.num_envs if num_envs is None else num_envs
    return env_of(made, engine, count, seed, device, workers)


def env_of(
    task: Task[Any],
    engine: str | Sequence[str],
    num_envs: int,
    seed: int = 0,
    device: str | torch.device = "cpu",
    workers: int | None = None,
) -> Env:
    require_room(require_all_installed(engine), "num_envs", num_envs)
    variants = list(islice(cycle(task.variants()), num_envs))
    return Env(task, engine, variants, seed=seed, device=device, workers=workers)
