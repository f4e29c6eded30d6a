"""A shipped task under a rig's physics."""

from dataclasses import asdict, replace
from typing import Any

from crosslab.conformance import Rig
from crosslab.env.task import Task


def create_task(task_class: type[Task[Any]], rig: Rig) -> Task[Any]:
    """A physics setting that the rig leaves at None keeps the task's default."""
    overrides = {key: value for key, value in asdict(rig.physics).items() if value is not None}
    physics = replace(task_class.defaults.physics, **overrides)
    return task_class(replace(task_class.defaults, physics=physics))
