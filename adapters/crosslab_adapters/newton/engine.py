"""Steps Newton worlds. Every method only launches kernels, so a whole step is one graph."""

from functools import partial

import numpy as np
import warp as wp

from crosslab.sim.buffers import Buffers
from crosslab.sim.engine import Engine, Worlds
from crosslab.sim.portable.culling import Culling, Socket
from crosslab.sim.portable.parking import Parking
from crosslab.sim.portable.probes import make_probes
from crosslab.sim.portable.scene import PortableScene
from crosslab_adapters.newton import kernels
from crosslab_adapters.newton.build import build_solver, scene_ids
from crosslab_adapters.newton.fidelity import require_faithful


class NewtonEngine(Engine):
    capturable = True

    def __init__(self, scene: PortableScene, worlds: Worlds, buffers: Buffers[wp.array]) -> None:
        device = buffers.qpos.device
        self._buffers, self._timestep = buffers, scene.model.opt.timestep
        solver = self._solver = build_solver(scene, worlds, device)
        model = solver.model
        self._state, self._control = model.state(), model.control()
        self._launch = partial(wp.launch, dim=len(worlds), device=device)

        nominal = scene.models[worlds.variant[0]]
        bodies = scene_ids(model.body_label, solver.mjc_body_to_newton, nominal.body)
        geoms = scene_ids(model.shape_label, solver.mjc_geom_to_newton_shape, nominal.geom)
        for variant, world in zip(*np.unique(worlds.variant, return_index=True), strict=True):
            require_faithful(scene, variant, solver.mjw_model, world, bodies, geoms)

        # Newton makes a mocap body of every fixed root, and places it by its joint's frame.
        fixtures = np.argsort(bodies)[scene.model.body_mocapid >= 0]
        joints = solver.mjc_mocap_to_newton_jnt.numpy() if len(fixtures) else np.zeros((1, 0))
        as_indices = partial(wp.array, dtype=int, device=device)
        self._joint_of_fixture = as_indices(joints[:, solver.mj_model.body_mocapid[fixtures]])
        self._source_of_geom = as_indices(scene.source_of_geom[geoms])
        self._probed_bodies = as_indices(np.argsort(bodies)[list(scene.probed_bodies)])
        self._probes = make_probes(scene, geoms, buffers)
        self._parking = Parking(scene.model, np.arange(len(worlds)), buffers)
        self._to_clear = wp.zeros(len(worlds) + 1, wp.bool, device)  # the last is no world's
        ctrl = self._control.mujoco.ctrl if scene.model.nu else buffers.ctrl
        self._ctrl = ctrl.reshape(buffers.ctrl.shape)

        self._cullings: list[Culling] = []
        if socket := Socket.find(scene.models):
            near = self._near = wp.ones((len(worlds), scene.model.ngeom), int, device)
            for variant in np.unique(worlds.variant):
                rows = np.flatnonzero(worlds.variant == variant)
                self._cullings.append(Culling(socket, scene.models[variant], rows, buffers, near))
            boxes = solver.mjw_model.geom_aabb.numpy()  # one row, if all worlds are alike
            boxes = np.broadcast_to(boxes, (len(worlds), *boxes.shape[1:]))
            boxes = solver.mjw_model.geom_aabb = wp.array(boxes, dtype=wp.vec3, device=device)
            self._boxes = [as_indices(geoms), wp.clone(boxes), boxes]

    def set_parameters(self, mask: wp.array) -> None:
        # Straight into the solver's model, because `notify_model_changed` takes no mask.
        b, built = self._buffers, self._solver.mjw_model
        given = [mask, b.geom_friction, b.contact_time_constant, b.joint_friction, b.fixture_pose]
        targets = [built.geom_friction, built.geom_solref, built.dof_frictionloss]
        targets.append(self._solver.model.joint_X_p)
        maps = [self._source_of_geom, self._joint_of_fixture]
        self._launch(kernels.write_parameters, inputs=[*given, *maps, *targets])

    def clear_history(self, mask: wp.array) -> None:
        self._launch(kernels.either, inputs=[mask, self._buffers.skipped, self._to_clear])
        self._solver.reset(self._state, self._to_clear, flags=0)

    def set_state(self, mask: wp.array) -> None:
        # All worlds, whatever the mask: for the others, this repeats what the last step did.
        solver, data = self._solver, self._solver.mjw_data
        self._parking.load_state(data.qpos, data.qvel)
        solver._update_newton_state(solver.model, self._state, data, state_prev=self._state)

    def step(self, substeps: range) -> None:
        self._parking.load_forces(self._buffers.ctrl, self._ctrl)
        data = self._solver.mjw_data
        for substep in substeps:
            self._cull()
            self._solver.step(self._state, self._state, self._control, None, self._timestep)
            self._sense(substep)  # each step clears the overflow flags
            if self._cullings or substep == substeps[-1]:
                self._parking.store_state(data.qpos, data.qvel)

    def report(self) -> None:
        """`step` has done it."""

    def step_bare(self, substeps: int) -> None:
        if self._cullings:
            wp.copy(self._boxes[2], self._boxes[1])
        for _ in range(substeps):
            self._solver.step(self._state, self._state, self._control, None, self._timestep)

    def _cull(self) -> None:
        for culling in self._cullings:
            culling.update()
        if self._cullings:
            self._launch(kernels.move_boxes_away, inputs=[self._near, *self._boxes])

    def _sense(self, substep: int) -> None:
        b, data, probes = self._buffers, self._solver.mjw_data, self._probes
        poses = [self._probed_bodies, data.xpos, data.xquat]
        self._launch(
            kernels.sense_worlds,
            inputs=[probes, substep, *poses, data.overflow, b.skipped, b.failed],
        )
        if b.wrench.size or b.touch.size:
            c = data.contact
            solved = [self._solver.mjw_model.opt.cone, data.nacon, data.efc.force]
            found = [c.worldid, c.geom, c.pos, c.frame, c.friction, c.dim, c.efc_address]
            self._launch(
                kernels.sense_contacts,
                dim=data.naconmax,
                inputs=[probes, substep, *solved, *found, c.adhesion],
            )
