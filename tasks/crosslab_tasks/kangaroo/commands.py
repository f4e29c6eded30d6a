"""The velocity that the robot is asked for, and the curriculum that widens its range."""

from math import pi, tau
from typing import Any

import torch
from torch import Tensor

from crosslab.env.draws import Draws
from crosslab.env.task import Task
from crosslab.env.terms import Timer
from crosslab.sim.tensors import assign
from crosslab_tasks.kangaroo.config import Commands

STAGES = (
    ((-1.0, -1.0, -0.5), (1.0, 1.0, 0.5)),
    ((-1.5, -1.0, -0.7), (2.0, 1.0, 0.7)),
    ((-2.0, -1.0, -0.7), (3.0, 1.0, 0.7)),
)
"""The lowest and highest forward speed, leftward speed and yaw rate."""


class VelocityCommand:
    def __init__(self, task: Task[Any], config: Commands, draws: Draws, calm: Tensor) -> None:
        """Worlds whose `calm` is 1 are only ever asked to stand."""
        self._task, self._config, self._draws, self._calm = task, config, draws, calm
        device = task.sim.device
        self._stages = torch.tensor(STAGES, device=device)
        self._stage_starts = torch.tensor(config.stage_starts, device=device)
        self._timer = Timer(task, "command", config.every, draws)
        self._steers = task.remember("command_steers")
        self._heading = task.remember("command_heading")
        self.value = task.remember("command", 3)
        """In the base's axes."""
        self.held: Tensor | None = None
        """Replaces every drawn command."""

    @property
    def stage(self) -> Tensor:
        if self._config.stage is not None:
            return torch.full_like(self._task.env_steps, self._config.stage)
        return (self._task.env_steps >= self._stage_starts).sum(0, keepdim=True)

    @property
    def speed(self) -> Tensor:
        return self.value[:, :2].norm(dim=-1) + self.value[:, 2].abs()

    def begin(self, mask: Tensor, base_quat: Tensor) -> None:
        self._timer.begin(mask)
        self._update(mask, base_quat)

    def advance(self, base_quat: Tensor) -> None:
        self._update(self._timer.tick(), base_quat)

    def _update(self, redraw: Tensor, base_quat: Tensor) -> None:
        config, (low, high) = self._config, self._stages[self.stage][0]
        drawn = self._draws.unit("command", 5, self._timer.rings)
        mode, velocity = drawn[:, 3] - config.standing, low + (high - low) * drawn[:, :3]
        moves = (mode >= 0) & (self._calm == 0)
        forward = torch.nn.functional.pad(velocity[:, :1].abs(), (0, 2))
        assign(velocity, mode < config.forward_only, forward)
        assign(self.value, redraw, velocity * moves[:, None])
        mode -= config.forward_only
        assign(self._steers, redraw, (moves & (mode >= 0) & (mode < config.heading)).float())
        assign(self._heading, redraw, tau * drawn[:, 4] - pi)

        error = (self._heading - heading_of(base_quat) + pi) % tau - pi
        turn = (config.heading_gain * error).clamp(low[2], high[2])
        assign(self.value[:, 2], self._steers > 0, turn)
        if self.held is not None:
            self.value[:] = self.held


def heading_of(quat: Tensor) -> Tensor:
    w, x, y, z = quat.unbind(-1)
    # In double precision, because torch rounds atan2 differently in different places of a batch.
    return torch.atan2((w * z + x * y).double(), (0.5 - y * y - z * z).double()).float()
