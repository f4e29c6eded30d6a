"""A model's kinematic tree as Warp arrays, and the kernel functions that walk it.

Warp orders quaternions xyzw. They are wxyz, as in MuJoCo, everywhere outside kernels.
"""

import mujoco
import numpy as np
import warp as wp

from crosslab.sim.graphs import on_device

wp.set_module_options({"enable_backward": False})

FREE = wp.constant(int(mujoco.mjtJoint.mjJNT_FREE))
BALL = wp.constant(int(mujoco.mjtJoint.mjJNT_BALL))
SLIDE = wp.constant(int(mujoco.mjtJoint.mjJNT_SLIDE))


@wp.struct
class Tree:
    """The nominal model. Fields are named as in `MjModel`."""

    body_parentid: wp.array[int]
    body_mocapid: wp.array[int]
    body_jntadr: wp.array[int]
    body_jntnum: wp.array[int]
    body_dofadr: wp.array[int]
    body_dofnum: wp.array[int]
    body_mass: wp.array[float]
    body_subtreemass: wp.array[float]
    body_ipos: wp.array[wp.vec3]
    jnt_type: wp.array[int]
    jnt_qposadr: wp.array[int]
    jnt_dofadr: wp.array[int]
    jnt_pos: wp.array[wp.vec3]
    jnt_axis: wp.array[wp.vec3]
    dof_bodyid: wp.array[int]
    dof_jntid: wp.array[int]
    dof_parentid: wp.array[int]
    site_bodyid: wp.array[int]
    qpos0: wp.array[float]
    # Derived from the model.
    body_pose: wp.array[wp.transform]
    body_iquat: wp.array[wp.quat]
    site_pose: wp.array[wp.transform]
    body_lastdof: wp.array[int]
    site_lastdof: wp.array[int]
    dof_slides: wp.array[wp.bool]
    gravity: wp.vec3


@wp.struct
class Placement:
    """Where each world's bodies and joint axes are, in world coordinates."""

    body: wp.array2d[wp.transform]
    axis: wp.array2d[wp.vec3]
    anchor: wp.array2d[wp.vec3]
    mass_moment: wp.array2d[wp.vec3]
    gravity_torque: wp.array2d[float]


def make_tree(model: mujoco.MjModel, device: str) -> Tree:
    xyzw = [1, 2, 3, 0]
    last_dof = np.full(model.nbody, -1)
    for body in range(1, model.nbody):
        own = model.body_dofadr[body] + model.body_dofnum[body] - 1
        last_dof[body] = own if model.body_dofnum[body] else last_dof[model.body_parentid[body]]
    joint_type = model.jnt_type[model.dof_jntid]
    place_in_joint = np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    derived = {
        "body_pose": np.hstack([model.body_pos, model.body_quat[:, xyzw]]),
        "body_iquat": model.body_iquat[:, xyzw],
        "site_pose": np.hstack([model.site_pos, model.site_quat[:, xyzw]]),
        "body_lastdof": last_dof,
        "site_lastdof": last_dof[model.site_bodyid],
        "dof_slides": (joint_type == SLIDE) | ((joint_type == FREE) & (place_in_joint < 3)),
    }
    names = Tree.vars.keys() - derived.keys() - {"gravity"}  # type: ignore[attr-defined]
    tree = on_device(Tree, derived | {name: getattr(model, name) for name in names}, device)
    has_gravity = not model.opt.disableflags & mujoco.mjtDisableBit.mjDSBL_GRAVITY
    tree.gravity = wp.vec3(*(model.opt.gravity * has_gravity))
    return tree


def make_placement(model: mujoco.MjModel, worlds: int, device: str) -> Placement:
    placement = Placement()
    placement.body = wp.zeros((worlds, model.nbody), wp.transform, device)
    placement.axis = wp.zeros((worlds, model.nv), wp.vec3, device)
    placement.anchor = wp.zeros((worlds, model.nv), wp.vec3, device)
    placement.mass_moment = wp.zeros((worlds, model.nbody), wp.vec3, device)
    placement.gravity_torque = wp.zeros((worlds, model.nv), float, device)
    return placement


@wp.func
def read_vector(row: wp.array[float], at: int) -> wp.vec3:
    return wp.vec3(row[at], row[at + 1], row[at + 2])


@wp.func
def read_quat(row: wp.array[float], at: int) -> wp.quat:
    return wp.normalize(wp.quat(row[at + 1], row[at + 2], row[at + 3], row[at]))


@wp.func
def read_pose(row: wp.array[float], at: int) -> wp.transform:
    return wp.transform(read_vector(row, at), read_quat(row, at + 3))


@wp.func
def _place_three_axes(out: Placement, world: int, dof: int, turn: wp.quat, anchor: wp.vec3) -> None:
    for k in range(3):
        unit = wp.vec3()
        unit[k] = 1.0
        out.axis[world, dof + k] = wp.quat_rotate(turn, unit)
        out.anchor[world, dof + k] = anchor


@wp.func
def place_bodies(
    tree: Tree, qpos: wp.array[float], fixtures: wp.array2d[float], out: Placement, world: int
) -> None:
    """Forward kinematics of one world."""
    out.body[world, 0] = wp.transform_identity()
    for body in range(1, tree.body_parentid.shape[0]):
        pose = out.body[world, tree.body_parentid[body]] * tree.body_pose[body]
        if tree.body_mocapid[body] >= 0:
            pose = read_pose(fixtures[tree.body_mocapid[body]], 0)
        for joint in range(tree.body_jntadr[body], tree.body_jntadr[body] + tree.body_jntnum[body]):
            at = tree.jnt_qposadr[joint]
            dof = tree.jnt_dofadr[joint]
            anchor = wp.transform_point(pose, tree.jnt_pos[joint])
            if tree.jnt_type[joint] == FREE:
                pose = read_pose(qpos, at)
                _place_three_axes(out, world, dof, wp.quat_identity(), pose.p)
                _place_three_axes(out, world, dof + 3, pose.q, pose.p)
            elif tree.jnt_type[joint] == BALL:
                turn = pose.q * read_quat(qpos, at)
                pose = wp.transform(anchor - wp.quat_rotate(turn, tree.jnt_pos[joint]), turn)
                _place_three_axes(out, world, dof, turn, anchor)
            else:
                axis = wp.quat_rotate(pose.q, tree.jnt_axis[joint])
                out.axis[world, dof] = axis
                out.anchor[world, dof] = anchor
                travel = qpos[at] - tree.qpos0[at]
                if tree.jnt_type[joint] == SLIDE:
                    pose = wp.transform(pose.p + travel * axis, pose.q)
                else:
                    turn = pose.q * wp.quat_from_axis_angle(tree.jnt_axis[joint], travel)
                    pose = wp.transform(anchor - wp.quat_rotate(turn, tree.jnt_pos[joint]), turn)
        out.body[world, body] = wp.transform(pose.p, wp.normalize(pose.q))


@wp.func
def site_pose(tree: Tree, placed: Placement, world: int, site: int) -> wp.transform:
    return placed.body[world, tree.site_bodyid[site]] * tree.site_pose[site]


@wp.func
def jacobian_column(
    tree: Tree, placed: Placement, world: int, dof: int, point: wp.vec3
) -> wp.spatial_vector:
    """Linear, then angular velocity of a point that a dof carries, per unit of its speed."""
    axis = placed.axis[world, dof]
    if tree.dof_slides[dof]:
        return wp.spatial_vector(axis, wp.vec3())
    return wp.spatial_vector(wp.cross(axis, point - placed.anchor[world, dof]), axis)


@wp.func
def site_twist(
    tree: Tree, placed: Placement, world: int, site: int, qvel: wp.array[float]
) -> wp.spatial_vector:
    point = site_pose(tree, placed, world, site).p
    twist = wp.spatial_vector()
    dof = tree.site_lastdof[site]
    while dof >= 0:
        twist += jacobian_column(tree, placed, world, dof, point) * qvel[dof]
        dof = tree.dof_parentid[dof]
    return twist


@wp.func
def pose_error(target: wp.transform, pose: wp.transform) -> wp.spatial_vector:
    """Translation and rotation vector, in world axes, that take `pose` to `target`."""
    turn = target.q * wp.quat_inverse(pose.q)
    half_sine = wp.vec3(turn[0], turn[1], turn[2]) * wp.sign(turn[3])
    angle = 2.0 * wp.atan2(wp.length(half_sine), wp.abs(turn[3]))
    return wp.spatial_vector(target.p - pose.p, wp.normalize(half_sine) * angle)


@wp.func
def find_gravity_torque(tree: Tree, placed: Placement, world: int) -> None:
    """Fill `placed.gravity_torque` with what each dof needs to hold the nominal model still."""
    bodies = tree.body_parentid.shape[0]
    for body in range(bodies):
        centre = wp.transform_point(placed.body[world, body], tree.body_ipos[body])
        placed.mass_moment[world, body] = tree.body_mass[body] * centre
    for body in range(bodies - 1, 0, -1):
        parent = tree.body_parentid[body]
        moment = placed.mass_moment[world, parent] + placed.mass_moment[world, body]
        placed.mass_moment[world, parent] = moment
    for dof in range(tree.dof_bodyid.shape[0]):
        carried = tree.dof_bodyid[dof]
        mass = tree.body_subtreemass[carried]
        column = jacobian_column(
            tree, placed, world, dof, placed.mass_moment[world, carried] / mass
        )
        placed.gravity_torque[world, dof] = -mass * wp.dot(wp.spatial_top(column), tree.gravity)
