"""The Kangaroo's joints: their order, kinds and default pose."""

from math import asin, hypot

from crosslab_tasks.kangaroo.figures import KNEE_POSITION, LINKS

JOINTS = tuple(link.name for link in LINKS)
"""Without `_joint`. They follow the base's seven entries in `qpos` and its six in `qvel`."""
KINDS = tuple(name.replace("_left", "").replace("_right", "") for name in JOINTS)
ACTUATED = tuple(at for at, kind in enumerate(KINDS) if kind not in ("leg_femur", "leg_knee"))
MIRROR_SIGNS = tuple(
    -1 if kind in ("pelvis_1", "pelvis_2", "arm_1", "arm_3", "leg_1", "leg_3", "leg_5") else 1
    for kind in KINDS
)
"""How an angle changes sign when left and right swap."""

# fmt: off
_LEFT_POSE = {
    "pelvis_1": 0.0, "pelvis_2": 0.0, "arm_1": 0.24, "arm_2": 1.32, "arm_3": 1.57, "arm_4": 0.8,
    "leg_1": -0.012, "leg_2": 0.054, "leg_3": 0.04, "leg_length": 0.6, "leg_4": -0.053,
    "leg_5": 0.0, "leg_femur": 0.9, "leg_knee": 1.8,
}
# fmt: on


def _on_both_sides(left: dict[str, float]) -> tuple[float, ...]:
    return tuple(
        left[kind] * (sign if "right" in name else 1) + 0.0
        for name, kind, sign in zip(JOINTS, KINDS, MIRROR_SIGNS, strict=True)
    )


DEFAULT_POSE = _on_both_sides(_LEFT_POSE)
"""What actions and observations are relative to. It leaves each leg's loop open by 4.7 mm."""

# The femur, the shin and the leg's length form an isosceles triangle.
_FEMUR_ANGLE = asin(_LEFT_POSE["leg_length"] / (2 * hypot(*KNEE_POSITION)))
START_POSE = _on_both_sides(_LEFT_POSE | {"leg_femur": _FEMUR_ANGLE, "leg_knee": 2 * _FEMUR_ANGLE})
"""The default pose, with the passive joints where they close the loops."""


def on_both_legs(*parts: str) -> list[list[int]]:
    """Return, for each leg, the numbers of these joints."""
    return [[JOINTS.index(f"leg_{side}_{part}") for part in parts] for side in ("left", "right")]
