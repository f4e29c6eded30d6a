"""Kernels between the core's buffers and Genesis's arrays."""

import warp as wp

from crosslab.sim.portable.probes import Probes, add_contact, clear_probes
from crosslab.sim.tree import read_vector
from crosslab_adapters.genesis.blueprint import LEAST_FRICTION

wp.set_module_options({"enable_backward": False})


@wp.struct
class Contacts:
    """Live views, (worlds, contacts, ...), named as in Genesis."""

    count: wp.array[int]
    order: wp.array2d[int]
    geom_a_idx: wp.array2d[int]
    geom_b_idx: wp.array2d[int]
    pos: wp.array3d[float]
    normal: wp.array3d[float]
    force: wp.array3d[float]
    torque: wp.array3d[float]
    friction: wp.array2d[float]
    friction_torsional: wp.array2d[float]
    friction_rolling: wp.array2d[float]
    sol_params: wp.array3d[float]


@wp.struct
class Materials:
    """A row for each of Genesis's geoms, named as in `MjModel`."""

    source: wp.array[int]
    priority: wp.array[int]
    condim: wp.array[int]
    friction: wp.array[wp.vec3]
    softness: wp.array2d[float]
    """solref, then solimp"""


@wp.func
def _friction(materials: Materials, sliding: wp.array[float], geom: int) -> wp.vec3:
    nominal = materials.friction[geom]
    return wp.vec3(sliding[materials.source[geom]], nominal[1], nominal[2])


@wp.kernel
def mix_materials(
    rows: wp.array[int],
    materials: Materials,
    sliding: wp.array2d[float],
    time_constants: wp.array2d[float],
    least_time_constant: float,
    contacts: Contacts,
) -> None:
    """Give each contact the values of MuJoCo's rule, which heeds priority and condim."""
    world = wp.tid()
    for slot in range(contacts.count[world]):
        c = contacts.order[world, slot]
        a, b = int(contacts.geom_a_idx[world, c]), int(contacts.geom_b_idx[world, c])
        if materials.priority[a] > materials.priority[b]:
            b = a
        elif materials.priority[b] > materials.priority[a]:
            a = b
        own = sliding[rows[world]]
        friction = wp.max(_friction(materials, own, a), _friction(materials, own, b))
        condim = wp.max(materials.condim[a], materials.condim[b])
        contacts.friction[world, c] = wp.max(wp.where(condim > 1, friction[0], 0.0), LEAST_FRICTION)
        contacts.friction_torsional[world, c] = wp.where(condim > 3, friction[1], 0.0)
        contacts.friction_rolling[world, c] = wp.where(condim > 4, friction[2], 0.0)
        mixed = contacts.sol_params[world, c]
        for k in range(1, 7):
            mixed[k] = 0.5 * (materials.softness[a, k] + materials.softness[b, k])
        own = time_constants[rows[world]]
        time_constant = 0.5 * (own[materials.source[a]] + own[materials.source[b]])
        mixed[0] = wp.max(time_constant, least_time_constant)


@wp.kernel
def keep_frames(
    rows: wp.array[int],
    links: wp.array[int],
    position: wp.array3d[float],
    quat: wp.array3d[float],
    probes: Probes,
) -> None:
    world = wp.tid()
    for probe in range(links.shape[0]):
        q = quat[world, links[probe]]
        turn = wp.quat(q[1], q[2], q[3], q[0])
        probes.frame[rows[world], probe] = wp.transform(
            read_vector(position[world, links[probe]], 0), turn
        )


@wp.kernel
def write_forces(
    rows: wp.array[int],
    skipped: wp.array[wp.bool],
    force: wp.array2d[float],
    implicit_damping: wp.array2d[float],
    qvel: wp.array2d[float],
    applied: wp.array2d[float],
    damping: wp.array2d[float],
) -> None:
    world = wp.tid()
    row = rows[world]
    for dof in range(force.shape[1]):
        total = force[row, dof] + implicit_damping[row, dof] * qvel[world, dof]
        applied[world, dof] = wp.where(skipped[row], 0.0, total)
        damping[world, dof] = wp.where(skipped[row], 0.0, implicit_damping[row, dof])


@wp.kernel
def sense(
    rows: wp.array[int],
    substep: wp.array[int],
    contacts: Contacts,
    has_torque: bool,
    skipped: wp.array[wp.bool],
    errors: wp.array[int],
    failed: wp.array[wp.bool],
    probes: Probes,
) -> None:
    world = wp.tid()
    row = rows[world]
    if errors[world] != 0 and not skipped[row]:
        failed[row] = True
    errors[world] = 0  # or the next step would raise, for all worlds
    clear_probes(probes, row, substep[0])
    for slot in range(contacts.count[world]):
        c = contacts.order[world, slot]
        geoms = wp.vec2i(contacts.geom_a_idx[world, c], contacts.geom_b_idx[world, c])
        torque = wp.vec3()
        if has_torque:
            torque = read_vector(contacts.torque[world, c], 0)
        load = wp.spatial_vector(read_vector(contacts.force[world, c], 0), torque)
        point, normal = (
            read_vector(contacts.pos[world, c], 0),
            read_vector(contacts.normal[world, c], 0),
        )
        add_contact(probes, row, substep[0], geoms, point, load, normal)
