"""Proves which fixed hulls a cylinder cannot touch, so that an engine need not collide them.

Inside a socket, a peg's bounding box overlaps nearly every facet, and the engine's broad phase
rejects none. Only pairs that would give no contact are left out, so results do not change.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import mujoco
import numpy as np
import warp as wp

from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.graphs import on_device
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.tree import Placement, Tree, make_placement, make_tree, place_bodies

wp.set_module_options({"enable_backward": False})

_FEWEST_HULLS = 16
"""With fewer, the proof costs as much as it saves."""
_ROUNDING = 1e-5
"""Of float32 kinematics, at most, per metre from the origin and in the first metre."""
_COLLIDES_ONCE = tuple(
    getattr(mujoco.mjtIntegrator, f"mjINT_{name}") for name in ("EULER", "IMPLICIT", "IMPLICITFAST")
)


@dataclass(frozen=True)
class Socket:
    """A moving cylinder, and the fixed meshes that can collide with nothing else."""

    cylinder: int
    hulls: Array

    @classmethod
    def find(cls, variants: Sequence[mujoco.MjModel]) -> Socket | None:
        """Return the largest. Each step must collide once, at the state that it starts from."""
        model = variants[0]
        if model.opt.integrator not in _COLLIDES_ONCE or model.opt.enableflags:
            return None
        alike = all(np.array_equal(each.geom_type, model.geom_type) for each in variants)
        if model.npair or model.nflex or not alike:
            return None
        pairs, types, body = colliding_pairs(model), model.geom_type, model.geom_bodyid
        fixed = (model.body_treeid[body] < 0) & (model.body_mocapid[model.body_rootid[body]] < 0)
        hulls = fixed & (types == int(mujoco.mjtGeom.mjGEOM_MESH)) & (pairs.sum(1) == 1)
        counts = (pairs & hulls).sum(1) * (types == int(mujoco.mjtGeom.mjGEOM_CYLINDER))
        if counts.max(initial=0) < _FEWEST_HULLS:
            return None
        return cls(int(counts.argmax()), np.flatnonzero(pairs[counts.argmax()] & hulls))


@wp.struct
class _Shapes:
    """The cylinder is in its body's frame, and all else in the world's."""

    body: int
    centre: wp.vec3
    axis: wp.vec3
    radius: float
    half_length: float
    margin: float
    box_centre: wp.vec3
    box_reach: wp.vec3
    geom: wp.array[int]
    first_face: wp.array[int]
    face: wp.array[wp.vec4]
    """An outward normal, and how far along it the hull reaches."""


class Culling:
    """`update` sets `near[world, geom]` to 0 for each hull that is clear, and else to 1."""

    def __init__(
        self,
        socket: Socket,
        model: mujoco.MjModel,
        rows: Array,
        b: Buffers[wp.array],
        near: wp.array,
    ) -> None:
        """`rows` are the worlds that have this variant of the scene."""
        device = b.qpos.device
        shapes = _describe(socket, model, device)
        placing = [make_tree(model, device), make_placement(model, len(rows), device)]
        state = [wp.array(rows, dtype=int, device=device), b.qpos, b.fixture_pose]
        last_face = wp.array(np.tile(shapes.first_face.numpy()[:-1], (len(rows), 1)), device=device)
        arguments = [*placing, shapes, *state, last_face, near]
        self.update = partial(wp.launch, _cull, len(rows), arguments, device=device)


def _describe(socket: Socket, model: mujoco.MjModel, device: wp.Device) -> _Shapes:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    faces, corners = [], []
    for hull in socket.hulls:
        mesh, axes = model.geom_dataid[hull], data.geom(hull).xmat.reshape(3, 3)
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        normals = model.mesh_polynormal[model.mesh_polyadr[mesh] :][: model.mesh_polynum[mesh]]
        corners.append(data.geom(hull).xpos + vertices @ axes.T)
        normals = np.vstack([normals @ axes.T, [0, 0, 1]])  # any direction is a sound test
        faces.append(np.column_stack([normals, (normals @ corners[-1].T).max(1)]))
    tables = {"geom": socket.hulls, "face": np.vstack(faces)}
    tables["first_face"] = np.cumsum([0, *map(len, faces)])
    shapes, peg = on_device(_Shapes, tables, device), model.geom(socket.cylinder)
    low, high, axis = np.vstack(corners).min(0), np.vstack(corners).max(0), np.zeros(3)
    mujoco.mju_rotVecQuat(axis, np.array([0, 0, 1.0]), peg.quat)
    shapes.body, shapes.centre, shapes.axis = int(peg.bodyid[0]), wp.vec3(peg.pos), wp.vec3(axis)
    shapes.radius, shapes.half_length = peg.size[:2].tolist()
    shapes.box_centre, shapes.box_reach = wp.vec3((low + high) / 2), wp.vec3((high - low) / 2)
    reach = np.abs(model.geom_margin) + np.abs(model.geom_gap)
    rounding = _ROUNDING * max(1, np.abs([low, high]).max())
    shapes.margin = float(reach[socket.cylinder] + reach[socket.hulls].max() + rounding)
    return shapes


@wp.func
def _parts(face: wp.vec4, ends: wp.mat33, radius: float, margin: float) -> bool:
    """Whether a cylinder lies wholly outside a plane. `ends` holds its two ends, then its axis."""
    along = ends @ wp.vec3(face[0], face[1], face[2])
    # Rounding in the square would grow in its root, so a little is added to it.
    across = wp.sqrt(1.000001 - along[2] * along[2])
    return wp.min(along[0], along[1]) - radius * across > face[3] + margin


@wp.kernel
def _cull(
    tree: Tree,
    placed: Placement,
    shapes: _Shapes,
    rows: wp.array[int],
    qpos: wp.array2d[float],
    fixtures: wp.array3d[float],
    last_face: wp.array2d[int],
    near: wp.array2d[int],
) -> None:
    own = wp.tid()
    world = rows[own]
    place_bodies(tree, qpos[world], fixtures[world], placed, own)
    pose = placed.body[own, shapes.body]
    centre, axis = wp.transform_point(pose, shapes.centre), wp.transform_vector(pose, shapes.axis)
    # Only the stretch of the cylinder that is level with the hulls can touch them.
    middle = wp.dot(shapes.box_centre - centre, axis)
    reach = wp.dot(shapes.box_reach, wp.abs(axis)) + shapes.margin
    low, high = (
        wp.max(middle - reach, -shapes.half_length),
        wp.min(middle + reach, shapes.half_length),
    )
    ends = wp.matrix_from_rows(centre + low * axis, centre + high * axis, axis)
    for hull in range(shapes.geom.shape[0]):
        clear = low > high
        if not clear:
            clear = _parts(shapes.face[last_face[own, hull]], ends, shapes.radius, shapes.margin)
        face = shapes.first_face[hull]
        while not clear and face < shapes.first_face[hull + 1]:
            if _parts(shapes.face[face], ends, shapes.radius, shapes.margin):
                clear = True
                last_face[own, hull] = face
            face += 1
        near[world, shapes.geom[hull]] = wp.where(clear, 0, 1)
