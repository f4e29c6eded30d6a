"""What each foot is doing: its contact, its time in the air and the height of its swings."""

from typing import Any

import torch
from torch import Tensor

from crosslab.env.task import Task
from crosslab.sim import rotations
from crosslab.sim.kinematics import Frame
from crosslab_tasks.kangaroo.robot import FEET, FOOT_SITES

_BIN_HEIGHT, _BINS = 0.002, 150


class Feet:
    """Tensors are (worlds, 2): left, then right."""

    def __init__(self, task: Task[Any]) -> None:
        self._sim, self._period = task.sim, task.config.control_period
        self.air_time = task.remember("foot_air_time", 2)
        self.stance_time = task.remember("foot_stance_time", 2)
        self.landed = task.remember("foot_landed", 2)
        """1 in the step that ends a swing."""
        self.peak = task.remember("foot_peak", 2)
        """The greatest height of the swing under way, or of the one that has just ended."""
        self._swings_by_height = task.remember("swings_by_height", _BINS)

    @property
    def frames(self) -> Frame:
        return self._sim.kinematics.sites(FOOT_SITES)

    @property
    def contact(self) -> Tensor:
        return torch.stack([self._sim.touch(foot) for foot in FEET], 1) > 0

    @property
    def forces(self) -> Tensor:
        """(worlds, 2, 3) on the soles in the last substep, in world axes."""
        local = torch.stack([self._sim.wrench(foot)[:, -1, :3] for foot in FEET], 1)
        return rotations.rotate(self._sim.kinematics.bodies(FEET).quat, local)

    @property
    def median_swing_height(self) -> Tensor:
        """(worlds,) over the episode so far, rounded down to 2 mm. Zero without a swing."""
        counts = self._swings_by_height.cumsum(1)
        return (counts < counts[:, -1:] / 2).sum(1) * _BIN_HEIGHT

    def update(self, counts_swings: Tensor) -> None:
        contact, height = self.contact, self.frames.pos[..., 2].nan_to_num()
        self.peak.mul_(1 - self.landed)
        self.peak.copy_(torch.where(contact, self.peak, torch.maximum(self.peak, height)))
        self.landed.copy_(contact & (self.air_time > 0))
        self.air_time.add_(self._period).mul_(~contact)
        self.stance_time.add_(self._period).mul_(contact)
        bins = (self.peak / _BIN_HEIGHT).clamp(max=_BINS - 1).long()
        self._swings_by_height.scatter_add_(1, bins, self.landed * counts_swings[:, None])
