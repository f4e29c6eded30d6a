"""What in a portable model PhysX rejects, or only approximates."""

from collections.abc import Iterator

import mujoco
import numpy as np

from crosslab.sim.portable.articulations import (
    articulation_of_body,
    list_rigid_approximations,
)
from crosslab.sim.portable.drives import Drives
from crosslab.sim.portable.forces import find_floating_gravcomp
from crosslab.sim.portable.hulls import AS_A_HULL
from crosslab.sim.portable.pairs import collides
from crosslab.sim.portable.subset import Refusal, is_one_of, those_that_apply
from crosslab.sim.scene import Scene
from crosslab_adapters.physx.rolling import RollingShapes

Geom = mujoco.mjtGeom

MOST_HULL_VERTICES = {"cpu": 255, "cuda": 64}
GPU_PLANE_HALF_SIDE = 50.0
"""On a GPU all worlds share one space, where a true plane would overlap every other world."""
MAX_ARTICULATION_LINKS = 254
"""Apart from the root. PhysX counts links in 8 bits, and corrupts its memory beyond that."""


def find_unsupported(scene: Scene, device: str) -> Iterator[Refusal]:
    model = scene.model
    articulation = articulation_of_body(model)
    probed_bodies = [model.body(name).id for name in scene.wrench_probes]
    link_counts = np.bincount(articulation[[*model.jnt_bodyid, *probed_bodies]])
    reason = (
        f"its articulation has {link_counts.max()} joints and wrench probes, and the limit is "
        f"{MAX_ARTICULATION_LINKS}; split it into several"
    )
    is_too_large = link_counts[articulation[model.jnt_bodyid]] > MAX_ARTICULATION_LINKS
    yield Refusal("joint", reason, is_too_large)
    if device == "cuda":
        reason = "its gravcomp acts on a free joint, which SAPIEN supports only with --device cpu"
        yield Refusal("body", reason, find_floating_gravcomp(model))


def approximations(
    model: mujoco.MjModel, device: str, solver: str, rolling: RollingShapes, drives: Drives
) -> list[str]:
    solid = collides(model)

    def has(shape: mujoco.mjtGeom) -> bool:
        return bool(is_one_of(model.geom_type[solid], shape).any())

    meshes = model.geom_dataid[solid & is_one_of(model.geom_type, Geom.mjGEOM_MESH)]
    most = MOST_HULL_VERTICES[device]
    has_drives = (drives.actuator >= 0).any()
    return list_rigid_approximations(model) + those_that_apply(
        {
            "under TGS, a resting contact's force jitters by up to 5% between substeps": (
                solver == "tgs" and solid.any()
            ),
            "the integrator is implicitfast, not implicit": (
                model.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICIT
            ),
            "a cylinder is a prism with 32 sides, up to 0.5% of its radius inside it": (
                has(Geom.mjGEOM_CYLINDER)
            ),
            "a wheel or a long free cylinder rolls on a round core, in a prism 1% smaller": (
                rolling.has_capsule.any() or len(rolling.sphere_pairs)
            ),
            "a prism or a many-sided hull that rolls loses 6% of its speed per radian, and one at "
            "rest on a box can start to roll at up to 0.3 m/s": (
                has(Geom.mjGEOM_CYLINDER) or has(Geom.mjGEOM_MESH) or has(Geom.mjGEOM_ELLIPSOID)
            ),
            AS_A_HULL: has(Geom.mjGEOM_ELLIPSOID),
            f"a convex hull keeps at most {most} vertices": (
                model.mesh_graph[model.mesh_graphadr[meshes]] > most
            ).any(),
            "under TGS, a drive that holds a load reports a velocity of up to timestep / 2 × the "
            "acceleration that the load alone would cause": solver == "tgs" and has_drives,
            "joint friction is explicit where a servo is the drive, so that joint creeps, up to "
            "friction / stiffness towards its target": has_drives,
            f"a plane ends {GPU_PLANE_HALF_SIDE:g} m from its origin": (
                device == "cuda" and has(Geom.mjGEOM_PLANE)
            ),
            "a reset world remembers its contacts, and lost contacts are not reported": (
                device == "cuda" and solid.any()
            ),
        }
    )
