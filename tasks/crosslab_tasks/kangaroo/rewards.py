"""The velocity task's 16 reward terms, before their weights."""

import numpy as np
import torch
from scipy.spatial import ConvexHull
from torch import Tensor

from crosslab.env.task import Terms
from crosslab.sim import rotations
from crosslab.sim.simulation import Simulation
from crosslab_tasks.kangaroo import figures
from crosslab_tasks.kangaroo.commands import VelocityCommand
from crosslab_tasks.kangaroo.config import VelocityRewards
from crosslab_tasks.kangaroo.feet import Feet
from crosslab_tasks.kangaroo.joints import ACTUATED, DEFAULT_POSE, KINDS, on_both_legs
from crosslab_tasks.kangaroo.robot import BASE, TORSO
from crosslab_tasks.kangaroo.self_contact import SelfContact

_SOFT_LIMIT_SHARE, _HULL_MARGIN, _UPRIGHT_WIDTH = 0.9, 0.02, 0.2
_POSE_SIGMAS = {  # standing, walking, running
    "pelvis_1": (0.05, 0.08, 0.08),
    "pelvis_2": (0.05, 0.2, 0.3),
    "arm_1": (0.05, 0.2, 0.4),
    "arm_2": (0.05, 0.1, 0.15),
    "arm_3": (0.05, 0.1, 0.15),
    "arm_4": (0.05, 0.2, 0.35),
    "leg_1": (0.05, 0.15, 0.2),
    "leg_2": (0.05, 0.3, 0.5),
    "leg_3": (0.05, 0.15, 0.2),
    "leg_length": (0.05, 0.1, 0.15),
    "leg_4": (0.05, 0.25, 0.35),
    "leg_5": (0.05, 0.1, 0.15),
}


class Rewards:
    def __init__(
        self, sim: Simulation, config: VelocityRewards, command: VelocityCommand, feet: Feet
    ) -> None:
        self._sim, self._config, self._command, self._feet = sim, config, command, feet
        self._self_contact, device = SelfContact(sim), sim.device
        self._actuated = torch.tensor(ACTUATED, device=device)
        self._default_pose = torch.tensor(DEFAULT_POSE, device=device)
        self._sigmas = torch.tensor([_POSE_SIGMAS[KINDS[at]] for at in ACTUATED], device=device).T
        low, high = torch.tensor([link.limits for link in figures.LINKS], device=device).T
        self._mid_range, self._soft_reach = (low + high) / 2, _SOFT_LIMIT_SHARE * (high - low) / 2
        self._hip = _Hull(figures.HIP_HULL, on_both_legs("2", "3"), device)
        self._ankle = _Hull(figures.ANKLE_HULL, on_both_legs("4", "5"), device)

    def terms(self, linear_error: Tensor, yaw_error: Tensor, action_change: Tensor) -> Terms:
        """The errors are the base's. The linear one includes the vertical velocity."""
        config, kinematics, speed = self._config, self._sim.kinematics, self._command.speed
        torso, joints = kinematics.body(TORSO), self._sim.qpos[:, 7:]
        past_limits = ((joints - self._mid_range).abs() - self._soft_reach).clamp(min=0)
        return {
            "track_linear_velocity": _bell(_squared(linear_error), config.linear_sigma),
            "track_angular_velocity": _bell(yaw_error.square(), config.angular_sigma),
            "upright": (-_squared(rotations.down(torso.quat)[:, :2]) / _UPRIGHT_WIDTH).exp(),
            "default_pose": self._pose(joints, speed),
            "joint_limits": past_limits.sum(-1),
            "action_rate_l2": _squared(action_change),
            **self._gait(speed),
            "self_collisions": self._self_contact.count(),
            "body_ang_vel": _squared(torso.angvel[:, :2]),
            "angular_momentum": _squared(kinematics.angular_momentum(BASE)),
            "convex_hull_joint_limits_hip": self._hip.cost(joints),
            "convex_hull_joint_limits_ankle": self._ankle.cost(joints),
        }

    def _pose(self, joints: Tensor, speed: Tensor) -> Tensor:
        mode = (speed >= self._config.walking_speed).long() + (speed >= self._config.running_speed)
        errors = (joints - self._default_pose)[:, self._actuated] / self._sigmas[mode]
        return _bell(errors.square().mean(-1), 1.0)

    def _gait(self, speed: Tensor) -> Terms:
        config, feet, frames = self._config, self._feet, self._feet.frames
        walks, sliding = speed >= config.walking_speed, frames.linvel[..., :2].norm(dim=-1)
        shortest, longest = config.air_time_range
        # The margin keeps a sum of periods that equals a bound from rounding to either side.
        in_air = (feet.air_time > shortest + 1e-5) & (feet.air_time < longest - 1e-5)
        if config.air_time_alternates:
            other = feet.stance_time.flip(1)
            in_air &= (other > 0) & (other < 2 * longest)
        per_foot = {
            "foot_clearance": (frames.pos[..., 2] - config.swing_target).abs() * sliding,
            "foot_swing_height": (feet.peak / config.swing_target - 1).square() * feet.landed,
            "foot_slip": sliding.square() * feet.contact,
            "soft_landing": feet.forces.norm(dim=-1) * feet.landed,
        }
        return {"air_time": in_air.sum(-1) * (speed > config.air_time_speed)} | {
            name: cost.sum(-1) * walks for name, cost in per_foot.items()
        }


class _Hull:
    def __init__(
        self, points: tuple[figures.Vector, ...], joints: list[list[int]], device: torch.device
    ) -> None:
        faces = torch.tensor(ConvexHull(points).equations.astype(np.float32), device=device)
        self._pitch, self._roll, self._offset = faces.T.contiguous()
        self._joints = torch.tensor(joints, device=device)

    def cost(self, joints: Tensor) -> Tensor:
        pitch, roll = joints[:, self._joints].split(1, -1)
        outside = (pitch * self._pitch + roll * self._roll + self._offset).amax(-1) + _HULL_MARGIN
        return _squared(outside.clamp(min=0))


def _squared(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1)


def _bell(squared_error: Tensor, sigma: float) -> Tensor:
    return (squared_error * (-0.5 / sigma**2)).exp()
