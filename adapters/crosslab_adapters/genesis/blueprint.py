"""The scene for Genesis: portable MJCF without forces, which the core computes."""

from collections.abc import Iterator
from dataclasses import dataclass

import mujoco

from crosslab.sim.engine import Translation
from crosslab.sim.physics import Physics
from crosslab.sim.portable.forces import ForceTable
from crosslab.sim.portable.margins import grow_by_margins, margin_approximations
from crosslab.sim.portable.mjcf import Dialect
from crosslab.sim.portable.pairs import collides, colliding_pairs
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.portable.soft_constraints import list_soft_approximations
from crosslab.sim.portable.subset import Refusal, is_one_of, refuse, those_that_apply
from crosslab.sim.scene import Scene

Geom = mujoco.mjtGeom

LEAST_FRICTION = 0.01
"""Genesis has no frictionless contact, and its contacts stiffen without bound as friction falls."""


@dataclass(frozen=True)
class Blueprint:
    scene: PortableScene
    forces: ForceTable


def translate(scene: Scene, physics: Physics, device: str) -> Translation:
    def adjust(model: mujoco.MjModel) -> None:
        refuse(model, _unsupported(model))
        physics.tighten(model.opt)
        grow_by_margins(model)

    portable = PortableScene.of(scene, Dialect(), adjust)
    forces, m = ForceTable.of(scene.model), scene.model
    solid = collides(m)
    capsule = is_one_of(m.geom_type, Geom.mjGEOM_CAPSULE)
    on_plane = colliding_pairs(m)[is_one_of(m.geom_type, Geom.mjGEOM_PLANE)][:, capsule].any()
    approximations = {
        f"a frictionless contact has friction {LEAST_FRICTION}": (
            solid & ((m.geom_condim == 1) | (m.geom_friction[:, 0] < LEAST_FRICTION))
        ).any(),
        "on a plane, a capsule's friction pyramid does not turn with it as in MuJoCo": (
            m.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL and on_plane
        ),
        "a tilted capsule touches a plane at its lower end only, however deep it is": on_plane,
        "there is no noslip solver": m.opt.noslip_iterations,
        "the constraint solver is Newton's method, not PGS or CG": (
            m.opt.solver != mujoco.mjtSolver.mjSOL_NEWTON
        ),
        "the integrator is implicitfast, not implicit": (
            m.opt.integrator == mujoco.mjtIntegrator.mjINT_IMPLICIT
        ),
    }
    statements = (
        *list_soft_approximations(m),
        *portable.approximations,
        *forces.approximations,
        *margin_approximations(m),
        *those_that_apply(approximations),
    )
    # The constraint Jacobian is dense, in float32.
    bytes_per_world = 4 * portable.constraint_room * m.nv
    return Translation(Blueprint(portable, forces), statements, bytes_per_world)


def _unsupported(m: mujoco.MjModel) -> Iterator[Refusal]:
    direct = "its solref is a stiffness and damping; give a time constant and a damping ratio"
    yield Refusal("geom", direct, collides(m) & (m.geom_solref[:, 0] <= 0))
    yield Refusal("joint", direct, m.jnt_limited & (m.jnt_solref[:, 0] <= 0))
    yield Refusal("equality", direct, m.eq_active0 & (m.eq_solref[:, 0] <= 0))
