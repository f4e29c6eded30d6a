"""Convex hulls for PhysX and USD, which have no ellipsoid that collides."""

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.scene import mesh_of

_VERTICES = 64
MAX_ELLIPSOID_ERROR = 0.06
AS_A_HULL = (
    f"an ellipsoid is a hull of {_VERTICES} points, up to {MAX_ELLIPSOID_ERROR:.0%} of a radius "
    "inside it"
)


def get_hull_triangles(model: mujoco.MjModel, geom: int) -> tuple[Array, Array]:
    """Return the vertices and faces of a mesh or an ellipsoid."""
    if model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_MESH:
        return mesh_of(model, geom)
    from trimesh.convex import convex_hull  # slow to import, and seldom needed

    hull = convex_hull(_even_directions(_VERTICES) * model.geom_size[geom])
    return np.array(hull.vertices), np.array(hull.faces)


def _even_directions(count: int) -> Array:
    """A Fibonacci spiral from pole to pole."""
    height, angle = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - 5**0.5)
    radius = np.sqrt(1 - height**2)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])
