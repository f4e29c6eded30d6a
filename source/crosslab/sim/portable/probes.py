"""Sums an engine's contact points into the scene's wrench and touch probes."""

import numpy as np
import warp as wp

from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.portable.scene import PortableScene

wp.set_module_options({"enable_backward": False})


@wp.struct
class Probes:
    """Geoms are numbered as the engine numbers them. The engine fills `frame`."""

    probed: wp.array2d[wp.bool]
    """(wrench probes, geoms)"""
    touched: wp.array3d[wp.bool]
    """(touch probes, 2, geoms)"""
    frame: wp.array2d[wp.transform]
    """(worlds, wrench probes) where each probed body was when the contacts were found."""
    wrench: wp.array4d[float]
    touch: wp.array2d[float]


def make_probes(scene: PortableScene, geoms: Array, b: Buffers[wp.array]) -> Probes:
    """`geoms` gives the scene's number for each of the engine's geoms."""
    device, bodies = b.wrench.device, np.array(scene.probed_bodies, int)
    probes = Probes()
    on_body = scene.model.geom_bodyid[geoms] == bodies[:, None]
    probes.probed = wp.array(on_body, dtype=wp.bool, device=device)
    probes.touched = wp.array(scene.touch_masks[..., geoms], dtype=wp.bool, device=device)
    probes.frame = wp.zeros((len(b.wrench), len(bodies)), wp.transform, device)
    probes.wrench, probes.touch = b.wrench, b.touch
    return probes


@wp.func
def clear_probes(probes: Probes, world: int, substep: int) -> None:
    for probe in range(probes.wrench.shape[2]):
        for k in range(6):
            probes.wrench[world, substep, probe, k] = 0.0
    for probe in range(probes.touch.shape[1]):
        probes.touch[world, probe] = 0.0


@wp.func
def add_contact(
    probes: Probes,
    world: int,
    substep: int,
    geoms: wp.vec2i,
    point: wp.vec3,
    load: wp.spatial_vector,
    normal: wp.vec3,
) -> None:
    """`load` is the force and torque on the second geom, in world axes."""
    first, second, force = geoms[0], geoms[1], wp.spatial_top(load)
    for probe in range(probes.probed.shape[0]):
        if probes.probed[probe, first] or probes.probed[probe, second]:
            sign = wp.where(probes.probed[probe, second], 1.0, -1.0)
            frame = probes.frame[world, probe]
            torque = wp.spatial_bottom(load) + wp.cross(point - frame.p, force)
            local = sign * wp.spatial_vector(
                wp.quat_rotate_inv(frame.q, force), wp.quat_rotate_inv(frame.q, torque)
            )
            for k in range(6):
                wp.atomic_add(probes.wrench, world, substep, probe, k, local[k])
    for probe in range(probes.touched.shape[0]):
        sides = probes.touched[probe]
        if (sides[0, first] and sides[1, second]) or (sides[0, second] and sides[1, first]):
            wp.atomic_add(probes.touch, world, probe, wp.abs(wp.dot(force, normal)))
