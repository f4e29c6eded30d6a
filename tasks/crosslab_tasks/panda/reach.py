"""Bring the hand to a goal in free space. Engines agree here, so it checks the interface."""

from dataclasses import dataclass, field
from itertools import product
from math import pi
from typing import Any

import torch
from torch import Tensor

from crosslab.env.config import Ppo, RewardWeights, TaskConfig
from crosslab.env.task import Layouts, Marker, Task, Terms, Uniform
from crosslab.env.terms import Hold, Progress
from crosslab.settings import Finite, NonNegative, Positive
from crosslab.sim.controllers import JointPD
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene
from crosslab.sim.tensors import assign
from crosslab_tasks.panda.robot import ARM_PD, MOTORS, PHYSICS, panda

HOME = (0.0, -0.2, 0.0, -2.2, 0.0, 2.0, pi / 4)
BOX_CENTRE = {"goal_x": 0.45, "goal_y": 0.0, "goal_z": 0.35}
BOX_HALF_SIDE = 0.15


@dataclass(frozen=True, kw_only=True)
class ReachRewards(RewardWeights):
    approach: Finite = 1.0
    """Per e-fold fall of the distance to the goal plus the tolerance."""
    success: Finite = 2.0


@dataclass(frozen=True, kw_only=True)
class ReachConfig(TaskConfig):
    max_step_rad: Positive = 0.02
    controller: JointPD = ARM_PD
    tolerance: Positive = 0.01
    hold_time: NonNegative = 0.2
    time_limit: Positive = 3.0
    physics: Physics = PHYSICS
    rewards: ReachRewards = field(default_factory=ReachRewards)
    ppo: Ppo = field(default=Ppo(initial_noise=0.5, gamma=0.95, gae_lambda=0.9))


class Reach(Task[ReachConfig]):
    """An action moves each joint's position target."""

    name = "reach"
    version = 1
    defaults = ReachConfig()
    num_actions = len(MOTORS)
    focus = ("hand", 1.2)

    def scene(self) -> Scene:
        return Scene((panda(),))

    def controller(self) -> JointPD:
        return self.config.controller

    def draw_layouts(self, uniform: Uniform) -> Layouts:
        return {
            axis: uniform(centre - BOX_HALF_SIDE, centre + BOX_HALF_SIDE)
            for axis, centre in BOX_CENTRE.items()
        }

    def nominal_layout(self) -> dict[str, float]:
        return dict(BOX_CENTRE)

    def regression_cases(self) -> list[dict[str, float]]:
        """The box's centre and corners."""
        sides = [
            (round(c - BOX_HALF_SIDE, 6), round(c + BOX_HALF_SIDE, 6)) for c in BOX_CENTRE.values()
        ]
        goals = [tuple(BOX_CENTRE.values()), *product(*sides)]
        return [dict(zip(BOX_CENTRE, goal, strict=True)) | {"variant": 0} for goal in goals]

    def setup(self) -> None:
        self._home = torch.tensor(HOME, device=self.sim.device)
        self._low, self._high, _ = torch.tensor(MOTORS, device=self.sim.device).T
        self._goal = self.remember("goal", 3)
        self._target = self.remember("target", self.num_actions)
        self._near_enough = Hold(self, "near_enough", self.config.hold_time)
        self._progress = Progress(self, "approach")

    def start_state(self, layouts: Layouts) -> Tensor:
        return self._home

    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        assign(self._goal, mask, torch.stack([layouts[axis] for axis in BOX_CENTRE], -1))
        assign(self._target, mask, self.sim.qpos)
        self._progress.begin(mask, self._errors())

    def command(self, action: Tensor) -> Tensor:
        return self._target.add_(action * self.config.max_step_rad).clamp_(self._low, self._high)

    def succeeded(self) -> Tensor:
        return self._near_enough.update(self._to_goal().norm(dim=-1) <= self.config.tolerance)

    def rewards(self) -> Terms:
        return self._progress.update(self._errors())

    def observe(self) -> Terms:
        hand, qpos = self.sim.kinematics.site("grip"), self.sim.qpos
        return {
            "joint_pos": qpos,
            "joint_vel": self.sim.qvel,
            "hand_pos": hand.pos,
            "hand_quat": hand.quat,
            "goal_pos": self._goal,
            "goal_from_hand": self._goal - hand.pos,
            "target_from_joint": self._target - qpos,
        }

    def scripted_action(self) -> Tensor:
        """Move the targets straight towards the joint angles that reach the goal pointing down."""
        down = torch.zeros(4, device=self.sim.device)
        down[1] = 1
        solution = self.sim.kinematics.inverse("grip", self._goal, down, self._home, 10)
        steps = (solution - self._target) / self.config.max_step_rad
        return steps / steps.abs().amax(-1, keepdim=True).clamp(min=1)

    def marker(self) -> Marker:
        return Marker(self._goal.clone(), self._goal.clone(), self.config.tolerance)

    def hand_position(self) -> Tensor:
        return self.sim.kinematics.site("grip").pos

    def action_description(self) -> dict[str, Any]:
        rule = "joint target += max_step_rad * clipped action, within the joint's limits"
        return {"action_rule": rule, "default_pose": HOME, "action_scale": self.config.max_step_rad}

    def _to_goal(self) -> Tensor:
        return self._goal - self.sim.kinematics.site("grip").pos

    def _errors(self) -> Terms:
        return {"approach": (self._to_goal().norm(dim=-1) + self.config.tolerance).log()}
