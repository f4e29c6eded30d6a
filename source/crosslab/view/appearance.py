"""How a scene is drawn, the same in the browser and in a video."""

from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
import numpy as np

from crosslab.env.task import Task
from crosslab.errors import UserError
from crosslab.sim.buffers import Array
from crosslab.sim.scene import Scene, mesh_of

_COLOURS = ((0, 114, 178), (230, 159, 0), (0, 158, 115), (204, 121, 167), (86, 180, 233))
"""From Okabe and Ito's palette, which colour-blind people can tell apart."""
SCENERY_COLOUR, MARKER_COLOUR = (150, 150, 150), (213, 60, 0)
OVERLAY_OPACITY = 0.55
_BONE_RADIUS_SHARE, _FIRST_HIDDEN_GROUP = 0.025, 3
_ONLY_SEEN = {"contype": 0, "conaffinity": 0, "density": 0}


class Framing(NamedTuple):
    body: int
    """The camera looks at where this body starts, and follows it if it is free to roam."""
    width: float
    """Of what should be in view, in m."""
    roams: bool


def lane_colours(count: int) -> list[tuple[int, int, int]]:
    return [colour for colour, _ in zip(cycle(_COLOURS), range(count))]


def framing(task: Task[Any], model: mujoco.MjModel) -> Framing:
    name, width = task.focus or (None, 1.5 * float(model.stat.extent))
    body = model.body(name).id if name else min(1, model.nbody - 1)
    root = model.body(model.body_rootid[body])
    roams = root.jntnum[0] > 0 and model.jnt_type[root.jntadr[0]] == mujoco.mjtJoint.mjJNT_FREE
    return Framing(body, width, bool(roams))


def display_model(spec: mujoco.MjSpec, meshes: Path | None) -> mujoco.MjModel:
    """Return the model with a capsule from each link that has no shape to each of its children.

    `meshes` is another model of the robot, whose visible meshes go to the bodies of equal name.
    """
    spec = spec.copy()
    model = spec.compile()
    radius = _BONE_RADIUS_SHARE * model.stat.extent
    # A lone shape that is held at a distance would seem to float.
    held = [
        (body, model.geom(body.geoms[0].id))
        for body in spec.bodies[1:]
        if len(body.geoms) == 1 and body.geoms[0].group < _FIRST_HIDDEN_GROUP and not meshes
    ]
    for body, geom in held:
        if np.linalg.norm(geom.pos) > geom.rbound[0] + radius:
            _add_bone(body, geom.pos, min(radius, geom.size[0]) / 2)
    if meshes:
        _borrow_meshes(spec, meshes)
    for body in spec.bodies[1:]:
        for child in [] if body.geoms else body.bodies:
            if np.linalg.norm(child.pos) > radius:
                _add_bone(body, child.pos, radius)
    return spec.compile()


def drawn_geoms(model: mujoco.MjModel) -> Array:
    """Return the mask of geoms in the groups that MuJoCo shows, or of all if a body has none."""
    shown = model.geom_group < _FIRST_HIDDEN_GROUP
    has_shown = np.bincount(model.geom_bodyid[shown], minlength=model.nbody) > 0
    is_plane = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    return ~is_plane & (shown | ~has_shown[model.geom_bodyid])


def floor_height(model: mujoco.MjModel) -> float:
    planes = model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE
    return float(model.geom_pos[planes, 2][0]) if planes.any() else 0.0


def _add_bone(body: mujoco.MjsBody, end: Array, radius: float) -> None:
    bone = body.add_geom(type=mujoco.mjtGeom.mjGEOM_CAPSULE, **_ONLY_SEEN)
    bone.fromto, bone.size[0] = [0, 0, 0, *end], radius


def _borrow_meshes(spec: mujoco.MjSpec, file: Path) -> None:
    source, bodies = Scene.from_file(file).model, {body.name: body for body in spec.bodies[1:]}
    visible = drawn_geoms(source) & (source.geom_type == mujoco.mjtGeom.mjGEOM_MESH)
    owners = {geom: source.body(source.geom_bodyid[geom]).name for geom in np.flatnonzero(visible)}
    matched = {int(geom): bodies[name] for geom, name in owners.items() if name and name in bodies}
    if not matched:
        raise UserError(f"{file} has no mesh on a body that this task's robot also has")
    for geom, body in matched.items():
        (vertices, faces), name = mesh_of(source, geom), f"borrowed{geom}"
        mesh = spec.add_mesh(name=name, uservert=vertices.ravel(), userface=faces.ravel())
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # it may have no volume
        place = {"pos": source.geom_pos[geom], "quat": source.geom_quat[geom]}
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, **place, **_ONLY_SEEN)
