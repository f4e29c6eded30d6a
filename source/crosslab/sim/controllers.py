"""Torque controllers that run between substeps, the same kernels on every engine.

They see joint state and the nominal model only, as a real robot's controller does.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import mujoco
import numpy as np
import warp as wp

from crosslab.errors import UserError
from crosslab.settings import NonNegative, Positive
from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.scene import element_id
from crosslab.sim.tree import (
    Placement,
    Tree,
    find_gravity_torque,
    jacobian_column,
    make_placement,
    make_tree,
    place_bodies,
    pose_error,
    read_pose,
    site_pose,
    site_twist,
)

wp.set_module_options({"enable_backward": False})

CONTROLLER_PERIOD = 0.001


@wp.struct
class Robot:
    """What both controllers read and write."""

    tree: Tree
    placed: Placement
    motor_dof: wp.array[int]
    motor_range: wp.array[wp.vec2]
    compensates_gravity: wp.array[wp.bool]
    qpos: wp.array2d[float]
    qvel: wp.array2d[float]
    fixture_pose: wp.array3d[float]
    command: wp.array2d[float]
    gain_scale: wp.array2d[float]
    ctrl: wp.array2d[float]


class Controller(ABC):
    """Turns a command, held for one step, into motor torques at 1 kHz."""

    @abstractmethod
    def command_size(self, model: mujoco.MjModel) -> int: ...

    @abstractmethod
    def bind(
        self, model: mujoco.MjModel, buffers: Buffers[wp.array], compensated_dofs: Array
    ) -> Callable[[], object]:
        """Return the launch that fills `buffers.ctrl`.

        `compensated_dofs` is the (nv,) mask of the dofs whose gravity torque it adds.
        """


@dataclass(frozen=True)
class JointPD(Controller):
    """The command is a position for each motor's joint. Gravity is compensated on a fixed base."""

    stiffness: tuple[NonNegative, ...]
    damping: tuple[NonNegative, ...]

    def command_size(self, model: mujoco.MjModel) -> int:
        return int(model.nu)

    def bind(
        self, model: mujoco.MjModel, buffers: Buffers[wp.array], compensated_dofs: Array
    ) -> Callable[[], object]:
        if not len(self.stiffness) == len(self.damping) == model.nu:
            raise UserError(
                f"JointPD needs a stiffness and a damping for each of {model.nu} motors"
            )
        gains = np.column_stack([self.stiffness, self.damping])
        on_device = wp.array(gains, dtype=wp.vec2, device=buffers.ctrl.device)
        return _launcher(_joint_pd, model, buffers, compensated_dofs, on_device)


@dataclass(frozen=True)
class Impedance(Controller):
    """The command is a site's position and wxyz quaternion. Gravity is as in `JointPD`."""

    site: str
    stiffness: Positive
    damping: NonNegative
    rotational_stiffness: Positive
    rotational_damping: NonNegative
    max_force: Positive = 20.0
    """Caps the norm of the force, as `max_torque` does the torque's."""
    max_torque: Positive = 2.0

    def command_size(self, model: mujoco.MjModel) -> int:
        return 7

    def bind(
        self, model: mujoco.MjModel, buffers: Buffers[wp.array], compensated_dofs: Array
    ) -> Callable[[], object]:
        linear = wp.vec3(self.stiffness, self.damping, self.max_force)
        angular = wp.vec3(self.rotational_stiffness, self.rotational_damping, self.max_torque)
        site = element_id(model, "site", self.site)
        return _launcher(_impedance, model, buffers, compensated_dofs, site, linear, angular)


def find_fixed_base_dofs(model: mujoco.MjModel) -> Array:
    """Return the (nv,) mask of dofs whose base cannot fall.

    A base falls along a free joint, or along an unactuated slide that is not level at `qpos0`.
    The gravity torque of a joint that it carries assumes a support that does not exist.
    """
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    is_passive = ~np.isin(np.arange(model.njnt), model.actuator_trnid[:, 0])
    is_slide = model.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE)
    is_inclined = ~np.isclose(data.xaxis @ model.opt.gravity, 0, atol=1e-6)
    is_free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
    is_floating = (is_free | (is_passive & is_slide & is_inclined))[model.dof_jntid]
    for dof, parent in enumerate(model.dof_parentid):
        is_floating[dof] |= parent >= 0 and is_floating[parent]
    return ~is_floating


def _launcher(
    kernel: wp.Kernel,
    model: mujoco.MjModel,
    buffers: Buffers[wp.array],
    compensated_dofs: Array,
    *gains: object,
) -> Callable[[], object]:
    _require_plain_motors(model)
    worlds, device = len(buffers.ctrl), buffers.ctrl.device
    robot = Robot()
    robot.tree, robot.placed = make_tree(model, device), make_placement(model, worlds, device)
    dofs = model.jnt_dofadr[model.actuator_trnid[:, 0]]
    robot.motor_dof = wp.array(dofs, dtype=int, device=device)
    robot.compensates_gravity = wp.array(compensated_dofs[dofs], dtype=wp.bool, device=device)
    limited = model.actuator_forcelimited[:, None]
    ranges = np.where(limited, model.actuator_forcerange, [-np.inf, np.inf])
    robot.motor_range = wp.array(ranges, dtype=wp.vec2, device=device)
    robot.qpos, robot.qvel, robot.fixture_pose = buffers.qpos, buffers.qvel, buffers.fixture_pose
    robot.command, robot.gain_scale, robot.ctrl = buffers.command, buffers.gain_scale, buffers.ctrl
    return partial(wp.launch, kernel, worlds, [robot, *gains], device=device)


def _require_plain_motors(model: mujoco.MjModel) -> None:
    for index in range(model.nactuator):
        actuator = model.actuator(index)
        if not (
            actuator.trntype[0] == mujoco.mjtTrn.mjTRN_JOINT
            and model.jnt_type[actuator.trnid[0]] >= int(mujoco.mjtJoint.mjJNT_SLIDE)
            and actuator.gear[0] == actuator.gainprm[0] == 1
            and not (actuator.biastype[0] or actuator.gaintype[0] or actuator.dyntype[0])
        ):
            raise UserError(
                f"a torque controller needs ungeared motors on hinge or slide joints, "
                f"and actuator {actuator.name or index!r} is not one"
            )


@wp.func
def _sense(robot: Robot, world: int) -> None:
    place_bodies(robot.tree, robot.qpos[world], robot.fixture_pose[world], robot.placed, world)
    find_gravity_torque(robot.tree, robot.placed, world)


@wp.func
def _drive(robot: Robot, world: int, motor: int, torque: float) -> None:
    gravity_torque = robot.placed.gravity_torque[world, robot.motor_dof[motor]]
    total = torque + wp.where(robot.compensates_gravity[motor], gravity_torque, 0.0)
    limits = robot.motor_range[motor]
    robot.ctrl[world, motor] = wp.clamp(total, limits[0], limits[1])


@wp.kernel
def _joint_pd(robot: Robot, gains: wp.array[wp.vec2]) -> None:
    world = wp.tid()
    _sense(robot, world)
    scale = wp.vec2(robot.gain_scale[world, 0], robot.gain_scale[world, 1])
    for motor in range(gains.shape[0]):
        dof = robot.motor_dof[motor]
        position = robot.qpos[world, robot.tree.jnt_qposadr[robot.tree.dof_jntid[dof]]]
        error = robot.command[world, motor] - position
        own = wp.cw_mul(gains[motor], scale)
        _drive(robot, world, motor, wp.dot(own, wp.vec2(error, -robot.qvel[world, dof])))


@wp.func
def _capped_spring(gains: wp.vec3, error: wp.vec3, speed: wp.vec3) -> wp.vec3:
    """`gains` holds the stiffness, the damping and the cap."""
    pull = gains[0] * error - gains[1] * speed
    return pull * (gains[2] / wp.max(wp.length(pull), gains[2]))


@wp.kernel
def _impedance(robot: Robot, site: int, linear: wp.vec3, angular: wp.vec3) -> None:
    world = wp.tid()
    _sense(robot, world)
    pose = site_pose(robot.tree, robot.placed, world, site)
    error = pose_error(read_pose(robot.command[world], 0), pose)
    twist = site_twist(robot.tree, robot.placed, world, site, robot.qvel[world])
    scale = wp.vec3(robot.gain_scale[world, 0], robot.gain_scale[world, 1], 1.0)
    wrench = wp.spatial_vector(
        _capped_spring(wp.cw_mul(linear, scale), wp.spatial_top(error), wp.spatial_top(twist)),
        _capped_spring(
            wp.cw_mul(angular, scale), wp.spatial_bottom(error), wp.spatial_bottom(twist)
        ),
    )
    for motor in range(robot.motor_dof.shape[0]):
        dof = robot.motor_dof[motor]
        # Dofs are numbered from the root outwards, so this stops at `dof` if it carries the site.
        carrier = robot.tree.site_lastdof[site]
        while carrier > dof:
            carrier = robot.tree.dof_parentid[carrier]
        torque = 0.0
        if carrier == dof:
            torque = wp.dot(jacobian_column(robot.tree, robot.placed, world, dof, pose.p), wrench)
        _drive(robot, world, motor, torque)
