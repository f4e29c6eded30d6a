"""What `push` and `grasp` share: the actions, the overload rule and most observations."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor

from crosslab.env.config import TaskConfig
from crosslab.env.task import Layouts, Overload, Task, Terms
from crosslab.settings import Positive
from crosslab.sim import rotations
from crosslab.sim.controllers import JointPD
from crosslab.sim.kinematics import Frame
from crosslab.sim.physics import Physics
from crosslab.sim.tensors import assign
from crosslab_tasks.panda.gripper import FINGER_TRAVEL, FINGERS
from crosslab_tasks.panda.robot import ARM_PD, MOTORS, PHYSICS, Vector

CM = 0.01
ARM = len(MOTORS)
_SERVO_RATE = 4.0
"""Per second. The joints lag their targets by 0.08 s, so much more would overshoot."""


@dataclass(frozen=True, kw_only=True)
class ManipulationConfig(TaskConfig):
    max_step_rad: Positive = 0.01
    finger_speed: Positive = 0.05
    """In m/s, the real hand's. The fingers' target moves no faster."""
    controller: JointPD = field(
        default=JointPD((*ARM_PD.stiffness, 1000, 1000), (*ARM_PD.damping, 20, 20))
    )
    overload: Overload = field(default=Overload(("hand", *FINGERS), force=40, torque=4))
    physics: Physics = PHYSICS


class Manipulation[Config: ManipulationConfig](Task[Config]):
    """Seven actions move the joints' targets. The last sets the opening, from shut to wide."""

    num_actions = ARM + 1
    home: ClassVar[Vector]
    """The arm's joints, then each finger's."""

    def controller(self) -> JointPD:
        return self.config.controller

    def overload(self) -> Overload:
        return self.config.overload

    def setup(self) -> None:
        device = self.sim.device
        self._home = torch.tensor(self.home, device=device).expand(self.sim.num_worlds, -1)
        self._low, self._high, _ = torch.tensor(MOTORS, device=device).T
        self._down = torch.tensor([0.0, 1, 0, 0], device=device).expand(self.sim.num_worlds, -1)
        self._target = self.remember("target", ARM + 1)

    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        assign(self._target, mask, self.sim.qpos[:, : ARM + 1])

    def command(self, action: Tensor) -> Tensor:
        config, (arm, opening) = self.config, self._target.split([ARM, 1], -1)
        arm.add_(action[:, :ARM] * config.max_step_rad).clamp_(self._low, self._high)
        wanted = (FINGER_TRAVEL / 2 * (1 + action[:, ARM:])).clamp(0, FINGER_TRAVEL)
        most = config.finger_speed * config.control_period
        opening += (wanted - opening).clamp(-most, most)
        return torch.cat([arm, opening, opening], -1)

    def observe(self) -> Terms:
        grip, box, qpos = self._grip(), self._box(), self.sim.qpos
        return {
            "joint_pos": qpos[:, :ARM],
            "joint_vel": self.sim.qvel[:, :ARM],
            "finger_pos_cm": qpos[:, ARM : ARM + 1] / CM,
            "hand_pos": grip.pos,
            "hand_quat": grip.quat,
            "hand_turn_deg": self._hand_turn().rad2deg(),
            "box_pos": box.pos,
            "box_quat": box.quat,
            "box_from_hand_cm": (box.pos - grip.pos) / CM,
            "target_from_joint_deg": (self._target - qpos[:, : ARM + 1])[:, :ARM].rad2deg(),
            "finger_target_cm": self._target[:, ARM:] / CM,
        }

    def hand_position(self) -> Tensor:
        return self._grip().pos

    def action_description(self) -> dict[str, Any]:
        return {
            "action_rule": (
                "joint target += action_scale * clipped action, within the joint's limits; each "
                f"finger's target nears {FINGER_TRAVEL / 2} * (1 + last action) at finger_speed"
            ),
            "default_pose": self.home,
            "action_scale": self.config.max_step_rad,
            "finger_speed": self.config.finger_speed,
        }

    def servo(self, goal: Tensor, opening: Tensor, top_speed: float = 0.08) -> Tensor:
        """Return the action that moves the grip towards a point, with the hand pointing down."""
        velocity = (_SERVO_RATE * (goal - self._grip().pos)).clamp(-top_speed, top_speed)
        twist = torch.cat([velocity, -_SERVO_RATE * self._hand_turn()], -1)
        jacobian = self.sim.kinematics.jacobian("grip")[..., :ARM].double()
        # A world that has failed reads NaN, which the solver would refuse.
        pull = torch.linalg.solve_ex(jacobian @ jacobian.mT, twist.double()[..., None])[0]
        speeds = (jacobian.mT @ pull)[..., 0].float().nan_to_num()
        arm = speeds * (self.config.control_period / self.config.max_step_rad)
        return torch.cat([arm, 2 * opening[:, None] / FINGER_TRAVEL - 1], -1)

    def _start_with_box(self, x: Tensor, y: Tensor, height: float, yaw: Tensor) -> Tensor:
        zero = torch.zeros_like(x)
        box = [x, y, zero + height, (yaw / 2).cos(), zero, zero, (yaw / 2).sin()]
        return torch.cat([self._home, torch.stack(box, -1)], -1)

    def _grip(self) -> Frame:
        return self.sim.kinematics.site("grip")

    def _box(self) -> Frame:
        return self.sim.kinematics.body("box")

    def _hand_turn(self) -> Tensor:
        """The rotation vector that turns a hand pointing down into this one."""
        return rotations.difference(self._grip().quat, self._down)
