"""The kernels behind `Kinematics`. Each thread handles one world."""

import warp as wp

from crosslab.sim.tree import (
    Placement,
    Tree,
    find_gravity_torque,
    jacobian_column,
    place_bodies,
    pose_error,
    read_pose,
    site_pose,
    site_twist,
)

wp.set_module_options({"enable_backward": False})

IK_DAMPING = wp.constant(1e-5)


@wp.func
def _write_frame(row: wp.array[float], pose: wp.transform, twist: wp.spatial_vector) -> None:
    row[3] = pose.q[3]
    for k in range(3):
        row[k] = pose.p[k]
        row[4 + k] = pose.q[k]
    for k in range(6):
        row[7 + k] = twist[k]


@wp.func
def _carried(row: wp.array[float], point: wp.vec3) -> wp.spatial_vector:
    """The twist of a point that is fixed in the frame written to `row`."""
    spin = wp.vec3(row[10], row[11], row[12])
    arm = point - wp.vec3(row[0], row[1], row[2])
    return wp.spatial_vector(wp.vec3(row[7], row[8], row[9]) + wp.cross(spin, arm), spin)


@wp.kernel
def find_frames(
    tree: Tree,
    placed: Placement,
    stale: wp.array[wp.bool],
    fixtures: wp.array3d[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    bodies: wp.array3d[float],
    sites: wp.array3d[float],
) -> None:
    world = wp.tid()
    if not stale[world]:
        return
    stale[world] = False
    place_bodies(tree, qpos[world], fixtures[world], placed, world)
    _write_frame(bodies[world, 0], wp.transform_identity(), wp.spatial_vector())
    for body in range(1, bodies.shape[1]):
        pose = placed.body[world, body]
        twist = _carried(bodies[world, tree.body_parentid[body]], pose.p)
        for dof in range(tree.body_dofadr[body], tree.body_dofadr[body] + tree.body_dofnum[body]):
            twist += jacobian_column(tree, placed, world, dof, pose.p) * qvel[world, dof]
        _write_frame(bodies[world, body], pose, twist)
    for site in range(sites.shape[1]):
        pose = site_pose(tree, placed, world, site)
        twist = _carried(bodies[world, tree.site_bodyid[site]], pose.p)
        _write_frame(sites[world, site], pose, twist)


@wp.kernel
def find_jacobian(tree: Tree, placed: Placement, site: int, out: wp.array3d[float]) -> None:
    world = wp.tid()
    point = site_pose(tree, placed, world, site).p
    dof = tree.site_lastdof[site]
    while dof >= 0:
        column = jacobian_column(tree, placed, world, dof, point)
        for k in range(6):
            out[world, k, dof] = column[k]
        dof = tree.dof_parentid[dof]


@wp.kernel
def find_gravity_torques(tree: Tree, placed: Placement) -> None:
    find_gravity_torque(tree, placed, wp.tid())


@wp.kernel
def find_angular_momentum(
    tree: Tree,
    bodies: wp.array3d[float],
    mass: wp.array2d[float],
    centre: wp.array2d[wp.vec3],
    inertia: wp.array2d[wp.vec3],
    members: wp.vec2i,
    out: wp.array[wp.vec3],
) -> None:
    """`members` holds the first body of a subtree and the one after its last."""
    world = wp.tid()
    origin = read_pose(bodies[world, members[0]], 0).p
    total_mass = float(0.0)  # noqa: UP018 - Warp needs the call to make this a variable
    mass_moment, linear, angular = wp.vec3(), wp.vec3(), wp.vec3()
    for body in range(members[0], members[1]):
        pose = read_pose(bodies[world, body], 0)
        point = wp.transform_point(pose, centre[world, body])
        twist = _carried(bodies[world, body], point)
        axes = pose.q * tree.body_iquat[body]
        spin = wp.quat_rotate_inv(axes, wp.spatial_bottom(twist))
        momentum = mass[world, body] * wp.spatial_top(twist)
        angular += wp.quat_rotate(axes, wp.cw_mul(inertia[world, body], spin))
        angular += wp.cross(point - origin, momentum)
        linear += momentum
        mass_moment += mass[world, body] * (point - origin)
        total_mass += mass[world, body]
    out[world] = angular - wp.cross(mass_moment / total_mass, linear)


@wp.kernel
def find_proper_acceleration(
    tree: Tree,
    placed: Placement,
    scratch: Placement,
    fixtures: wp.array3d[float],
    qpos_before: wp.array2d[float],
    qvel_before: wp.array2d[float],
    qvel_after: wp.array2d[float],
    site: int,
    timestep: float,
    out: wp.array[wp.vec3],
) -> None:
    world = wp.tid()
    place_bodies(tree, qpos_before[world], fixtures[world], scratch, world)
    before = site_twist(tree, scratch, world, site, qvel_before[world])
    change = site_twist(tree, placed, world, site, qvel_after[world]) - before
    axes = site_pose(tree, placed, world, site).q
    out[world] = wp.quat_rotate_inv(axes, wp.spatial_top(change) / timestep - tree.gravity)


@wp.func
def _solve(rows: wp.spatial_matrix, result: wp.spatial_vector) -> wp.spatial_vector:
    """Gauss-Jordan elimination. A positive definite matrix needs no pivoting."""
    for pivot in range(6):
        for row in range(6):
            if row != pivot:
                factor = rows[row, pivot] / rows[pivot, pivot]
                rows[row] = rows[row] - factor * rows[pivot]
                result[row] = result[row] - factor * result[pivot]
    return wp.cw_div(result, wp.get_diag(rows))


@wp.kernel
def reach_pose(
    tree: Tree,
    scratch: Placement,
    fixtures: wp.array3d[float],
    site: int,
    target: wp.array2d[float],
    iterations: int,
    qpos: wp.array2d[float],
) -> None:
    """Damped least squares on the hinge and slide joints that carry the site."""
    world = wp.tid()
    for _ in range(iterations):
        place_bodies(tree, qpos[world], fixtures[world], scratch, world)
        pose = site_pose(tree, scratch, world, site)
        normal = IK_DAMPING * wp.identity(6, dtype=float)
        dof = tree.site_lastdof[site]
        while dof >= 0:
            column = jacobian_column(tree, scratch, world, dof, pose.p)
            normal += wp.outer(column, column)
            dof = tree.dof_parentid[dof]
        pull = _solve(normal, pose_error(read_pose(target[world], 0), pose))
        dof = tree.site_lastdof[site]
        while dof >= 0:
            at = tree.jnt_qposadr[tree.dof_jntid[dof]]
            change = wp.dot(jacobian_column(tree, scratch, world, dof, pose.p), pull)
            qpos[world, at] = qpos[world, at] + change
            dof = tree.dof_parentid[dof]
