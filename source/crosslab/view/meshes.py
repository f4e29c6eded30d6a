"""A model's geoms as one triangle mesh per body."""

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import RigidTransform, Rotation
from trimesh import creation

from crosslab.sim.scene import mesh_of
from crosslab.view.appearance import drawn_geoms

Geom = mujoco.mjtGeom


def body_meshes(model: mujoco.MjModel) -> dict[int, trimesh.Trimesh]:
    """Each is in its body's frame. Height fields and SDFs are left out."""
    parts: dict[int, list[trimesh.Trimesh]] = {}
    for geom in np.flatnonzero(drawn_geoms(model)).tolist():
        if (mesh := _mesh(model, geom)) is not None:
            turn = Rotation.from_quat(model.geom_quat[geom], scalar_first=True)
            mesh.apply_transform(
                RigidTransform.from_components(model.geom_pos[geom], turn).as_matrix()
            )
            parts.setdefault(int(model.geom_bodyid[geom]), []).append(mesh)
    return {body: sum(meshes[1:], meshes[0]) for body, meshes in parts.items()}


def _mesh(model: mujoco.MjModel, geom: int) -> trimesh.Trimesh | None:
    size = model.geom_size[geom]
    match Geom(model.geom_type[geom]):
        case Geom.mjGEOM_SPHERE:
            return creation.icosphere(2, size[0])
        case Geom.mjGEOM_ELLIPSOID:
            return creation.icosphere(2).apply_scale(size)
        case Geom.mjGEOM_CAPSULE:
            return creation.capsule(2 * size[1], size[0], count=[16, 16])
        case Geom.mjGEOM_CYLINDER:
            return creation.cylinder(size[0], 2 * size[1])
        case Geom.mjGEOM_BOX:
            return creation.box(2 * size)
        case Geom.mjGEOM_MESH:
            return trimesh.Trimesh(*mesh_of(model, geom), process=False)
    return None
