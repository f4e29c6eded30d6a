"""Moves state between MuJoCo's arrays and one `Articulation` or `RigidObject`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import warp as wp
from isaaclab.actuators import ImplicitActuatorCfg
from isaaclab.assets import ArticulationCfg, RigidObjectCfg

from .protocol import AssetPlan, in_each_world, leaf

wp.set_module_options({"enable_backward": False})

_JOINT_ARRAYS = (
    "qpos",
    "qvel",
    "target",
    "target_velocity",
    "effort",
    "joint_friction",
    "drive_damping",
)


def asset_config(plan: AssetPlan) -> Any:
    path = in_each_world(plan["path"])
    if not plan["articulated"]:
        return RigidObjectCfg(prim_path=path)
    # None keeps the file's gains.
    drives = ImplicitActuatorCfg(joint_names_expr=[".*"], stiffness=None, damping=None)
    start = {leaf(joint): each["inside"] for joint, each in plan["joints"].items()}
    return ArticulationCfg(
        prim_path=path,
        actuators={"all": drives} if start else {},
        init_state=ArticulationCfg.InitialStateCfg(
            joint_pos=start, joint_vel=dict.fromkeys(start, 0.0)
        ),
    )


class Asset:
    def __init__(self, plan: AssetPlan, asset: Any, arrays: dict[str, wp.array]) -> None:
        self.plan, self.asset, self._arrays = plan, asset, arrays
        worlds, device = len(arrays["mask"]), arrays["mask"].device
        named = {leaf(path): joint for path, joint in plan["joints"].items()}
        joints = [named[name] for name in asset.joint_names] if named else []
        if len(joints) != len(named):
            raise ValueError(f"{plan['path']} has lost some of its joints")
        self._position_map, self._dof_map = (
            [
                wp.array(places, dtype=int, device=device),
                wp.array(zeros, dtype=float, device=device),
            ]
            for places, zeros in (
                ([each["at"] for each in joints], [each["zero"] for each in joints]),
                ([each["dof"] for each in joints], [0] * len(joints)),
            )
        )
        self._per_joint = partial(wp.launch, dim=(worlds, len(joints)), device=device)
        self._per_world = partial(wp.launch, dim=worlds, device=device)
        self._rows = {
            name: wp.zeros((worlds, len(joints)), float, device) for name in _JOINT_ARRAYS
        }
        self._pose = wp.zeros(worlds, wp.transform, device)
        self._velocity = wp.zeros(worlds, wp.spatial_vector, device)
        if plan["links"]:
            # Only the velocity of the root's centre of mass can be read inside a graph.
            root = next(iter(plan["links"].values()))
            self._centre = wp.array(root["centre"], dtype=wp.vec3, device=device)
            self._write_inertias()
        if plan["has_root_wrench"]:
            self._root_wrench = [
                wp.zeros((worlds, asset.num_bodies), wp.vec3, device) for _ in "ft"
            ]

    def write_state(self) -> None:
        asset, a = self.asset, self._arrays
        if free := self.plan["free_joint"]:
            self._per_world(_take_pose, inputs=[a["qpos"], free["at"], self._pose])
            root = [self._centre, self._pose, self._velocity]
            self._per_world(_take_velocity, inputs=[a["qvel"], free["dof"], *root])
            asset.write_root_link_pose_to_sim_mask(root_pose=self._pose, env_mask=a["mask"])
            asset.write_root_com_velocity_to_sim_mask(
                root_velocity=self._velocity, env_mask=a["mask"]
            )
        if self.plan["joints"]:
            asset.write_joint_position_to_sim_mask(position=self._take("qpos"), env_mask=a["mask"])
            asset.write_joint_velocity_to_sim_mask(velocity=self._take("qvel"), env_mask=a["mask"])

    def read_state(self) -> None:
        data, qpos, qvel = self.asset.data, self._arrays["qpos"], self._arrays["qvel"]
        if free := self.plan["free_joint"]:
            root = [self._centre, data.root_link_pose_w.warp, data.root_com_vel_w.warp]
            self._per_world(_give_root, inputs=[*root, free["at"], free["dof"], qpos, qvel])
        if self.plan["joints"]:
            self._per_joint(_give_joints, inputs=[data.joint_pos.warp, *self._position_map, qpos])
            self._per_joint(_give_joints, inputs=[data.joint_vel.warp, *self._dof_map, qvel])

    def write_commands(self) -> None:
        if self.plan["joints"]:
            command = self.asset.actuators.target_command
            command.set_position_mask(value=self._take("target"))
            command.set_velocity_mask(value=self._take("target_velocity"))
            command.set_effort_mask(value=self._take("effort"))
        if (free := self.plan["free_joint"]) and self.plan["has_root_wrench"]:
            root = [self._centre, self._arrays["qpos"], free["at"], free["dof"]]
            inputs = [self._arrays["effort"], *root, *self._root_wrench]
            self._per_world(_take_root_wrench, inputs=inputs)
            self.asset.permanent_wrench_composer.set_forces_and_torques_mask(*self._root_wrench)

    def write_drive_damping(self) -> None:
        if self.plan["joints"]:
            self.asset.write_joint_damping_to_sim_mask(damping=self._take("drive_damping"))

    def write_joint_friction(self, arguments: Sequence[str]) -> None:
        if self.plan["joints"]:
            friction = dict.fromkeys(arguments, self._take("joint_friction"))
            self.asset.write_joint_friction_coefficient_to_sim_mask(**friction)

    def write_fixture_pose(self) -> None:
        if (fixture := self.plan["fixture"]) >= 0:
            poses, mask = self._arrays["fixture_pose"], self._arrays["mask"]
            self._per_world(_take_pose, inputs=[poses[:, fixture], 0, self._pose])
            self.asset.write_root_link_pose_to_sim_mask(root_pose=self._pose, env_mask=mask)

    def _take(self, name: str) -> wp.array:
        places = self._position_map if name == "qpos" else self._dof_map
        self._per_joint(_take_joints, inputs=[self._arrays[name], *places, self._rows[name]])
        return self._rows[name]

    def _write_inertias(self) -> None:
        """Also undoes the importers' floors on small ones."""
        asset, links = self.asset, self.plan["links"]
        ids = [asset.body_names.index(leaf(path)) for path in links]

        def stacked(field: Any) -> torch.Tensor:
            rows = [link[field] for link in links.values()]  # type: ignore[literal-required]
            return torch.tensor(rows, device=asset.device).swapaxes(0, 1).contiguous()

        centres = asset.data.body_com_pose_b.torch[:, ids].clone()
        centres[..., :3] = stacked("centre")
        asset.set_masses_index(masses=stacked("mass"), body_ids=ids)
        asset.set_coms_index(coms=centres, body_ids=ids)
        asset.set_inertias_index(inertias=stacked("tensor"), body_ids=ids)


@wp.kernel
def _take_joints(
    source: wp.array2d[float], places: wp.array[int], zeros: wp.array[float], out: wp.array2d[float]
) -> None:
    world, joint = wp.tid()
    out[world, joint] = source[world, places[joint]] - zeros[joint]


@wp.kernel
def _give_joints(
    source: wp.array2d[float], places: wp.array[int], zeros: wp.array[float], out: wp.array2d[float]
) -> None:
    world, joint = wp.tid()
    out[world, places[joint]] = source[world, joint] + zeros[joint]


@wp.func
def _vector(row: wp.array[float], at: int) -> wp.vec3:
    return wp.vec3(row[at], row[at + 1], row[at + 2])


@wp.kernel
def _take_pose(source: wp.array2d[float], at: int, out: wp.array[wp.transform]) -> None:
    world = wp.tid()
    turn = wp.quat(_vector(source[world], at + 4), source[world, at + 3])
    out[world] = wp.transform(_vector(source[world], at), wp.normalize(turn))


@wp.kernel
def _take_velocity(
    qvel: wp.array2d[float],
    dof: int,
    centre: wp.array[wp.vec3],
    pose: wp.array[wp.transform],
    out: wp.array[wp.spatial_vector],
) -> None:
    world = wp.tid()
    spin = wp.quat_rotate(pose[world].q, _vector(qvel[world], dof + 3))
    swing = wp.cross(spin, wp.quat_rotate(pose[world].q, centre[world]))
    out[world] = wp.spatial_vector(_vector(qvel[world], dof) + swing, spin)


@wp.kernel
def _take_root_wrench(
    effort: wp.array2d[float],
    com_offset: wp.array[wp.vec3],
    qpos: wp.array2d[float],
    qpos_adr: int,
    dof_adr: int,
    force_b: wp.array2d[wp.vec3],
    torque_b: wp.array2d[wp.vec3],
) -> None:
    """Convert a free joint's force to the root link's axes, and its torque to be about the COM."""
    world = wp.tid()
    quat = wp.normalize(wp.quat(_vector(qpos[world], qpos_adr + 4), qpos[world, qpos_adr + 3]))
    force = wp.quat_rotate_inv(quat, _vector(effort[world], dof_adr))
    force_b[world, 0] = force
    torque_b[world, 0] = _vector(effort[world], dof_adr + 3) - wp.cross(com_offset[world], force)


@wp.kernel
def _give_root(
    centre: wp.array[wp.vec3],
    poses: wp.array[wp.transform],
    velocities: wp.array[wp.spatial_vector],
    at: int,
    dof: int,
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
) -> None:
    world = wp.tid()
    pose, velocity = poses[world], velocities[world]
    own_spin = wp.quat_rotate_inv(pose.q, wp.spatial_bottom(velocity))
    swing = wp.quat_rotate(pose.q, wp.cross(own_spin, centre[world]))
    qpos[world, at + 3] = pose[6]
    for k in range(3):
        qpos[world, at + k] = pose[k]
        qpos[world, at + 4 + k] = pose[3 + k]
        qvel[world, dof + k] = velocity[k] - swing[k]
        qvel[world, dof + 3 + k] = own_spin[k]
