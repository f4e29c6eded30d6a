"""What becomes of the observations and actions when left and right swap."""

from crosslab.env.task import Mirror
from crosslab_tasks.kangaroo.joints import ACTUATED, JOINTS, MIRROR_SIGNS


def _of_joints(numbers: tuple[int, ...]) -> Mirror:
    names = [JOINTS[at] for at in numbers]
    twins = [
        name.replace("left", "right") if "left" in name else name.replace("right", "left")
        for name in names
    ]
    return Mirror(tuple(map(names.index, twins)), tuple(MIRROR_SIGNS[at] for at in numbers))


def _in_place(*signs: int) -> Mirror:
    return Mirror(tuple(range(len(signs))), signs)


_ALL_JOINTS, _FEET = _of_joints(tuple(range(len(JOINTS)))), Mirror((1, 0), (1, 1))
_IMU_VECTOR = _in_place(-1, 1, 1)  # the IMU's x axis points to the right

MIRRORS = {
    "base_ang_vel": _in_place(1, -1, -1),
    "joint_pos": _ALL_JOINTS,
    "joint_vel": _ALL_JOINTS,
    "actions": _of_joints(ACTUATED),
    "command": _in_place(1, -1, -1),
    "imu_projected_gravity": _IMU_VECTOR,
    "base_lin_acc": _IMU_VECTOR,
    "base_lin_vel": _IMU_VECTOR,
    "projected_gravity": _in_place(1, -1, 1),
    "foot_height": _FEET,
    "foot_air_time": _FEET,
    "foot_contact": _FEET,
    "foot_contact_forces": Mirror((3, 4, 5, 0, 1, 2), (1, -1, 1, 1, -1, 1)),
}
