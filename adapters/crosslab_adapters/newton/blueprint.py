"""The scene for Newton: portable MJCF, the profile's settings and room for contacts."""

import mujoco

from crosslab.sim.engine import Translation
from crosslab.sim.physics import Physics
from crosslab.sim.portable.mjcf import Dialect
from crosslab.sim.portable.scene import PortableScene
from crosslab.sim.portable.soft_constraints import list_soft_approximations
from crosslab.sim.portable.subset import is_one_of, those_that_apply
from crosslab.sim.scene import Scene

Geom = mujoco.mjtGeom

_DIALECT = Dialect(forces=True, rk4=True, planes_on_bodies=False)
_BYTES_PER_CONTACT = 200
_BYTES_PER_EPA_ITERATION = 144
_FLOATS_PER_ROW = 12
_MAX_DENSE_DOFS = 32


def translate(scene: Scene, physics: Physics, device: str) -> Translation:
    portable = PortableScene.of(scene, _DIALECT, lambda model: physics.tighten(model.opt))
    approximations = {
        "the constraint solver is Newton's method, not PGS or CG": (
            scene.model.opt.solver != mujoco.mjtSolver.mjSOL_NEWTON
        ),
    }
    statements = *list_soft_approximations(scene.model), *those_that_apply(approximations)
    return Translation(portable, statements, _estimate_bytes_per_world(portable))


def _estimate_bytes_per_world(scene: PortableScene) -> int:
    """From the shapes of MuJoCo Warp's largest arrays, which its capacities decide."""
    model = scene.model
    bytes_per_contact = _BYTES_PER_CONTACT
    if is_one_of(model.geom_type, Geom.mjGEOM_MESH, Geom.mjGEOM_ELLIPSOID).any():
        bytes_per_contact += _BYTES_PER_EPA_ITERATION * model.opt.ccd_iterations
    bytes_per_row = 4 * (min(model.nv, _MAX_DENSE_DOFS) + _FLOATS_PER_ROW)
    return scene.contact_room * bytes_per_contact + scene.constraint_room * bytes_per_row
