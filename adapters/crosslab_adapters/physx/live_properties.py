"""PhysX properties that follow the state: each joint's armature, and each wheel sphere's switch."""

import numpy as np
import warp as wp

from crosslab.sim.buffers import Buffers
from crosslab.sim.graphs import captured, on_device
from crosslab.sim.portable.force_kernel import JointForces
from crosslab.sim.tree import Placement, Tree, make_placement, make_tree, place_bodies
from crosslab_adapters.physx.blueprint import Blueprint
from crosslab_adapters.physx.rolling import get_geom_axes
from crosslab_adapters.physx.world import World

wp.set_module_options({"enable_backward": False})


@wp.struct
class _WheelSpheres:
    """A row per sphere. Axes are in the frame of their body."""

    wheel_body: wp.array[int]
    wheel_axis: wp.array[wp.vec3]
    plane_body: wp.array[int]
    plane_normal: wp.array[wp.vec3]
    max_tilt_sine: wp.array[float]


class LiveProperties:
    """Each write is a Python call, so only changes are written. On a GPU, reading them syncs."""

    def __init__(
        self, blueprint: Blueprint, worlds: list[World], forces: JointForces, b: Buffers[wp.array]
    ) -> None:
        table = blueprint.drives.explicit
        self._worlds = worlds
        self._damping = forces.damping
        self._has_actuator_damping = bool(table.implicit_row_damping.any())
        self._written_damping = np.tile(table.implicit_joint_damping, (len(worlds), 1)).astype("f4")
        self.has_wheel_spheres = bool(len(blueprint.rolling.sphere_pairs))
        if self.has_wheel_spheres:
            self._bind_wheel_spheres(blueprint, b)

    def update(self) -> None:
        """Call it after `JointForces.update`."""
        if self._has_actuator_damping:
            damping = self._damping.numpy()
            for world, dof in np.argwhere(damping != self._written_damping).tolist():
                self._worlds[world].set_implicit_damping(dof, damping[world, dof])
            self._written_damping[:] = damping
        if self.has_wheel_spheres:
            self._find_upright_wheels()
            is_upright = self._is_upright.numpy()
            for world, sphere in np.argwhere(is_upright != self._written_is_upright).tolist():
                self._worlds[world].enable_wheel_sphere(sphere, is_upright[world, sphere])
            self._written_is_upright[:] = is_upright

    def _bind_wheel_spheres(self, blueprint: Blueprint, b: Buffers[wp.array]) -> None:
        model = blueprint.scene.model
        device = b.qpos.device
        wheels, planes = blueprint.rolling.sphere_pairs.T
        sizes = np.stack([variant.geom_size[wheels] for variant in blueprint.scene.models])
        # A sphere stays inside the outline up to twice this tilt, `atan(half width / radius)`.
        max_tilt_sine = (sizes[..., 1] / np.hypot(sizes[..., 0], sizes[..., 1])).min(0)
        values = {
            "wheel_body": model.geom_bodyid[wheels],
            "wheel_axis": get_geom_axes(model, wheels),
            "plane_body": model.geom_bodyid[planes],
            "plane_normal": get_geom_axes(model, planes),
            "max_tilt_sine": max_tilt_sine,
        }
        world_count = len(self._worlds)
        self._written_is_upright = np.ones((world_count, len(wheels)), bool)
        self._is_upright = wp.array(self._written_is_upright, dtype=wp.bool, device=device)
        inputs = [
            make_tree(model, device),
            make_placement(model, world_count, device),
            on_device(_WheelSpheres, values, device),
            b.fixture_pose,
            b.qpos,
            self._is_upright,
        ]
        self._find_upright_wheels = captured(
            lambda: wp.launch(_find_upright_wheels, world_count, inputs, device=device), device
        )


@wp.kernel
def _find_upright_wheels(
    tree: Tree,
    placed: Placement,
    spheres: _WheelSpheres,
    fixture_pose: wp.array3d[float],
    qpos: wp.array2d[float],
    is_upright: wp.array2d[wp.bool],
) -> None:
    world = wp.tid()
    place_bodies(tree, qpos[world], fixture_pose[world], placed, world)
    for k in range(is_upright.shape[1]):
        axis = wp.quat_rotate(placed.body[world, spheres.wheel_body[k]].q, spheres.wheel_axis[k])
        plane_quat = placed.body[world, spheres.plane_body[k]].q
        normal = wp.quat_rotate(plane_quat, spheres.plane_normal[k])
        is_upright[world, k] = wp.abs(wp.dot(axis, normal)) < spheres.max_tilt_sine[k]
