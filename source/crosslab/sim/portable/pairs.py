"""MuJoCo's rules for which geoms collide."""

import mujoco
import numpy as np

from crosslab.sim.buffers import Array


def collides(model: mujoco.MjModel) -> Array:
    """Return the mask of geoms that are more than visual."""
    enabled = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    return ((model.geom_contype | model.geom_conaffinity) != 0) & enabled


def masks_match(model: mujoco.MjModel) -> Array:
    """Return the (ngeom, ngeom) pairs that contype and conaffinity let collide."""
    one_way = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    return (one_way | one_way.T) & collides(model)


def colliding_pairs(model: mujoco.MjModel) -> Array:
    """Return the (ngeom, ngeom) pairs that MuJoCo lets collide."""
    body = model.geom_bodyid
    moves = model.body_treeid[body] >= 0
    weld = model.body_weldid[body]
    filtered = (weld[:, None] == weld) | np.isin(
        (body[:, None] << 16) + body, model.exclude_signature
    )
    if not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT):
        filtered |= (model.body_weldid[model.body_parentid[weld]][:, None] == weld) & (weld != 0)
    return masks_match(model) & (moves[:, None] | moves) & ~(filtered | filtered.T)
