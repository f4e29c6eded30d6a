"""Steps PhysX worlds on the CPU, each in a PhysX scene of its own.

That keeps every world at the origin, where float32 is fine, and isolates NaN.
"""

from collections import defaultdict
from itertools import product
from math import hypot

import numpy as np
import warp as wp

from crosslab.sim.buffers import Array, Buffers, on_host
from crosslab.sim.engine import Engine, Worlds
from crosslab.sim.portable.forces import find_floating_gravcomp
from crosslab_adapters.physx.bindings import Pose, physx
from crosslab_adapters.physx.blueprint import Blueprint
from crosslab_adapters.physx.capacity import require_room_for_scenes
from crosslab_adapters.physx.exchange import Exchange, PhysxArrays
from crosslab_adapters.physx.world import World, build_worlds, new_system


class CpuEngine(Engine):
    def __init__(self, blueprint: Blueprint, worlds: Worlds, buffers: Buffers[wp.array]) -> None:
        self._blueprint, self._buffers = blueprint, on_host(buffers)
        self._model = blueprint.scene.model
        require_room_for_scenes(len(worlds))
        self._worlds = build_worlds(blueprint, worlds)
        for world in self._worlds:
            world.enter(new_system(blueprint, physx.PhysxCpuSystem))
        arrays, count = PhysxArrays(), len(worlds) * len(self._worlds[0].roots)
        width = max((root.articulation.dof for root in self._worlds[0].roots), default=0)
        arrays.position, arrays.speed, arrays.force, arrays.target, arrays.root = (
            wp.zeros((count, columns), float, "cpu") for columns in (*[width] * 4, 13)
        )
        arrays.target_velocity = wp.zeros_like(arrays.target)
        arrays.root_wrench = wp.zeros((count, 6), float, "cpu")
        rows = np.arange(count).reshape(len(worlds), -1)
        self._exchange = Exchange(blueprint, self._worlds, rows, arrays, worlds, buffers)
        self._bound = [
            _BoundWorld(blueprint, world, arrays, own)
            for world, own in zip(self._worlds, rows, strict=True)
        ]
        self._targets = arrays.target.numpy().reshape(len(worlds), -1)
        self._held_targets = np.full_like(self._targets, np.nan)
        self._has_drives = bool((blueprint.drives.actuator >= 0).any())
        self._has_friction = self._may_have_new_targets = False
        roots = self._worlds[0].roots
        self._roots_carry_joints = any(root.is_root and root.articulation.dof for root in roots)
        self._has_root_wrench = bool(find_floating_gravcomp(blueprint.scene.source).any())
        has_wheel_spheres = self._exchange.live_properties.has_wheel_spheres
        self._needs_root_poses = self._has_root_wrench or has_wheel_spheres
        self._probes_of_pair: dict[tuple[int, ...], set[int]] = defaultdict(set)
        for probe, sides in enumerate(blueprint.scene.touch_masks):
            for pair in product(*(np.flatnonzero(side).tolist() for side in sides)):
                self._probes_of_pair[pair].add(probe)
                self._probes_of_pair[pair[::-1]].add(probe)
        self._running: Array = np.arange(len(worlds))

    def set_parameters(self, mask: wp.array) -> None:
        b, rows = self._buffers, np.flatnonzero(mask.numpy())
        if not len(rows):
            return
        for row in rows:
            self._worlds[row].set_friction(b.geom_friction[row])
            self._worlds[row].set_joint_friction(b.joint_friction[row])
            for fixture, pose in zip(self._worlds[row].fixtures, b.fixture_pose[row], strict=True):
                fixture.entity.pose = Pose(pose[:3], pose[3:] / np.linalg.norm(pose[3:]))
        # Once on, it stays on: PhysX keeps applying the last force that was written.
        self._has_friction |= bool(
            b.joint_friction[rows][:, self._blueprint.drives.actuator >= 0].any()
        )

    def clear_history(self, mask: wp.array) -> None:
        """A scene remembers its past through a reset. In a new one, a world repeats exactly."""
        for row in np.flatnonzero(mask.numpy()):
            self._worlds[row].enter(new_system(self._blueprint, physx.PhysxCpuSystem))
            self._held_targets[row] = np.nan

    def set_state(self, mask: wp.array) -> None:
        moved, skipped = mask.numpy(), self._buffers.skipped
        running = np.flatnonzero(~skipped)
        # A world may have been moved while it was skipped.
        resumed = ~skipped
        resumed[self._running] = False
        self._running = running
        if len(rows := np.flatnonzero(moved & ~skipped | resumed)):
            self._exchange.write_state()
            for row in rows:
                self._bound[row].write_state()

    def step(self, substeps: range) -> None:
        splits = self._blueprint.scene.splits
        if not len(self._running):
            return
        self._may_have_new_targets = self._has_drives
        # Free bodies are slow to read, and a controller only needs those that carry joints.
        ends_step = substeps.stop >= self._buffers.wrench.shape[1] - 1
        roots = ends_step or self._roots_carry_joints
        if self._has_friction or self._needs_root_poses or self._exchange.forces.follows_state:
            for substep in substeps:
                needed = self._needs_root_poses or (roots and substep == substeps[-1])
                for _ in range(splits):
                    self._advance(range(substep, substep + 1), 1, needed)
        else:
            self._advance(substeps, splits, roots)

    def report(self) -> None:
        touch, timestep = self._buffers.touch, self._model.opt.timestep
        for row in self._running.tolist() if touch.size else ():
            world, forces = self._worlds[row], [0.0] * touch.shape[1]
            for contact in world.system.get_contacts():
                first, second = contact.shapes
                pair = world.geom_of_shape[first], world.geom_of_shape[second]
                if probes := self._probes_of_pair.get(pair):
                    # An impulse is reported along its normal.
                    impulse = sum(hypot(*point.impulse.tolist()) for point in contact.points)
                    for probe in probes:
                        forces[probe] += impulse / timestep
            touch[row] = forces

    def step_bare(self, substeps: int) -> None:
        for world in self._worlds:
            for _ in range(substeps * self._blueprint.scene.splits):
                world.system.step()

    def _advance(self, substeps: range, splits: int, read_roots: bool) -> None:
        rows, loads = self._running, []
        self._exchange.write_forces()
        self._exchange.live_properties.update()
        if self._may_have_new_targets:  # each takes a Python call, so only new ones are written
            self._may_have_new_targets = False
            for row in rows[(self._targets != self._held_targets).any(1)[rows]]:
                self._held_targets[row] = self._targets[row]
                self._bound[row].write_targets()
        has_forces = self._has_friction or self._exchange.forces.is_needed
        for row in rows.tolist():
            bound, step = self._bound[row], self._worlds[row].system.step
            if has_forces:
                for articulation, _, _, force in bound.jointed:
                    articulation.qf = force
            if self._has_root_wrench:
                bound.write_root_wrenches()
            for _ in substeps:
                for _ in range(splits):
                    step()
                for articulation in bound.sensing:
                    loads.append(articulation.link_incoming_joint_forces)
            for articulation, position, speed, _ in bound.jointed:
                position[:], speed[:] = articulation.qpos, articulation.qvel
            if read_roots:
                bound.read_roots()
        if loads:
            on_links = np.concatenate(loads).reshape(len(rows), len(substeps), -1, 6)
            wrench = -on_links.take(self._bound[0].sensor_links, 2)
            self._buffers.wrench[rows, substeps.start : substeps.stop] = wrench
        self._exchange.read_state()


class _BoundWorld:
    """A world's SAPIEN objects, each with its own rows of the arrays."""

    def __init__(
        self, blueprint: Blueprint, world: World, arrays: PhysxArrays, rows: Array
    ) -> None:
        model = blueprint.scene.model
        joint_arrays = [each.numpy() for each in (arrays.position, arrays.speed, arrays.force)]
        trees = list(zip(world.roots, rows, strict=True))
        self.jointed = [
            (root.articulation, *(each[row, : root.articulation.dof] for each in joint_arrays))
            for root, row in trees
            if root.articulation.dof
        ]
        self._floating = [
            (root, root.articulation, *np.split(arrays.root.numpy()[row], [3, 7, 10]))
            for root, row in trees
            if root.is_root
        ]
        self._root_wrenches = [
            (root, *np.split(arrays.root_wrench.numpy()[row], 2))
            for root, row in trees
            if root.is_root
        ]
        self.sensing = list(dict.fromkeys(sensor.articulation for sensor in world.sensors))
        starts = np.cumsum([0, *(len(each.links) for each in self.sensing)])
        self.sensor_links = np.array(
            [starts[self.sensing.index(each.articulation)] + each.index for each in world.sensors]
        )
        """Among the links of all of `sensing`."""
        driven = model.dof_jntid[blueprint.drives.actuator >= 0]
        bodies = model.jnt_bodyid[driven]
        joints = [world.parts[body].joint for body in bodies]
        targets_velocity = blueprint.drives.targets_velocity[blueprint.drives.actuator >= 0]
        self._setters = [
            joint.set_drive_velocity_target if is_velocity else joint.set_drive_target
            for joint, is_velocity in zip(joints, targets_velocity, strict=True)
        ]
        self._targets = arrays.target.numpy()
        self._target_at = rows[blueprint.articulation_of_body[bodies]], world.joint_slots()[driven]

    def write_targets(self) -> None:
        targets = self._targets[self._target_at].tolist()
        for write, target in zip(self._setters, targets, strict=True):
            write(target)

    def write_root_wrenches(self) -> None:
        """PhysX clears them after each step."""
        for root, force, torque in self._root_wrenches:
            root.add_force_torque(force, torque)

    def write_state(self) -> None:
        for _, articulation, position, quat, velocity, spin in self._floating:
            articulation.root_pose = Pose(position, quat)
            articulation.root_angular_velocity, articulation.root_linear_velocity = spin, velocity
        for articulation, position, speed, _ in self.jointed:
            articulation.qpos, articulation.qvel = position, speed

    def read_roots(self) -> None:
        for root, _, position, quat, velocity, spin in self._floating:
            pose = root.entity_pose
            position[:], quat[:] = pose.p, pose.q
            velocity[:], spin[:] = root.linear_velocity, root.angular_velocity
