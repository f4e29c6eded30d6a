"""Isaac Lab's Newton backend, on MuJoCo Warp."""

from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from .base import Backend

wp.set_module_options({"enable_backward": False})


class Newton(Backend):
    capturable = True

    def _configure(self) -> Any:
        from isaaclab.utils.configclass import configclass
        from isaaclab_newton.physics import MJWarpSolverCfg, NewtonCfg

        @configclass
        class SolverCfg(MJWarpSolverCfg):  # type: ignore[misc]
            """Isaac Lab passes on each field that Newton's solver takes."""

            ccd_tolerance: float | None = None
            ls_tolerance: float | None = None

        # The whole exchange is captured instead.
        return NewtonCfg(solver_cfg=SolverCfg(**self.plan["solver"]), use_cuda_graph=False)

    def prepare(self, sim: Any) -> None:
        from isaaclab.physics import PhysicsEvent
        from mujoco_warp._src import collision_convex

        self._manager, self._sim = sim.physics_manager, sim
        self._manager.register_callback(self._unite_servos, PhysicsEvent.MODEL_INIT, order=100)
        # With its fixed room of 24 edges, the collider drops contacts at tolerances below 1e-6.
        room = 3 * self.plan["solver"]["ccd_iterations"]
        collision_convex.MJ_MAX_EPAHORIZON = max(collision_convex.MJ_MAX_EPAHORIZON, room)

    def start(self, scene: Any) -> None:
        from mujoco_warp._src.types import OverflowType

        self._model, self._solver = self._manager.get_model(), self._manager._solver
        built = self._solver.mjw_model
        built.opt.warn_overflow = False
        if built.nu:
            limits = built.jnt_actfrcrange.numpy()[:, built.actuator_trnid.numpy()[:, 0]]
            built.actuator_forcerange.assign(limits[: len(built.actuator_forcerange)].copy())
            built.actuator_forcelimited.fill_(True)
        # A solver that ran out of iterations has still dropped nothing.
        self._fatal = ~int(OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS)
        index = {label: number for number, label in enumerate(self._model.shape_label)}
        shapes = [[index[w + each] for each in self.plan["shapes"]] for w in scene.env_prim_paths]
        self._shapes = np.array(shapes, int)

    def set_contacts(self, friction: NDArray[Any], time_constant: NDArray[Any]) -> None:
        from newton import ModelFlags

        model = self._model
        if not self._shapes.size:
            return
        sliding, solref = model.shape_material_mu.numpy(), model.mujoco.solref.numpy()
        sliding[self._shapes], solref[self._shapes, 0] = friction, time_constant
        model.shape_material_mu.assign(sliding)
        model.mujoco.solref.assign(solref)
        self._manager.add_model_change(ModelFlags.SHAPE_PROPERTIES)

    def forget(self, worlds: wp.array) -> None:
        # A loop closure reads these before the step renews them, so a NaN there never leaves.
        data = self._solver.mjw_data
        for stale in data.cvel, data.cdof_dot:
            wp.launch(_clear, stale.shape, [worlds, stale], device=stale.device)

    def report_failures(self, failed: wp.array) -> None:
        flags = self._solver.mjw_data.overflow
        wp.launch(_take_flags, len(failed), [flags, self._fatal, failed], device=failed.device)

    def colliding_pairs(self) -> list[list[bool]]:
        count = len(self.plan["shapes"])
        pairs = np.zeros((count, count), bool)
        if count:
            own = list(self._shapes[0])
            shapes = self._solver.mjc_geom_to_newton_shape.numpy()[0]
            geoms = self._solver.mjw_model.nxn_geom_pair_filtered.numpy().reshape(-1, 2)
            pairs[*np.array(list(map(own.index, shapes)))[geoms].T] = True
        return pairs.tolist()

    def _unite_servos(self, _event: object) -> None:
        """Make each drive one actuator, which `start` gives its force limit.

        Isaac Lab makes two and limits the joint, which then stays damped while it is saturated.
        """
        from isaaclab_newton.physics import NewtonBuilderCfg
        from newton import JointTargetMode as Mode

        builder = self._sim.get_or_create_backend(
            NewtonBuilderCfg(physics_cfg=self._sim.cfg.physics)
        )
        modes = builder.joint_target_mode
        modes[:] = [int(Mode.POSITION) if m == Mode.POSITION_VELOCITY else m for m in modes]


@wp.kernel
def _clear(worlds: wp.array[wp.bool], values: wp.array2d[wp.spatial_vector]) -> None:
    world, column = wp.tid()
    if worlds[world]:
        values[world, column] = wp.spatial_vector()


@wp.kernel
def _take_flags(flags: wp.array[int], fatal: int, failed: wp.array[wp.bool]) -> None:
    world = wp.tid()
    failed[world] = (flags[world] & fatal) != 0
    flags[world] = 0
