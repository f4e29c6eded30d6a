"""How a scene is simulated. These settings are conditions of a run, not part of a contract."""

from dataclasses import dataclass
from typing import Literal

import mujoco

from crosslab.errors import UserError
from crosslab.settings import Positive

_CONES = {"pyramidal": mujoco.mjtCone.mjCONE_PYRAMIDAL, "elliptic": mujoco.mjtCone.mjCONE_ELLIPTIC}


@dataclass(frozen=True)
class Physics:
    profile: Literal["standard", "audit"] = "standard"
    timestep: Positive | None = None
    """Seconds, in place of the scene's own."""
    contact_time_constant: Positive | None = None
    """Seconds, in place of each geom's `solref`. Rigid contact has none."""
    friction_scale: Positive = 1.0
    """A factor on all sliding friction, whether the scene or the task sets it."""
    rigid_solver: Literal["pgs", "tgs"] = "tgs"
    """The solver of engines with rigid contact."""
    friction_cone: Literal["pyramidal", "elliptic"] | None = None
    """The friction cone of engines with soft contact. None keeps the scene's `cone` option."""
    compensate_floating_base: bool = False
    """Whether a controller compensates gravity on a floating robot, as if its base were fixed."""

    def tighten(self, option: mujoco.MjOption) -> None:
        """Set the profile in MuJoCo's terms. `standard` keeps the scene's own settings."""
        if self.profile == "audit":
            option.iterations, option.ls_iterations, option.tolerance = 100, 50, 1e-10
            option.ccd_iterations, option.ccd_tolerance = 100, 1e-10
            option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_MULTICCD)

    def apply(self, spec: mujoco.MjSpec) -> None:
        scene_timestep = spec.option.timestep
        if self.timestep is not None:
            spec.option.timestep = self.timestep
        if self.friction_cone is not None:
            spec.option.cone = _CONES[self.friction_cone]
        for pair in spec.pairs:  # `Simulation.set_parameters` scales the geoms' own
            pair.friction[:2] *= self.friction_scale
        if self.contact_time_constant is None:
            return
        # A task's default must stay valid at a coarser `timestep`. MuJoCo then raises it to two
        # timesteps, which `list_soft_approximations` reports.
        min_time_constant = 2 * min(scene_timestep, spec.option.timestep)
        if self.contact_time_constant < min_time_constant:
            raise UserError(
                f"physics.contact_time_constant must be at least two timesteps, "
                f"{min_time_constant:g} s"
            )
        for element in (*spec.geoms, *spec.pairs):
            damping_ratio = element.solref[1] if element.solref[0] > 0 else 1.0
            element.solref = [self.contact_time_constant, damping_ratio]
