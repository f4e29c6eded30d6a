"""Contact margins, for engines that ignore them."""

import mujoco
import numpy as np

from crosslab.sim.portable.pairs import collides
from crosslab.sim.portable.subset import is_one_of, those_that_apply

Geom = mujoco.mjtGeom


def grow_by_margins(m: mujoco.MjModel) -> None:
    """A margin acts as a skin of that thickness."""
    for geom in np.flatnonzero(m.geom_margin):
        margin, kind = m.geom_margin[geom], m.geom_type[geom]
        if kind == Geom.mjGEOM_PLANE:
            lift = np.zeros(3)
            mujoco.mju_rotVecQuat(lift, np.array([0, 0, margin]), m.geom_quat[geom])
            m.geom_pos[geom] += lift
        else:
            m.geom_size[geom, : 1 if kind == Geom.mjGEOM_CAPSULE else 3] += margin
    m.geom_margin[:] = 0


def margin_approximations(m: mujoco.MjModel) -> list[str]:
    """Of a model that has not been grown yet."""
    padded, mesh = collides(m) & (m.geom_margin != 0), is_one_of(m.geom_type, Geom.mjGEOM_MESH)
    rounded = is_one_of(m.geom_type, Geom.mjGEOM_PLANE, Geom.mjGEOM_SPHERE, Geom.mjGEOM_CAPSULE)
    return those_that_apply(
        {
            "a margin enlarges its geom, without rounding the edges": (
                (padded & ~rounded & ~mesh).any()
            ),
            "a mesh has no margin": (padded & mesh).any(),
        }
    )
