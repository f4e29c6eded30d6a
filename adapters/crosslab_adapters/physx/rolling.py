"""Round shapes that let a cylinder roll. PhysX's own cylinder is a prism with 32 sides.

A long cylinder gets an inscribed capsule. A narrow wheel gets a sphere of its radius for each
plane, which collides only with that plane, and only while it is inside the wheel's outline there.
"""

from dataclasses import dataclass

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.portable.subset import is_one_of

_PRISM_SCALE = 0.99
"""The prism of such a cylinder is smaller, so that its edges clear the ground while it rolls."""
_COAXIAL_TOLERANCE = 1e-4


@dataclass(frozen=True)
class RollingShapes:
    has_capsule: Array
    """(ngeom,) mask."""
    sphere_pairs: Array
    """(spheres, 2) a wheel's geom and a plane's geom."""
    prism_scale: Array
    """(ngeom,) the factor on a cylinder's radius for its prism."""
    plane_bit: Array
    """(ngeom,) an otherwise unused contype bit for each of those planes, else 0."""

    @classmethod
    def from_model(cls, model: mujoco.MjModel, part_of_body: Array) -> RollingShapes:
        is_cylinder = is_one_of(model.geom_type, mujoco.mjtGeom.mjGEOM_CYLINDER)
        is_plane = is_one_of(model.geom_type, mujoco.mjtGeom.mjGEOM_PLANE)
        joint = model.body_jntadr[part_of_body[model.geom_bodyid]]
        has_joint = is_cylinder & (joint >= 0)
        is_free = has_joint & is_one_of(model.jnt_type[joint], mujoco.mjtJoint.mjJNT_FREE)
        is_wheel = has_joint & _spins_on_axis(model, joint)
        is_long = model.geom_size[:, 1] >= model.geom_size[:, 0]

        is_pair = colliding_pairs(model) & (is_wheel & ~is_long)[:, None] & is_plane
        used_bits = int(np.bitwise_or.reduce(model.geom_contype | model.geom_conaffinity))
        unused_bits = [1 << bit for bit in range(32) if not used_bits >> bit & 1]
        planes = np.flatnonzero(is_pair.any(0))[: len(unused_bits)]
        plane_bit = np.zeros(model.ngeom, np.int64)
        plane_bit[planes] = unused_bits[: len(planes)]
        sphere_pairs = np.argwhere(is_pair & (plane_bit != 0))
        has_capsule = (is_free | is_wheel) & is_long
        is_rounded = has_capsule | np.isin(np.arange(model.ngeom), sphere_pairs[:, 0])
        return cls(has_capsule, sphere_pairs, np.where(is_rounded, _PRISM_SCALE, 1.0), plane_bit)


def get_geom_axes(model: mujoco.MjModel, geoms: Array) -> Array:
    """Return (geoms, 3): each geom's z axis in the frame of its body."""
    axes = np.zeros((len(geoms), 3))
    for axis, quat in zip(axes, model.geom_quat[geoms], strict=True):
        mujoco.mju_rotVecQuat(axis, np.array([0.0, 0, 1]), quat)
    return axes


def _spins_on_axis(model: mujoco.MjModel, joint_of_geom: Array) -> Array:
    """Return the mask of geoms whose joint is an unlimited hinge along their z axis."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    cosine = (data.geom_xmat[:, 2::3] * data.xaxis[joint_of_geom]).sum(1)
    is_continuous = is_one_of(model.jnt_type, mujoco.mjtJoint.mjJNT_HINGE) & ~model.jnt_limited
    return is_continuous[joint_of_geom] & (np.abs(cosine) > 1 - _COAXIAL_TOLERANCE)
