"""A task of your own: a UR5e shoves a puck to a goal. docs/own-task.md walks through it.

crosslab train --task examples/shove.py:Shove --engine mujoco
"""

from dataclasses import dataclass, field, replace
from importlib.metadata import distribution

import mujoco
import numpy as np
import torch
from torch import Tensor

from crosslab.env.config import Ppo, RewardWeights, TaskConfig
from crosslab.env.task import Layouts, Marker, Task, Terms, Uniform
from crosslab.env.terms import Progress
from crosslab.sim.engine import Worlds
from crosslab.sim.scene import Scene, Shapes, TouchProbe
from crosslab.sim.tensors import assign

# MuJoCo Menagerie's UR5e (BSD-3-Clause), of which Genesis has a copy. Put your own path here.
ROBOT = distribution("genesis-world").locate_file(
    "genesis/assets/xml/universal_robots_ur5e/ur5e.xml"
)
TOOL, TOOL_START, TOOL_DOWN = "attachment_site", (0.4, 0.0, 0.015), (0.0, 1.0, 0.0, 0.0)
NEAR_START = (-1.9, -1.4, 2.3, -2.5, -1.57, 0.0)
PUCK_SIZE = (0.04, 0.02, 0.0)
"""The radius, and half the height."""


@dataclass(frozen=True, kw_only=True)
class ShoveRewards(RewardWeights):
    approach: float = 10.0
    advance: float = 30.0
    touch: float = 0.02
    success: float = 5.0


@dataclass(frozen=True, kw_only=True)
class ShoveConfig(TaskConfig):
    """Each field is a `--set` key."""

    time_limit: float = 3.0
    max_step: float = 0.004
    tolerance: float = 0.03
    rewards: ShoveRewards = field(default_factory=ShoveRewards)
    ppo: Ppo = field(
        default=Ppo(steps=196_608, num_envs=64, hidden=(64, 64), initial_noise=0.5, gamma=0.98)
    )


class Shove(Task[ShoveConfig]):
    """An action moves the tool's target over the floor."""

    name = "shove"
    defaults = ShoveConfig()
    num_actions = 2
    focus = ("wrist_3_link", 1.2)

    def scene(self) -> Scene:
        spec = mujoco.MjSpec.from_file(str(ROBOT))
        for link in spec.bodies[1:]:
            link.gravcomp = 1  # as the real arm's controller does
        spec.delete(spec.key("home"))
        spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 0.1])
        puck = spec.worldbody.add_body(name="puck", pos=[0.5, 0, PUCK_SIZE[1]])
        puck.add_freejoint()
        puck.add_geom(name="puck", type=mujoco.mjtGeom.mjGEOM_CYLINDER, size=PUCK_SIZE, mass=0.3)
        touch = TouchProbe("tool", Shapes("body", "wrist_3_link"), Shapes("geom", "puck"))
        return Scene((spec,), wrench_probes=("puck",), touch_probes=(touch,), max_contacts=24)

    def vary_worlds(self, worlds: Worlds, model: mujoco.MjModel) -> Worlds:
        """Masses are fixed when the worlds are built."""
        scale = np.ones_like(worlds.body_mass)
        scale[:, model.body("puck").id] = 0.5 + self.world_draws.unit("mass", 1)[:, 0].numpy()
        inertia = worlds.body_inertia * scale[..., None]
        return replace(worlds, body_mass=worlds.body_mass * scale, body_inertia=inertia)

    def draw_layouts(self, uniform: Uniform) -> Layouts:
        """All that differs between episodes. Evaluation freezes 200 of these."""
        goal = {"goal_x": uniform(0.6, 0.66), "goal_y": uniform(-0.05, 0.05)}
        return goal | {"puck_y": uniform(-0.03, 0.03), "friction": uniform(0.3, 0.8)}

    def setup(self) -> None:
        """What is remembered is zeroed at each reset, and kept in checkpoints."""
        self._goal, self._target = self.remember("goal", 3), self.remember("target", 3)
        self._progress = Progress(self, "approach", "advance")
        self._tool_start = torch.tensor(TOOL_START, device=self.sim.device)
        self._down = torch.tensor(TOOL_DOWN, device=self.sim.device)
        near = self.sim.qpos
        near[:, :6] = near.new_tensor(NEAR_START)
        self._start = self.sim.kinematics.inverse(TOOL, self._tool_start, self._down, near, 30)

    def start_state(self, layouts: Layouts) -> Tensor:
        qpos = self._start.clone()
        qpos[:, 7] = layouts["puck_y"]
        return qpos

    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        x, y = layouts["goal_x"], layouts["goal_y"]
        assign(self._goal, mask, torch.stack([x, y, torch.full_like(x, PUCK_SIZE[1])], -1))
        assign(self._target, mask, self._tool_start)
        friction = layouts["friction"][:, None].expand(-1, self.sim.model.ngeom)
        self.sim.set_parameters(geom_friction=friction, mask=mask)
        self._progress.begin(mask, self._distances())

    def command(self, action: Tensor) -> Tensor:
        """Return the targets of the model's own position actuators."""
        self._target[:, :2] += self.config.max_step * action
        self._target.clamp_(self._tool_start - 0.15, self._tool_start + 0.3)
        joints = self.sim.kinematics.inverse(TOOL, self._target, self._down, self.sim.qpos, 2)
        return joints[:, :6]

    def succeeded(self) -> Tensor:
        return self._distances()["advance"] < self.config.tolerance

    def rewards(self) -> Terms:
        touching = (self.sim.touch("tool") > 0).float()
        return self._progress.update(self._distances()) | {"touch": touching}

    def observe(self) -> Terms:
        tool, puck = self.hand_position(), self.sim.kinematics.body("puck")
        return {
            "puck_from_tool": (puck.pos - tool)[:, :2],
            "goal_from_puck": (self._goal - puck.pos)[:, :2],
            "target_from_tool": (self._target - tool)[:, :2],
        }

    def hand_position(self) -> Tensor:
        return self.sim.kinematics.site(TOOL).pos

    def marker(self) -> Marker:
        return Marker(self._goal.clone(), self._goal.clone(), self.config.tolerance)

    def _distances(self) -> Terms:
        puck = self.sim.kinematics.body("puck").pos
        behind = puck - 0.08 * torch.nn.functional.normalize(self._goal - puck)
        return {
            "approach": (behind - self.hand_position()).norm(dim=-1),
            "advance": (self._goal - puck).norm(dim=-1),
        }
