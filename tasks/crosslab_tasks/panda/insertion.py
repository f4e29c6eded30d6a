"""Insert a rod that is fixed to the hand into a tight socket, without overloading it."""

from dataclasses import dataclass, field
from math import pi, radians
from typing import Any, Literal

import torch
from torch import Tensor

from crosslab.env.config import Ppo, RewardWeights, TaskConfig
from crosslab.env.task import Layouts, Overload, Task, Terms, Uniform
from crosslab.env.terms import Hold, Progress
from crosslab.errors import UserError
from crosslab.settings import Finite, NonNegative, Positive
from crosslab.sim import rotations
from crosslab.sim.controllers import Impedance
from crosslab.sim.kinematics import Frame
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene
from crosslab.sim.tensors import assign
from crosslab_tasks.panda.robot import PHYSICS
from crosslab_tasks.panda.socket import MM, ROD_RADIUS, SOCKET_POSITION, insertion_spec

DEGREE = radians(1)
HOME = (0.0, 0.2, 0.0, -2.1, 0.0, 2.3, pi / 4)
POINTING_DOWN = (0.0, 1.0, 0.0, 0.0)
START_HEIGHT_MM = 5.0
MAX_OFFSET_MM = {"wide": 2.0, "narrow": 0.5}
MAX_TILT_DEG = 1.0
REGRESSION_CLEARANCES_MM = (0.10, 0.25, 0.50)


@dataclass(frozen=True, kw_only=True)
class InsertionRewards(RewardWeights):
    centring: Finite = 1.0
    """Per mm that the tip nears the socket's axis."""
    uprighting: Finite = 1.0
    """Per degree that the rod nears the vertical."""
    descent: Finite = 0.2
    """Per mm that the tip nears the goal depth."""
    success: Finite = 5.0
    failure: Finite = -5.0


@dataclass(frozen=True, kw_only=True)
class InsertionConfig(TaskConfig):
    starts: Literal["wide", "narrow"] = "wide"
    clearances_mm: tuple[Positive, ...] = (0.10, 0.25)
    max_step_mm: Positive = 1.0
    max_turn_deg: Positive = 0.2
    controller: Impedance = field(
        default=Impedance(
            site="tip", stiffness=2000, damping=150, rotational_stiffness=50, rotational_damping=5
        )
    )
    goal_depth_mm: Positive = 20.0
    hold_time: NonNegative = 0.2
    time_limit: Positive = 4.0
    overload: Overload = field(default=Overload("hand", force=40, torque=4))
    physics: Physics = PHYSICS
    rewards: InsertionRewards = field(default_factory=InsertionRewards)
    ppo: Ppo = field(
        default=Ppo(steps=65_536, initial_noise=0.25, learning_rate=4e-4, schedule="decay")
    )

    def __post_init__(self) -> None:
        if not self.clearances_mm:
            raise UserError("clearances_mm needs at least one value, as in clearances_mm=0.1,0.25")


class Insertion(Task[InsertionConfig]):
    """An action moves the impedance target of the rod's tip: x, y, z, then a turn about each."""

    name = "insertion"
    version = 1
    defaults = InsertionConfig()
    num_actions = 6
    start_settings = ("starts",)
    focus = ("hand", 0.4)

    def scene(self) -> Scene:
        specs = tuple(insertion_spec(clearance * MM) for clearance in self._clearances())
        # The tip follows its target, which moves at most one step along each axis.
        top_speed = 2 * self.config.max_step_mm * MM / self.config.control_period
        return Scene(specs, wrench_probes=("hand",), approach_speed=top_speed)

    def controller(self) -> Impedance:
        return self.config.controller

    def overload(self) -> Overload:
        return self.config.overload

    def variants(self) -> tuple[int, ...]:
        return tuple(map(self._clearances().index, self.config.clearances_mm))

    def draw_layouts(self, uniform: Uniform) -> Layouts:
        def in_disc(radius: float) -> tuple[Tensor, Tensor]:
            distance, angle = radius * uniform(0, 1).sqrt(), uniform(-pi, pi)
            return distance * angle.cos(), distance * angle.sin()

        values = *in_disc(MAX_OFFSET_MM[self.config.starts]), *in_disc(MAX_TILT_DEG)
        return dict(zip(self.nominal_layout(), values, strict=True))

    def nominal_layout(self) -> dict[str, float]:
        return {"x_mm": 0.0, "y_mm": 0.0, "tilt_x_deg": 0.0, "tilt_y_deg": 0.0}

    def regression_cases(self) -> list[dict[str, float]]:
        return [
            self.nominal_layout() | change | {"variant": self._clearances().index(clearance)}
            for clearance in REGRESSION_CLEARANCES_MM
            for change in ({}, {"x_mm": 0.5}, {"tilt_y_deg": 1.0})
        ]

    def setup(self) -> None:
        def per_world(values: tuple[float, ...]) -> Tensor:
            return torch.tensor(values, device=self.sim.device).expand(self.sim.num_worlds, -1)

        self._home, self._socket = per_world(HOME), per_world(SOCKET_POSITION)
        self._down = per_world(POINTING_DOWN)
        self._target_pos = self.remember("target_pos", 3)
        self._target_quat = self.remember("target_quat", 4)
        self._deep_enough = Hold(self, "deep_enough", self.config.hold_time)
        self._progress = Progress(self, "centring", "uprighting", "descent")

    def start_state(self, layouts: Layouts) -> Tensor:
        zero = torch.zeros_like(layouts["x_mm"])
        offset = torch.stack([layouts["x_mm"], layouts["y_mm"], zero + START_HEIGHT_MM], -1)
        tilt = torch.stack([layouts["tilt_x_deg"], layouts["tilt_y_deg"], zero], -1)
        quat = rotations.multiply(rotations.from_rotation_vector(tilt * DEGREE), self._down)
        return self.sim.kinematics.inverse("tip", self._socket + offset * MM, quat, self._home, 3)

    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        tip = self._tip()
        assign(self._target_pos, mask, tip.pos)
        assign(self._target_quat, mask, tip.quat)
        self._progress.begin(mask, self._errors())

    def command(self, action: Tensor) -> Tensor:
        config, gains, tip = self.config, self.config.controller, self._tip()
        lead, twist = self._lead(tip)
        # Past the distance at which the controller saturates, a target would only wind up.
        lead = _capped(
            lead + action[:, :3] * config.max_step_mm * MM, gains.max_force / gains.stiffness
        )
        twist += action[:, 3:] * config.max_turn_deg * DEGREE
        twist = _capped(twist, gains.max_torque / gains.rotational_stiffness)
        self._target_pos.copy_(tip.pos + lead)
        self._target_quat.copy_(rotations.multiply(rotations.from_rotation_vector(twist), tip.quat))
        return torch.cat([self._target_pos, self._target_quat], -1)

    def succeeded(self) -> Tensor:
        return self._deep_enough.update(self._depth_mm(self._tip()) >= self.config.goal_depth_mm)

    def rewards(self) -> Terms:
        return self._progress.update(self._errors())

    def observe(self) -> Terms:
        tip = self._tip()
        lead, twist = self._lead(tip)
        return {
            "joint_pos": self.sim.qpos,
            "joint_vel": self.sim.qvel,
            "tip_pos": tip.pos,
            "tip_quat": tip.quat,
            "socket_pos": self._socket,
            "tip_from_socket_mm": self._offset_mm(tip),
            "tilt_deg": self._tilt_deg(tip),
            "target_from_tip_mm": lead / MM,
            "target_from_tip_deg": twist / DEGREE,
        }

    def scripted_action(self) -> Tensor:
        """Bring the target onto the socket's axis, and lower it once the rod has followed."""
        config, tip = self.config, self._tip()
        offset, tilt = self._offset_mm(tip), self._tilt_deg(tip)
        aligned = (offset[:, :2].norm(dim=-1) < 0.05) & (tilt.norm(dim=-1) < 0.05)
        move = (self._socket - self._target_pos) / MM
        remaining = move[:, 2] - config.goal_depth_mm - 2
        move[:, 2] = torch.where(aligned | (offset[:, 2] < 0), remaining.clamp(min=-0.3), 0.0)
        turn = rotations.difference(self._down, self._target_quat) / DEGREE
        return torch.cat([move / config.max_step_mm, turn / config.max_turn_deg], -1)

    def hand_position(self) -> Tensor:
        return self._tip().pos

    def action_description(self) -> dict[str, Any]:
        return {
            "action_rule": "tip target += action_scale * clipped action, in m and rad, world axes",
            "default_pose": HOME,
            "action_scale": [self.config.max_step_mm * MM] * 3
            + [self.config.max_turn_deg * DEGREE] * 3,
        }

    def _clearances(self) -> list[float]:
        return sorted({*self.config.clearances_mm, *REGRESSION_CLEARANCES_MM})

    def _tip(self) -> Frame:
        return self.sim.kinematics.site("tip")

    def _lead(self, tip: Frame) -> tuple[Tensor, Tensor]:
        return self._target_pos - tip.pos, rotations.difference(self._target_quat, tip.quat)

    def _offset_mm(self, tip: Frame) -> Tensor:
        return (tip.pos - self._socket) / MM

    def _tilt_deg(self, tip: Frame) -> Tensor:
        """The rod's lean about x and y, as the sine of the angle, scaled to degrees."""
        w, x, y, z = tip.quat.unbind(-1)
        return torch.stack([y * z - w * x, -(x * z + w * y)], -1) * (2 / DEGREE)

    def _depth_mm(self, tip: Frame) -> Tensor:
        """Negative above the opening, and also below it beside the socket."""
        offset = self._offset_mm(tip)
        in_bore = offset[:, :2].norm(dim=-1) < ROD_RADIUS / MM
        return torch.where(in_bore, -offset[:, 2], -offset[:, 2].abs())

    def _errors(self) -> Terms:
        tip = self._tip()
        return {
            "centring": self._offset_mm(tip)[:, :2].norm(dim=-1),
            "uprighting": self._tilt_deg(tip).norm(dim=-1),
            "descent": (self.config.goal_depth_mm + 2 - self._depth_mm(tip)).abs(),
        }


def _capped(vector: Tensor, length: float) -> Tensor:
    return vector * (length / vector.norm(dim=-1, keepdim=True).clamp(min=length))
