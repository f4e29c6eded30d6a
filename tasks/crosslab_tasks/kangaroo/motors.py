"""The gains and limits of the 22 position drives."""

from math import tau
from typing import Literal, NamedTuple

type MotorSet = Literal["formulas", "table"]

_NATURAL_FREQUENCY, _DAMPING_RATIO, _REFLECTED_SHARE = 10 * tau, 2.0, 0.05


class Motor(NamedTuple):
    """In N and m for a leg's length, and in Nm and rad for the others."""

    stiffness: float
    damping: float
    effort: float
    armature: float
    action_scale: float


def _tuned(stiffness: float, effort: float, armature: float = 0.01) -> Motor:
    damping = 2 * _DAMPING_RATIO * stiffness / _NATURAL_FREQUENCY
    return Motor(stiffness, damping, effort, armature, 0.25 * effort / stiffness)


def _geared(ratio: int, rotor_inertia: float, effort: float) -> Motor:
    armature = _REFLECTED_SHARE * rotor_inertia * ratio**2
    return _tuned(armature * _NATURAL_FREQUENCY**2, effort, armature)


_S_PLUS, _S_MINUS = _geared(121, 1.728e-5, effort=50), _geared(101, 1.3e-5, effort=25)

MOTORS: dict[MotorSet, dict[str, Motor]] = {
    "formulas": {
        **dict.fromkeys(["pelvis_1", "pelvis_2", "arm_1", "arm_2"], _S_PLUS),
        **dict.fromkeys(["arm_3", "arm_4"], _S_MINUS),
        "leg_1": _tuned(100, 80),
        "leg_2": _tuned(100, 230),
        "leg_3": _tuned(100, 139),
        "leg_length": _tuned(1600, 1100),
        "leg_4": _tuned(30, 140),
        "leg_5": _tuned(30, 82),
    },
    "table": {
        **dict.fromkeys(["pelvis_1", "pelvis_2"], Motor(578.962, 288.506, 100, 0.014706, 0.043)),
        **dict.fromkeys(["arm_1", "arm_2"], Motor(578.962, 288.506, 43, 0.014706, 0.019)),
        **dict.fromkeys(["arm_3", "arm_4"], Motor(399.425, 199.174, 43, 0.010143, 0.027)),
        "leg_1": Motor(100, 25.133, 80, 0.00254, 0.2),
        "leg_2": Motor(100, 25.133, 230, 0.00254, 0.575),
        "leg_3": Motor(100, 25.133, 139, 0.00254, 0.348),
        "leg_length": Motor(1600, 401.07, 1100, 0.04064, 0.172),
        "leg_4": Motor(30, 13.746, 140, 0.000762, 1.167),
        "leg_5": Motor(30, 13.746, 82, 0.000762, 0.683),
    },
}
"""By kind of joint."""
