"""Pieces of per-episode memory that many tasks need."""

from typing import Any

import torch
from torch import Tensor

from crosslab.env.draws import Draws
from crosslab.env.task import Task, Terms
from crosslab.sim.tensors import assign


class Hold:
    """Tells whether a condition has been true at every step for a time."""

    def __init__(self, task: Task[Any], name: str, seconds: float) -> None:
        self._samples = task.remember(name)
        self._periods = seconds / task.config.control_period

    @property
    def share(self) -> Tensor:
        """How much of the time has passed."""
        return (self._samples / (self._periods + 1)).clamp(max=1)

    def update(self, condition: Tensor) -> Tensor:
        self._samples.add_(1).mul_(condition)
        # n samples span n - 1 periods.
        return self._samples - 1 >= self._periods - 1e-6


class Timer:
    """Rings again and again, after random waits between two bounds in seconds."""

    def __init__(
        self, task: Task[Any], name: str, waits: tuple[float, float], draws: Draws
    ) -> None:
        self._name, self._draws = f"{name}_wait", draws
        self._shortest, self._longest = (wait / task.config.control_period for wait in waits)
        self._steps_left = task.remember(self._name)
        self.rings = task.remember(f"{name}_rings")
        """In the episode so far."""

    def begin(self, mask: Tensor) -> None:
        share = self._draws.unit(self._name, 1, self.rings)[:, 0]
        wait = self._shortest + (self._longest - self._shortest) * share
        assign(self._steps_left, mask, torch.round(wait))

    def tick(self) -> Tensor:
        """Let a step pass, and return where the timer rings."""
        due = self._steps_left.sub_(1) <= 0
        self.rings += due
        self.begin(due)
        return due


class Progress:
    """Rewards the fall of named errors. The sum depends only on an episode's two ends."""

    def __init__(self, task: Task[Any], *names: str) -> None:
        self._last = {name: task.remember(f"last_{name}") for name in names}

    def begin(self, mask: Tensor, errors: Terms) -> None:
        for name, last in self._last.items():
            assign(last, mask, errors[name])

    def update(self, errors: Terms) -> Terms:
        gains = {name: last - errors[name] for name, last in self._last.items()}
        for name, last in self._last.items():
            last.copy_(errors[name])
        return gains
