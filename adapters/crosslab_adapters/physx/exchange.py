"""Kernels between the core's buffers and PhysX's arrays, the same on the CPU and on a GPU."""

from collections.abc import Callable
from functools import partial

import numpy as np
import warp as wp

from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.engine import Worlds
from crosslab.sim.graphs import captured, on_device
from crosslab.sim.portable.articulations import get_qpos_limits
from crosslab.sim.portable.force_kernel import JointForces
from crosslab.sim.portable.parking import Parking
from crosslab.sim.tree import read_quat, read_vector
from crosslab_adapters.physx.blueprint import Blueprint
from crosslab_adapters.physx.live_properties import LiveProperties
from crosslab_adapters.physx.world import World

wp.set_module_options({"enable_backward": False})


@wp.struct
class PhysxArrays:
    """A row for each articulation, laid out as SAPIEN's GPU buffers are."""

    position: wp.array2d[float]
    speed: wp.array2d[float]
    force: wp.array2d[float]
    target: wp.array2d[float]
    target_velocity: wp.array2d[float]
    root: wp.array2d[float]
    """Position, wxyz quaternion, and the centre of mass's velocity and spin in world axes."""
    root_wrench: wp.array2d[float]
    """Force and torque about the root's centre of mass, in world axes."""


@wp.struct
class _Layout:
    articulation: wp.array2d[int]
    """(worlds, trees)"""
    centre: wp.array2d[wp.vec3]
    """(worlds, trees) the root's centre of mass."""
    # A row for each joint.
    tree: wp.array[int]
    slot: wp.array[int]
    """Its column in PhysX's arrays, or -1 for a free joint."""
    at: wp.array[int]
    dof: wp.array[int]
    reference: wp.array[float]
    sign: wp.array[float]
    limits: wp.array[wp.vec2]
    # A row for each dof.
    actuator: wp.array[int]
    targets_velocity: wp.array[wp.bool]
    target_line: wp.array[wp.vec2]
    ctrl_range: wp.array[wp.vec2]
    braking: wp.array[float]


class Exchange:
    """`write_state`, `write_forces` and `read_state` are captured graphs."""

    def __init__(
        self,
        blueprint: Blueprint,
        built: list[World],
        articulation_rows: Array,
        arrays: PhysxArrays,
        worlds: Worlds,
        b: Buffers[wp.array],
    ) -> None:
        scene, drives, device = blueprint.scene, blueprint.drives, b.qpos.device
        model = scene.model
        values = vars(drives) | {
            "articulation": articulation_rows,
            "centre": [[root.cmass_local_pose.p for root in each.roots] for each in built],
            "tree": blueprint.articulation_of_body[model.jnt_bodyid],
            "slot": built[0].joint_slots(),
            "at": model.jnt_qposadr,
            "dof": model.jnt_dofadr,
            "reference": model.qpos0[model.jnt_qposadr],
            "targets_velocity": drives.targets_velocity,
            "sign": blueprint.joint_frames.sign,
            "limits": get_qpos_limits(model)[model.jnt_qposadr],
            # Half of what stops a joint in one step: neighbours brake too, and must not overshoot.
            "braking": 0.5 / (model.dof_invweight0 * model.opt.timestep),
        }
        layout = on_device(_Layout, values, device)
        forces = self.forces = JointForces(scene.source, drives.explicit, worlds, b)
        self.live_properties = LiveProperties(blueprint, built, forces, b)
        parking = Parking(model, np.arange(len(worlds)), b)
        state = [wp.zeros_like(b.qpos), wp.zeros_like(b.qvel)]
        launch = partial(wp.launch, dim=(len(worlds), model.njnt), device=device)

        def write_state() -> None:
            parking.load_state(*state)
            launch(_write_state, inputs=[layout, *state, arrays])

        def write_forces() -> None:
            forces.update()
            given = [b.skipped, b.ctrl, b.qpos, b.qvel, b.joint_friction, forces.force]
            launch(_write_forces, inputs=[layout, *given, arrays])

        def read_state() -> None:
            launch(_read_state, inputs=[layout, arrays, b.skipped, b.qpos, b.qvel])

        self.write_state: Callable[[], None] = captured(write_state, str(device))
        self.write_forces: Callable[[], None] = captured(write_forces, str(device))
        self.read_state: Callable[[], None] = captured(read_state, str(device))


@wp.kernel
def _write_state(
    layout: _Layout, qpos: wp.array2d[float], qvel: wp.array2d[float], out: PhysxArrays
) -> None:
    world, joint = wp.tid()
    row, slot = layout.articulation[world, layout.tree[joint]], layout.slot[joint]
    at, dof = layout.at[joint], layout.dof[joint]
    if slot >= 0:
        position = wp.clamp(qpos[world, at], layout.limits[joint][0], layout.limits[joint][1])
        out.position[row, slot] = layout.sign[joint] * (position - layout.reference[joint])
        out.speed[row, slot] = layout.sign[joint] * qvel[world, dof]
        return
    turn = read_quat(qpos[world], at + 3)
    spin = wp.quat_rotate(turn, read_vector(qvel[world], dof + 3))
    swing = wp.cross(spin, wp.quat_rotate(turn, layout.centre[world, layout.tree[joint]]))
    out.root[row, 3] = turn[3]
    for k in range(3):
        out.root[row, k] = qpos[world, at + k]
        out.root[row, 4 + k] = turn[k]
        out.root[row, 7 + k] = qvel[world, dof + k] + swing[k]
        out.root[row, 10 + k] = spin[k]


@wp.kernel
def _read_state(
    layout: _Layout,
    arrays: PhysxArrays,
    skipped: wp.array[wp.bool],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
) -> None:
    world, joint = wp.tid()
    row, slot = layout.articulation[world, layout.tree[joint]], layout.slot[joint]
    at, dof = layout.at[joint], layout.dof[joint]
    if skipped[world]:
        return
    if slot >= 0:
        qpos[world, at] = layout.sign[joint] * arrays.position[row, slot] + layout.reference[joint]
        qvel[world, dof] = layout.sign[joint] * arrays.speed[row, slot]
        return
    turn, spin = read_quat(arrays.root[row], 3), read_vector(arrays.root[row], 10)
    swing = wp.cross(spin, wp.quat_rotate(turn, layout.centre[world, layout.tree[joint]]))
    own_spin = wp.quat_rotate_inv(turn, spin)
    for k in range(7):
        qpos[world, at + k] = arrays.root[row, k]
    for k in range(3):
        qvel[world, dof + k] = arrays.root[row, 7 + k] - swing[k]
        qvel[world, dof + 3 + k] = own_spin[k]


@wp.kernel
def _write_forces(
    layout: _Layout,
    skipped: wp.array[wp.bool],
    ctrl: wp.array2d[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    joint_friction: wp.array2d[float],
    pull: wp.array2d[float],
    out: PhysxArrays,
) -> None:
    world, joint = wp.tid()
    row, slot = layout.articulation[world, layout.tree[joint]], layout.slot[joint]
    dof = layout.dof[joint]
    if slot < 0:
        quat = read_quat(qpos[world], layout.at[joint] + 3)
        com_offset = wp.quat_rotate(quat, layout.centre[world, layout.tree[joint]])
        root_force = read_vector(pull[world], dof)
        root_torque = wp.quat_rotate(quat, read_vector(pull[world], dof + 3))
        root_torque -= wp.cross(com_offset, root_force)
        for k in range(3):
            out.root_wrench[row, k] = root_force[k]
            out.root_wrench[row, 3 + k] = root_torque[k]
        return
    force = pull[world, dof]
    if layout.actuator[dof] >= 0:
        # The drive is this actuator, so the joint's friction must be explicit.
        friction = joint_friction[world, dof]
        force -= wp.clamp(layout.braking[dof] * qvel[world, dof], -friction, friction)
        bounds = layout.ctrl_range[dof]
        asked = wp.clamp(ctrl[world, layout.actuator[dof]], bounds[0], bounds[1])
        target = wp.dot(layout.target_line[dof], wp.vec2(1.0, asked))
        target = wp.where(skipped[world], 0.0, layout.sign[joint] * target)
        out.target[row, slot] = target  # without stiffness, PhysX ignores it
        out.target_velocity[row, slot] = wp.where(layout.targets_velocity[dof], target, 0.0)
    out.force[row, slot] = wp.where(skipped[world], 0.0, layout.sign[joint] * force)
