"""The scene for Isaac Lab: a USD stage for each variant, its drives and its contact sensors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from crosslab.sim.engine import Translation
from crosslab.sim.physics import Physics
from crosslab.sim.portable.articulations import list_rigid_approximations
from crosslab.sim.portable.drives import Drives
from crosslab.sim.portable.friction import FrictionFit
from crosslab.sim.portable.hulls import AS_A_HULL
from crosslab.sim.portable.margins import grow_by_margins, margin_approximations
from crosslab.sim.portable.mjcf import Dialect
from crosslab.sim.portable.pairs import collides, colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.portable.soft_constraints import SINGLE_POINT_CYLINDER, list_soft_approximations
from crosslab.sim.portable.subset import Refusal, is_one_of, refuse, those_that_apply
from crosslab.sim.scene import Scene
from crosslab.sim.usd.layout import Layout
from crosslab_adapters.isaaclab import environment
from crosslab_adapters.isaaclab.lab_worker.protocol import SensorPlan
from crosslab_adapters.isaaclab.sensors import plan_sensors

Geom = mujoco.mjtGeom

_SLAB_HALF_SIZE = np.array([50.0, 50.0, 0.5])
_LEAST_FLOAT32_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Blueprint:
    backend: str
    scene: PortableScene
    usd: tuple[str, ...]
    """The text of each variant."""
    drives: Drives
    friction: FrictionFit | None
    """For PhysX."""
    sensors: list[SensorPlan]
    solver: dict[str, Any]


def translate(backend: str, scene: Scene, physics: Physics, device: str) -> Translation:
    from crosslab.sim.usd.stage import RigidContact, write_stage  # loads USD

    environment.require_nvidia(backend)
    soft = backend == "newton"

    def adjust(model: mujoco.MjModel) -> None:
        physics.tighten(model.opt)
        if soft:
            refuse(model, _beyond_newton(model))
            grow_by_margins(model)  # it drops them from a scene that has a box
        else:
            _thicken_planes(model)

    portable = PortableScene.of(scene, Dialect(planes_on_bodies=False), adjust)
    rigid = RigidContact(physics.profile, scene.approach_speed, "average")
    stages = [write_stage(portable, variant, rigid) for variant in range(len(portable.models))]
    drives = Drives.from_servos(scene.model)
    friction = None if soft else FrictionFit(portable)
    blueprint = Blueprint(
        backend=backend,
        scene=portable,
        usd=tuple(stage.GetRootLayer().ExportToString() for stage in stages),
        drives=drives,
        friction=friction,
        sensors=plan_sensors(scene, portable, Layout(portable), by_shape=soft),
        solver=_soft_solver(portable) if soft else {"type": physics.rigid_solver.upper()},
    )
    found = [*portable.approximations, *drives.approximations(rigid=not soft)]
    found += [AS_A_HULL] * bool(is_one_of(portable.model.geom_type, Geom.mjGEOM_ELLIPSOID).any())
    if friction:
        found += [*friction.approximations(physics.rigid_solver), *_rigid_approximations(scene)]
    else:
        found += [*margin_approximations(scene.model), *_soft_approximations(scene)]
        found += list_soft_approximations(scene.model)
    return Translation(blueprint, tuple(found))


def _beyond_newton(m: mujoco.MjModel) -> Iterator[Refusal]:
    data = mujoco.MjData(m)
    mujoco.mj_kinematics(m, data)
    apart = m.eq_active0 & is_one_of(m.eq_objtype, mujoco.mjtObj.mjOBJ_SITE)
    gaps = data.site_xpos[m.eq_obj1id[apart]] - data.site_xpos[m.eq_obj2id[apart]]
    apart[apart] = np.linalg.norm(gaps, axis=1) > 1e-6
    yield Refusal("equality", "its sites must meet at qpos0", apart)


def _thicken_planes(m: mujoco.MjModel) -> None:
    """On a GPU, PhysX's sensors and materials reach only the shapes of bodies."""
    for geom in np.flatnonzero(is_one_of(m.geom_type, Geom.mjGEOM_PLANE)):
        drop = np.zeros(3)
        mujoco.mju_rotVecQuat(drop, _SLAB_HALF_SIZE * [0, 0, -1], m.geom_quat[geom])
        m.geom_type[geom], m.geom_size[geom] = int(Geom.mjGEOM_BOX), _SLAB_HALF_SIZE
        m.geom_pos[geom] += drop


def _soft_solver(scene: PortableScene) -> dict[str, Any]:
    option = scene.model.opt
    copied = "iterations ls_iterations ls_tolerance impratio ccd_iterations ccd_tolerance"
    return {key: getattr(option, key) for key in copied.split()} | {
        "tolerance": max(option.tolerance, _LEAST_FLOAT32_TOLERANCE),
        "integrator": "implicitfast",  # or the drives' damping would be explicit
        "cone": "elliptic" if option.cone == mujoco.mjtCone.mjCONE_ELLIPTIC else "pyramidal",
        "enable_multiccd": not option.disableflags & int(mujoco.mjtDisableBit.mjDSBL_MULTICCD),
        "njmax": scene.constraint_room,
    }


def _has_flat_cylinder_contact(model: mujoco.MjModel) -> bool:
    is_cylinder = is_one_of(model.geom_type, Geom.mjGEOM_CYLINDER)
    has_faces = is_cylinder | is_one_of(model.geom_type, Geom.mjGEOM_BOX, Geom.mjGEOM_MESH)
    return bool(colliding_pairs(model)[np.ix_(is_cylinder, has_faces)].any())


def _soft_approximations(scene: Scene) -> list[str]:
    option = scene.model.opt
    return those_that_apply(
        {
            "a probe's torque takes each pair of shapes' force at one point": scene.wrench_probes,
            SINGLE_POINT_CYLINDER: _has_flat_cylinder_contact(scene.model),
            "there is no noslip solver": option.noslip_iterations,
            "the constraint solver is Newton's method": (
                option.solver != mujoco.mjtSolver.mjSOL_NEWTON
            ),
            "the integrator is implicitfast": (
                option.integrator != mujoco.mjtIntegrator.mjINT_IMPLICITFAST
            ),
        }
    )


def _rigid_approximations(scene: Scene) -> list[str]:
    m = scene.model
    solid = collides(m)
    return list_rigid_approximations(m) + those_that_apply(
        {
            "a probe's torque takes each pair of links' force at one point": scene.wrench_probes,
            "touch is the net normal force between two links": scene.touch_probes,
            "a convex hull keeps at most 64 vertices": (
                is_one_of(m.geom_type[solid], Geom.mjGEOM_MESH).any()
            ),
            f"a plane ends {_SLAB_HALF_SIZE[0]:g} m from its origin": (
                is_one_of(m.geom_type[solid], Geom.mjGEOM_PLANE).any()
            ),
            "a reset world remembers its contacts, and lost contacts are not reported": solid.any(),
        }
    )
