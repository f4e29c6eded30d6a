"""Steps PhysX worlds on a GPU, where they share one PhysX scene."""

import numpy as np
import warp as wp

from crosslab.errors import UserError
from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.engine import Engine, Worlds
from crosslab.sim.portable.world_grid import compute_world_offsets
from crosslab_adapters.physx.bindings import physx
from crosslab_adapters.physx.blueprint import Blueprint
from crosslab_adapters.physx.exchange import Exchange, PhysxArrays
from crosslab_adapters.physx.initial_pose import find_collision_free_qpos
from crosslab_adapters.physx.world import build_worlds, new_system

_MOST_WORLDS = 1 << 16
"""SAPIEN's collision filter tells worlds apart by 16 bits."""
_GROUNDED_SHAPES_PER_WORLD = 8


class GpuEngine(Engine):
    def __init__(self, blueprint: Blueprint, worlds: Worlds, buffers: Buffers[wp.array]) -> None:
        import torch  # SAPIEN hands its GPU buffers over as tensors

        if len(worlds) > _MOST_WORLDS:
            raise UserError(f"physx holds at most {_MOST_WORLDS:,} worlds on a GPU")
        self._blueprint, self._tensors = blueprint, buffers.map(wp.to_torch)
        scene, device = blueprint.scene, str(buffers.qpos.device)
        offsets = compute_world_offsets(scene.model, len(worlds))
        _start_gpu(len(worlds) * (scene.contact_room + scene.model.ngeom), offsets)
        built = self._worlds = build_worlds(blueprint, worlds)
        system = self._system = new_system(blueprint, lambda: physx.PhysxGpuSystem(device))
        # Overlaps can break the step of `gpu_init`, and only a CPU system takes a pose before it.
        staging_system = new_system(blueprint, physx.PhysxCpuSystem)
        initial_qpos = find_collision_free_qpos(scene.model)
        for world, offset in zip(built, offsets, strict=True):
            world.enter(staging_system)
            world.set_initial_qpos(initial_qpos)
            world.enter(system, offset)
        system.gpu_init()
        system.gpu_fetch_articulation_link_pose()  # fixed roots are written back with the others
        system.gpu_fetch_rigid_dynamic_data()

        arrays = PhysxArrays()
        names = {"position": "qpos", "speed": "qvel", "force": "qf", "target": "target_qpos"}
        names["target_velocity"] = "target_qvel"
        for ours, theirs in names.items():
            tensor = getattr(system, f"cuda_articulation_{theirs}").torch()
            setattr(arrays, ours, wp.from_torch(tensor))
        arrays.root = wp.from_torch(system.cuda_articulation_link_data.torch()[:, 0])
        arrays.root_wrench = wp.zeros((len(arrays.root), 6), float, device)  # never applied
        rows = np.array([[root.articulation.gpu_index for root in each.roots] for each in built])
        self._exchange = Exchange(blueprint, built, rows, arrays, worlds, buffers)
        self._floats = any(root.is_root for root in built[0].roots)

        def indices(values: object) -> torch.Tensor:
            return torch.tensor(values, dtype=torch.long, device=device)

        self._fixtures = indices([[part.gpu_index for part in each.fixtures] for each in built])
        self._sensors = (
            indices([[link.articulation.gpu_index for link in each.sensors] for each in built]),
            indices([[link.index for link in each.sensors] for each in built]),
        )
        self._loads = system.cuda_articulation_link_incoming_joint_forces.torch()
        pairs, of_probe = blueprint.touch_pairs
        self._pair_weights = indices(of_probe).float() / scene.model.opt.timestep
        actors = [(each.holder(a), each.holder(b)) for each in built for a, b in pairs]
        self._query = system.gpu_create_contact_pair_impulse_query(actors) if actors else None
        self._was_skipped = torch.zeros_like(self._tensors.skipped)

    def set_parameters(self, mask: wp.array) -> None:
        t, rows = self._tensors, np.flatnonzero(mask.numpy())
        if not len(rows):
            return
        friction = t.geom_friction.cpu().numpy()
        joint_friction = t.joint_friction.cpu().numpy()
        for row in rows:
            self._worlds[row].set_friction(friction[row])
            self._worlds[row].set_joint_friction(joint_friction[row])
        if self._fixtures.numel():
            poses = t.fixture_pose.clone()
            poses[..., 3:] /= poses[..., 3:].norm(dim=-1, keepdim=True)
            self._system.cuda_rigid_dynamic_data.torch()[self._fixtures, :7] = poses
            self._system.gpu_apply_rigid_dynamic_data()

    def clear_history(self, mask: wp.array) -> None:
        """Nothing can be done for one world of a shared scene. It is a listed approximation."""

    def set_state(self, mask: wp.array) -> None:
        system, skipped = self._system, self._tensors.skipped
        if (wp.to_torch(mask) | skipped | self._was_skipped).any():
            self._exchange.write_state()
            system.gpu_apply_articulation_root_pose()
            system.gpu_apply_articulation_root_velocity()
            system.gpu_apply_articulation_qpos()
            system.gpu_apply_articulation_qvel()
            system.gpu_update_articulation_kinematics()
        self._was_skipped.copy_(skipped)

    def step(self, substeps: range) -> None:
        system, wrench = self._system, self._tensors.wrench
        for substep in substeps:
            for _ in range(self._blueprint.scene.splits):
                self._exchange.write_forces()
                self._exchange.live_properties.update()
                system.gpu_apply_articulation_qf()
                system.gpu_apply_articulation_target_position()
                system.gpu_apply_articulation_target_velocity()
                system.step()
                system.gpu_fetch_articulation_qpos()
                system.gpu_fetch_articulation_qvel()
                if self._floats:
                    system.gpu_fetch_articulation_link_pose()
                    system.gpu_fetch_articulation_link_velocity()
                self._exchange.read_state()
            if wrench.numel():
                system.gpu_fetch_articulation_link_incoming_joint_forces()
                wrench[:, substep] = -self._loads[self._sensors]

    def report(self) -> None:
        if self._query:
            self._system.gpu_query_contact_pair_impulses(self._query)
            impulses = self._query.cuda_impulses.torch().norm(dim=-1).view(len(self._worlds), -1)
            self._tensors.touch.copy_(impulses @ self._pair_weights.T)

    def step_bare(self, substeps: int) -> None:
        for _ in range(substeps * self._blueprint.scene.splits):
            self._system.step()


def _start_gpu(contact_count: int, world_offsets: Array) -> None:
    if not physx.is_gpu_enabled():
        physx.enable_gpu()
    patch_capacity = max(1 << 19, 2 * contact_count)
    # A plane's slab overlaps each world at its height. The broad phase reports the pairs once.
    worlds_per_level = np.unique(world_offsets[:, 2], return_counts=True)[1]
    overlap_count = _GROUNDED_SHAPES_PER_WORLD * int(np.square(worlds_per_level).sum())
    physx.set_gpu_memory_config(
        max_rigid_contact_count=4 * patch_capacity,
        max_rigid_patch_count=patch_capacity,
        found_lost_pairs_capacity=min(8 * patch_capacity + overlap_count, 1 << 30),
        collision_stack_size=1 << 28,
    )
