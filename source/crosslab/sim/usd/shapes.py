"""Geoms as USD's shapes, with their materials and collision filters."""

import mujoco
import numpy as np
from pxr import Gf, Usd, UsdGeom, UsdPhysics, UsdShade, Vt

from crosslab.sim.portable.hulls import get_hull_triangles
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.usd.layout import MATERIALS, ROOT, Layout
from crosslab.sim.usd.prims import author, place

Geom = mujoco.mjtGeom

_DRAWN_HALF_SIDE = 5.0
"""Of a plane that has no size. It collides without end."""


def add_shape(
    stage: Usd.Stage, path: str, model: mujoco.MjModel, geom: int, where: Gf.Matrix4d
) -> Usd.Prim:
    kind, size, scale = Geom(model.geom_type[geom]), model.geom_size[geom].tolist(), [1.0] * 3
    if kind in (Geom.mjGEOM_MESH, Geom.mjGEOM_ELLIPSOID):
        shape, (vertices, faces) = UsdGeom.Mesh.Define(stage, path), get_hull_triangles(model, geom)
        shape.CreatePointsAttr(Vt.Vec3fArray.FromNumpy(vertices))
        shape.CreateFaceVertexIndicesAttr(faces.ravel().tolist())
        shape.CreateFaceVertexCountsAttr([3] * len(faces))
        shape.CreateSubdivisionSchemeAttr("none")
    elif kind == Geom.mjGEOM_PLANE:
        shape = UsdGeom.Plane.Define(stage, path)
        shape.CreateWidthAttr(2 * (size[0] or _DRAWN_HALF_SIDE))
        shape.CreateLengthAttr(2 * (size[1] or _DRAWN_HALF_SIDE))
        shape.CreateAxisAttr("Z")
    elif kind == Geom.mjGEOM_BOX:
        shape, scale = UsdGeom.Cube.Define(stage, path), size
        shape.CreateSizeAttr(2.0)
    elif kind == Geom.mjGEOM_SPHERE:
        shape = UsdGeom.Sphere.Define(stage, path)
        shape.CreateRadiusAttr(size[0])
    else:
        schema = UsdGeom.Capsule if kind == Geom.mjGEOM_CAPSULE else UsdGeom.Cylinder
        shape = schema.Define(stage, path)
        shape.CreateRadiusAttr(size[0])
        shape.CreateHeightAttr(2 * size[1])
        shape.CreateAxisAttr("Z")
    shape.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(shape, 0))
    place(shape.GetPrim(), where, scale)
    return shape.GetPrim()


def paint(prim: Usd.Prim, model: mujoco.MjModel, geom: int) -> None:
    material = model.geom_matid[geom]
    rgba = model.mat_rgba[material] if material >= 0 else model.geom_rgba[geom]
    UsdGeom.Gprim(prim).CreateDisplayColorAttr([Gf.Vec3f(*rgba[:3].tolist())])


def make_solid(prim: Usd.Prim, model: mujoco.MjModel, geom: int, contact_offset: float) -> None:
    UsdPhysics.CollisionAPI.Apply(prim)
    if mesh := UsdGeom.Mesh(prim):
        UsdPhysics.MeshCollisionAPI.Apply(prim).CreateApproximationAttr("convexHull")
        hull = {"newton:maxHullVertices": len(mesh.GetPointsAttr().Get())}
        author(prim, "NewtonMeshCollisionAPI", hull)
    margin = model.geom_margin[geom]
    softness = {
        f"mjc:{key}": getattr(model, f"geom_{key}")[geom]
        for key in ("condim", "priority", "solref", "solimp")
    }
    offsets = {
        "newton:contactMargin": margin,
        "newton:contactGap": 0.0,
        "physxCollision:restOffset": margin,
        "physxCollision:contactOffset": margin + contact_offset,
    }
    author(prim, "NewtonCollisionAPI MjcCollisionAPI PhysxCollisionAPI", softness | offsets)


def add_materials(stage: Usd.Stage, model: mujoco.MjModel, layout: Layout, combine: str) -> None:
    UsdGeom.Scope.Define(stage, f"{ROOT}/{MATERIALS}")
    frictions, material_of_geom = np.unique(model.geom_friction, axis=0, return_inverse=True)
    for number, (sliding, torsional, rolling) in enumerate(frictions.tolist()):
        material = UsdShade.Material.Define(stage, f"{ROOT}/{MATERIALS}/friction{number}")
        standard = UsdPhysics.MaterialAPI.Apply(material.GetPrim())
        standard.CreateStaticFrictionAttr(sliding)
        standard.CreateDynamicFrictionAttr(sliding)
        standard.CreateRestitutionAttr(0.0)
        particular = {
            "newton:torsionalFriction": torsional,
            "newton:rollingFriction": rolling,
            "physxMaterial:frictionCombineMode": combine,
        }
        author(material.GetPrim(), "NewtonMaterialAPI PhysxMaterialAPI", particular)
        for geom in np.flatnonzero(material_of_geom == number):
            binding = UsdShade.MaterialBindingAPI.Apply(stage.GetPrimAtPath(layout.geoms[geom]))
            binding.Bind(material, materialPurpose="physics")


def add_filters(stage: Usd.Stage, scene: PortableScene, layout: Layout) -> None:
    """USD has no `contype`, so each pair that must pass through each other is named."""
    passing = ~colliding_pairs(scene.source)[np.ix_(scene.source_of_geom, scene.source_of_geom)]
    passing &= layout.link_of_geom[:, None] != layout.link_of_geom
    for path, others in zip(layout.geoms, np.triu(passing), strict=True):
        if others.any():
            filtered = UsdPhysics.FilteredPairsAPI.Apply(stage.GetPrimAtPath(path))
            filtered.CreateFilteredPairsRel().SetTargets(np.array(layout.geoms)[others].tolist())
