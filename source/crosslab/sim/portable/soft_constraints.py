"""Where MuJoCo's soft constraints depart from theory, in each engine that follows them."""

import mujoco

from crosslab.sim.portable.pairs import collides
from crosslab.sim.portable.subset import those_that_apply

PYRAMIDAL_CONE = (
    "the friction cone is a pyramid: on a diagonal, friction is 29% lower and a body slides 41% "
    "farther; physics.friction_cone=elliptic is exact"
)
JOINT_FRICTION_CREEP = (
    "joint friction is soft: by default, a load below it makes the joint creep at "
    "1.05 ms × the acceleration that the load alone would cause"
)
SINGLE_POINT_CYLINDER = (
    "a cylinder touches a box, mesh or cylinder at one point, so it rocks: a can of radius 33 mm "
    "that lies on a box sinks 6 mm"
)
"""MuJoCo Warp 3.12 finds several points only between boxes and meshes."""


def list_soft_approximations(model: mujoco.MjModel) -> list[str]:
    is_solid = collides(model)
    has_friction = (model.geom_condim[is_solid] > 1).any() or (model.pair_dim > 1).any()
    is_pyramidal = model.opt.cone == mujoco.mjtCone.mjCONE_PYRAMIDAL
    min_time_constant = 2 * model.opt.timestep
    time_constants = model.geom_solref[is_solid, 0]
    is_too_stiff = (time_constants > 0) & (time_constants < min_time_constant)
    has_refsafe = not model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_REFSAFE)
    return those_that_apply(
        {
            PYRAMIDAL_CONE: has_friction and is_pyramidal,
            JOINT_FRICTION_CREEP: model.dof_frictionloss.any(),
            f"a contact's time constant is raised to two timesteps, {min_time_constant:g} s": (
                has_refsafe and is_too_stiff.any()
            ),
        }
    )
