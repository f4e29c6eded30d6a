"""Sums one `ContactSensor` into the scene's wrench and touch probes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import warp as wp
from isaaclab.sensors import ContactSensorCfg

from .assets import Asset
from .protocol import SensorPlan, in_each_world, leaf

wp.set_module_options({"enable_backward": False})

_MOST_CONTACTS = 256
"""Of one link, in PhysX."""


def sensor_config(plan: SensorPlan) -> ContactSensorCfg:
    partners = list(map(in_each_world, plan["columns"]))
    if _by_shape(plan):
        shapes = list(map(in_each_world, plan["rows"]))
        chosen: dict[str, Any] = {
            "sensor_shape_prim_expr": shapes,
            "filter_shape_prim_expr": partners,
        }
    else:
        chosen = {
            "filter_prim_paths_expr": partners,
            "max_contact_data_count_per_prim": _MOST_CONTACTS,
        }
    return ContactSensorCfg(
        prim_path=in_each_world(plan["link"]),
        track_contact_points=plan["wrench_probe"] >= 0,
        track_friction_forces=True,
        **chosen,
    )


class Sensor:
    def __init__(
        self, plan: SensorPlan, sensor: Any, assets: Sequence[Asset], arrays: dict[str, wp.array]
    ) -> None:
        self._sensor, self._arrays, self._probe = sensor, arrays, plan["wrench_probe"]
        self._asset = next(each.asset for each in assets if plan["link"] in each.plan["links"])
        self._link = self._asset.body_names.index(leaf(plan["link"]))
        rows, columns = list(map(leaf, plan["rows"])), list(map(leaf, plan["columns"]))
        summed = np.array(plan["touch_probes"], bool).reshape(-1, len(rows), len(columns))
        if _by_shape(plan):  # which come in the model's order
            summed = summed[:, list(map(rows.index, sensor.sensor_names))]
            summed = summed[:, :, list(map(columns.index, sensor.filter_object_names))]
        if sensor.data.normal_force_matrix_w.shape[1:] != (len(rows), len(columns)):
            raise ValueError(f"the contact sensor of {plan['link']} has lost some partners")
        self._summed = wp.array(summed, dtype=wp.bool, device=arrays["touch"].device)

    def add_to_probes(self) -> None:
        data, touch = self._sensor.data, self._arrays["touch"]
        normal = data.normal_force_matrix_w.warp
        wp.launch(_add_touch, touch.shape, [normal, self._summed, touch], device=touch.device)
        if self._probe >= 0:
            pairs = [normal, data.friction_force_matrix_w.warp, data.contact_pos_w.warp]
            frame = [self._asset.data.body_link_pose_w.warp, self._link]
            out = [self._probe, self._arrays["wrench"]]
            wp.launch(_give_wrench, len(touch), [*pairs, *frame, *out], device=touch.device)


def _by_shape(plan: SensorPlan) -> bool:
    return plan["rows"] != [plan["link"]]


@wp.kernel
def _add_touch(
    normal: wp.array3d[wp.vec3], summed: wp.array3d[wp.bool], touch: wp.array2d[float]
) -> None:
    world, probe = wp.tid()
    for row in range(normal.shape[1]):
        for column in range(normal.shape[2]):
            if summed[probe, row, column]:
                touch[world, probe] += wp.length(normal[world, row, column])


@wp.kernel
def _give_wrench(
    normal: wp.array3d[wp.vec3],
    friction: wp.array3d[wp.vec3],
    point: wp.array3d[wp.vec3],
    poses: wp.array2d[wp.transform],
    link: int,
    probe: int,
    wrench: wp.array3d[float],
) -> None:
    world = wp.tid()
    pose, total, torque = poses[world, link], wp.vec3(), wp.vec3()
    for row in range(normal.shape[1]):
        for column in range(normal.shape[2]):
            force = normal[world, row, column] + friction[world, row, column]
            total += force
            if wp.isfinite(point[world, row, column]):  # NaN for a pair that does not touch
                torque += wp.cross(point[world, row, column] - pose.p, force)
    own_force, own_torque = wp.quat_rotate_inv(pose.q, total), wp.quat_rotate_inv(pose.q, torque)
    for k in range(3):
        wrench[world, probe, k] = own_force[k]
        wrench[world, probe, 3 + k] = own_torque[k]
