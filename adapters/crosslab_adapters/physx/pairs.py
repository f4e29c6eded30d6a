"""MuJoCo's excluded pairs of geoms, recast as the per-shape bits that PhysX takes."""

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Unsupported
from crosslab.sim.portable.pairs import colliding_pairs, masks_match


def ignore_bits(model: mujoco.MjModel, filtered_by_physx: Array) -> Array:
    """Return a mask per geom. Two shapes that share a bit never collide."""
    colliding = colliding_pairs(model)
    unwanted = masks_match(model) & ~colliding & ~filtered_by_physx
    bits = np.zeros(model.ngeom, np.uint32)
    for bit in range(32):
        if not unwanted.any():
            break
        # One bit serves a whole group in which no two may collide, so grow it as far as it goes.
        group = list(np.argwhere(unwanted)[0])
        for geom in np.flatnonzero(unwanted.any(1)):
            if not colliding[geom, group].any():
                group.append(geom)
        bits[group] |= np.uint32(1 << bit)
        unwanted[np.ix_(group, group)] = False
    if unwanted.any():
        raise Unsupported("more than 32 separate groups of excluded contacts")
    return bits
