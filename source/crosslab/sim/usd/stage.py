"""Writes one variant of a scene as a USD stage, in its pose at `qpos0`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import mujoco
import numpy as np
from pxr import Gf, Usd, UsdGeom, UsdPhysics

from crosslab.sim.portable.articulations import (
    LEAST_LINK_INERTIA,
    LEAST_LINK_MASS,
    NO_SPEED_CAP,
    PARTING_SPEED,
    contact_offset,
    rigid_iterations,
    unarticulated,
)
from crosslab.sim.portable.drives import Drives
from crosslab.sim.portable.pairs import collides
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.portable.subset import Refusal, is_one_of, refuse
from crosslab.sim.usd import shapes
from crosslab.sim.usd.joints import Joints
from crosslab.sim.usd.layout import BASE, ROOT, Layout
from crosslab.sim.usd.prims import author, body_poses, place, pose


@dataclass(frozen=True)
class RigidContact:
    """What only PhysX reads."""

    profile: str
    approach_speed: float
    friction_combine: str = "max"


def write_stage(
    scene: PortableScene, variant: int, rigid: RigidContact, seen: mujoco.MjModel | None = None
) -> Usd.Stage:
    """`seen` has the source's bodies. Those of its geoms that do not collide are drawn too."""
    refuse(scene.source, _unsupported(scene.source))
    model, layout = scene.models[variant], Layout(scene)
    drives = Drives.from_servos(scene.source)
    poses, stage = body_poses(model), Usd.Stage.CreateInMemory()
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, ROOT).GetPrim())
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    _add_gravity(stage, model)

    solver = dict(
        zip(("Position", "Velocity"), rigid_iterations(model, rigid.profile), strict=True)
    )
    joints = Joints(stage, model, layout, poses)
    for asset in layout.assets:
        top = UsdGeom.Xform.Define(stage, asset.path).GetPrim()
        if asset.kind == "fixed_base":
            _add_link(stage, f"{asset.path}/{BASE}", model, 0, poses[0], solver)
        for body in asset.bodies:
            link = _add_link(stage, layout.links[body], model, body, poses[body], solver)
            if asset.kind == "kinematic":
                UsdPhysics.RigidBodyAPI(link).CreateKinematicEnabledAttr(True)
        if asset.kind in ("fixed_base", "floating_base"):
            floats = asset.kind == "floating_base"
            _make_root(
                stage.GetPrimAtPath(layout.links[asset.bodies[0]]) if floats else top, solver
            )
            joints.add_tree(asset, drives)
    for equality in range(model.neq):
        joints.add_equality(equality)

    def in_link(body: int, position: np.ndarray, quat: np.ndarray) -> tuple[str, Gf.Matrix4d]:
        link = int(layout.link_of_body[body])
        link = link if link in layout.links else 0
        return layout.links[link], pose(position, quat) * poses[body] * poses[link].GetInverse()

    for geom, path in enumerate(layout.geoms):
        _, where = in_link(model.geom_bodyid[geom], model.geom_pos[geom], model.geom_quat[geom])
        prim = shapes.add_shape(stage, path, model, geom, where)
        shapes.paint(prim, scene.source, scene.source_of_geom[geom])
        shapes.make_solid(prim, model, geom, contact_offset(model, rigid.approach_speed))
    shapes.add_materials(stage, model, layout, rigid.friction_combine)
    shapes.add_filters(stage, scene, layout)
    if seen:
        fields = is_one_of(seen.geom_type, mujoco.mjtGeom.mjGEOM_HFIELD, mujoco.mjtGeom.mjGEOM_SDF)
        for geom in np.flatnonzero(~collides(seen) & ~fields).tolist():
            body = scene.body_of_source[seen.geom_bodyid[geom]]
            link_path, where = in_link(body, seen.geom_pos[geom], seen.geom_quat[geom])
            path = layout.claim(link_path, seen.geom(geom).name or "visual")
            shapes.paint(shapes.add_shape(stage, path, seen, geom, where), seen, geom)
        for site in map(seen.site, range(seen.nsite)):
            link_path, where = in_link(scene.body_of_source[site.bodyid[0]], site.pos, site.quat)
            path = layout.claim(link_path, site.name or "site")
            place(UsdGeom.Xform.Define(stage, path).GetPrim(), where)
    return stage


def _unsupported(m: mujoco.MjModel) -> Iterator[Refusal]:
    yield from unarticulated(m)
    couples = m.eq_active0 & is_one_of(m.eq_type, mujoco.mjtEq.mjEQ_JOINT)
    yield Refusal("equality", "it holds a joint still", couples & (m.eq_obj2id < 0))
    followers = np.where(couples, m.eq_obj1id, -1)
    repeated = couples & ((followers[:, None] == followers).sum(1) > 1)
    yield Refusal("equality", "its first joint follows several others", repeated)


def _add_gravity(stage: Usd.Stage, model: mujoco.MjModel) -> None:
    """Outside the default prim, so that a stage that references this one keeps its own."""
    physics, gravity = UsdPhysics.Scene.Define(stage, "/PhysicsScene"), model.opt.gravity.tolist()
    physics.CreateGravityDirectionAttr(Gf.Vec3f(*gravity).GetNormalized())
    physics.CreateGravityMagnitudeAttr(Gf.Vec3f(*gravity).GetLength())
    rate = round(1 / model.opt.timestep)
    rates = {"newton:timeStepsPerSecond": rate, "physxScene:timeStepsPerSecond": rate}
    author(physics.GetPrim(), "NewtonSceneAPI PhysxSceneAPI", rates)


def _add_link(
    stage: Usd.Stage,
    path: str,
    model: mujoco.MjModel,
    body: int,
    where: Gf.Matrix4d,
    solver: dict[str, int],
) -> Usd.Prim:
    prim = UsdGeom.Xform.Define(stage, path).GetPrim()
    place(prim, where)
    UsdPhysics.RigidBodyAPI.Apply(prim)
    mass = UsdPhysics.MassAPI.Apply(prim)
    # To USD, zero means that the shapes decide.
    mass.CreateMassAttr(float(model.body_mass[body]) or LEAST_LINK_MASS)
    moments = [each or LEAST_LINK_INERTIA for each in model.body_inertia[body].tolist()]
    mass.CreateDiagonalInertiaAttr(Gf.Vec3f(*moments))
    mass.CreateCenterOfMassAttr(Gf.Vec3f(*model.body_ipos[body].tolist()))
    mass.CreatePrincipalAxesAttr(Gf.Quatf(*model.body_iquat[body].tolist()))
    undamped = {
        "linearDamping": 0.0,
        "angularDamping": 0.0,
        "sleepThreshold": 0.0,
        "maxLinearVelocity": NO_SPEED_CAP,
        "maxAngularVelocity": np.degrees(NO_SPEED_CAP),
        "maxDepenetrationVelocity": PARTING_SPEED,
        "enableGyroscopicForces": True,
    }
    author(prim, "PhysxRigidBodyAPI", _physx("RigidBody", undamped, solver))
    author(prim, "PhysxContactReportAPI", {"physxContactReport:threshold": 0.0})
    return prim


def _make_root(prim: Usd.Prim, solver: dict[str, int]) -> None:
    UsdPhysics.ArticulationRootAPI.Apply(prim)
    awake = {"enabledSelfCollisions": True, "sleepThreshold": 0.0}
    author(prim, "PhysxArticulationAPI", _physx("Articulation", awake, solver))


def _physx(schema: str, values: Mapping[str, object], solver: dict[str, int]) -> dict[str, object]:
    counts = {f"solver{kind}IterationCount": count for kind, count in solver.items()}
    return {f"physx{schema}:{key}": value for key, value in {**values, **counts}.items()}
