"""Steps Genesis worlds, in one Genesis scene for each geometry variant."""

from functools import partial

import numpy as np
import torch
import warp as wp

from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.engine import Engine, Worlds
from crosslab.sim.graphs import captured
from crosslab.sim.portable.force_kernel import JointForces
from crosslab.sim.portable.parking import Parking
from crosslab.sim.portable.scene import PortableScene
from crosslab_adapters.genesis import kernels
from crosslab_adapters.genesis.bindings import building, live_view
from crosslab_adapters.genesis.blueprint import Blueprint
from crosslab_adapters.genesis.build import build_scene, link_ids
from crosslab_adapters.genesis.contacts import ContactHandler


class _Variant:
    """Genesis's own per-world geometry takes neither several roots nor uneven shares."""

    def __init__(
        self, scene: PortableScene, index: int, worlds: Worlds, b: Buffers[wp.array]
    ) -> None:
        rows: Array = np.flatnonzero(worlds.variant == index)
        model, device = scene.models[index], b.qpos.device
        self.scene = build_scene(scene, index, worlds.rows(rows))
        solver = self.solver = self.scene.rigid_solver
        self._rows = wp.array(rows, dtype=int, device=device)
        self.rows = wp.to_torch(self._rows)
        self.contacts = ContactHandler(scene, index, solver, self._rows, b)
        self.fixtures = link_ids(model, solver, np.flatnonzero(model.body_mocapid >= 0))
        self.parking = Parking(model, rows, b)
        dofs = solver.dyn_state.dofs
        self.state = live_view(solver.rigid_info.qpos), live_view(dofs.vel)
        self.new_state = [wp.zeros(each.shape, float, device) for each in self.state]
        self._outputs = [live_view(dofs.ctrl_force), live_view(solver.dyn_info.dofs.damping)]
        self._launch = partial(wp.launch, dim=len(rows), device=device)

    def compile_kernels(self) -> None:
        """A step after a setter and a step after a step each compile on first use."""
        self.solver.set_qpos(self.solver.get_qpos())
        for _ in range(2):
            self.scene.sim.step()
            self.solver.clear_errno()

    def write_forces(self, forces: JointForces, skipped: wp.array) -> None:
        inputs = [self._rows, skipped, forces.force, forces.damping, self.state[1]]
        self._launch(kernels.write_forces, inputs=[*inputs, *self._outputs])


class GenesisEngine(Engine):
    def __init__(self, blueprint: Blueprint, worlds: Worlds, buffers: Buffers[wp.array]) -> None:
        scene, device = blueprint.scene, buffers.qpos.device
        self._tensors, self._splits = buffers.map(wp.to_torch), scene.splits
        renumbered = scene.renumbered(worlds)
        with building(device):
            variants = self._variants = [
                _Variant(scene, index, renumbered, buffers) for index in np.unique(worlds.variant)
            ]
        forces = JointForces(scene.source, blueprint.forces, worlds, buffers)
        substep = self._substep = wp.zeros(1, int, device)

        def act() -> None:
            forces.update()
            for variant in variants:
                variant.write_forces(forces, buffers.skipped)

        def sense() -> None:
            for variant in variants:
                variant.contacts.sense(substep)
                variant.parking.store_state(*variant.state)

        self._act, self._sense = captured(act, str(device)), captured(sense, str(device))
        for variant in variants:
            variant.compile_kernels()

    def set_parameters(self, mask: wp.array) -> None:
        """Contacts read `geom_friction` and `contact_time_constant` where they are."""
        t = self._tensors
        for variant, worlds in self._selected(wp.to_torch(mask)):
            solver, rows = variant.solver, variant.rows[worlds]
            solver.set_dofs_frictionloss(t.joint_friction[rows], envs_idx=worlds)
            for link, pose in zip(variant.fixtures, t.fixture_pose[rows].unbind(1), strict=True):
                solver.set_base_links_pos(pose[:, :3], link, worlds)
                solver.set_base_links_quat(torch.nn.functional.normalize(pose[:, 3:]), link, worlds)

    def clear_history(self, mask: wp.array) -> None:
        for variant, worlds in self._selected(wp.to_torch(mask)):
            variant.solver.collider.reset(worlds)
            variant.solver.constraint_solver.reset(worlds)

    def set_state(self, mask: wp.array) -> None:
        # All worlds, whatever the mask. After any write, Genesis places every world's links by a
        # kernel that rounds differently, so one world's reset would otherwise show in the others.
        for variant in self._variants:
            variant.parking.load_state(*variant.new_state)
            qpos, qvel = map(wp.to_torch, variant.new_state)
            variant.solver.set_qpos(qpos)
            variant.solver.set_dofs_velocity(qvel)

    def step(self, substeps: range) -> None:
        for substep in substeps:
            self._substep.fill_(substep)
            for _ in range(self._splits):
                self._act()
                for variant in self._variants:
                    variant.scene.sim.step()
                self._sense()

    def report(self) -> None:
        """`step` has done it."""

    def step_bare(self, substeps: int) -> None:
        for variant in self._variants:
            for _ in range(substeps * self._splits):
                variant.scene.sim.step()

    def close(self) -> None:
        for variant in self._variants:
            variant.scene.destroy()

    def _selected(self, mask: torch.Tensor) -> list[tuple[_Variant, torch.Tensor]]:
        if not mask.any():
            return []
        chosen = [(each, mask[each.rows].nonzero()[:, 0]) for each in self._variants]
        return [(variant, worlds) for variant, worlds in chosen if len(worlds)]
