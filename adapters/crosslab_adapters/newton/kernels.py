"""Kernels between the core's buffers and Newton's arrays."""

import warp as wp
from mujoco_warp import OverflowType
from mujoco_warp._src.support import contact_force_fn
from mujoco_warp._src.types import vec5

from crosslab.sim.portable.probes import Probes, add_contact, clear_probes
from crosslab.sim.tree import read_pose

wp.set_module_options({"enable_backward": False})

# A solver that ran out of iterations has still dropped nothing.
_TOLERATED = OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS
FATAL = wp.constant(int(OverflowType.ALL & ~_TOLERATED))


@wp.kernel
def write_parameters(
    mask: wp.array[wp.bool],
    geom_friction: wp.array2d[float],
    time_constant: wp.array2d[float],
    joint_friction: wp.array2d[float],
    fixture_pose: wp.array3d[float],
    source_of_geom: wp.array[int],
    joint_of_fixture: wp.array2d[int],
    friction: wp.array2d[wp.vec3],
    solref: wp.array2d[wp.vec2],
    friction_loss: wp.array2d[float],
    joint_frame: wp.array[wp.transform],
) -> None:
    world = wp.tid()
    if not mask[world]:
        return
    for geom in range(source_of_geom.shape[0]):
        old, source = friction[world, geom], source_of_geom[geom]
        friction[world, geom] = wp.vec3(geom_friction[world, source], old[1], old[2])
        solref[world, geom] = wp.vec2(time_constant[world, source], solref[world, geom][1])
    for dof in range(joint_friction.shape[1]):
        friction_loss[world, dof] = joint_friction[world, dof]
    for fixture in range(fixture_pose.shape[1]):
        joint_frame[joint_of_fixture[world, fixture]] = read_pose(fixture_pose[world, fixture], 0)


@wp.kernel
def move_boxes_away(
    near: wp.array2d[int],
    scene_geom: wp.array[int],
    true_boxes: wp.array3d[wp.vec3],
    boxes: wp.array3d[wp.vec3],
) -> None:
    """The broad phase then drops the geoms that are not near. A box is a centre and a size."""
    world = wp.tid()
    for geom in range(scene_geom.shape[0]):
        shift = wp.where(near[world, scene_geom[geom]] == 0, 1e6, 0.0)
        boxes[world, geom, 0] = true_boxes[world, geom, 0] + wp.vec3(shift)


@wp.kernel
def either(first: wp.array[wp.bool], second: wp.array[wp.bool], out: wp.array[wp.bool]) -> None:
    world = wp.tid()
    out[world] = first[world] or second[world]


@wp.kernel
def sense_worlds(
    probes: Probes,
    substep: int,
    bodies: wp.array[int],
    position: wp.array2d[wp.vec3],
    quat: wp.array2d[wp.quat],
    overflow: wp.array[int],
    skipped: wp.array[wp.bool],
    failed: wp.array[wp.bool],
) -> None:
    world = wp.tid()
    clear_probes(probes, world, substep)
    for probe in range(bodies.shape[0]):
        q = quat[world, bodies[probe]]  # wxyz
        turn = wp.quat(q[1], q[2], q[3], q[0])
        probes.frame[world, probe] = wp.transform(position[world, bodies[probe]], turn)
    if (overflow[world] & FATAL) != 0 and not skipped[world]:
        failed[world] = True


@wp.kernel
def sense_contacts(
    probes: Probes,
    substep: int,
    cone: int,
    count: wp.array[int],
    row_force: wp.array2d[float],
    world_of: wp.array[int],
    geoms: wp.array[wp.vec2i],
    point: wp.array[wp.vec3],
    frame: wp.array[wp.mat33],
    friction: wp.array[vec5],
    condim: wp.array[int],
    rows: wp.array2d[int],
    adhesion: wp.array[float],
) -> None:
    c = wp.tid()
    if c < count[0]:
        world = world_of[c]
        load = contact_force_fn(
            cone, frame, friction, condim, rows, adhesion, row_force, count, world, c, True
        )
        add_contact(probes, world, substep, geoms[c], point[c], load, frame[c][0])
