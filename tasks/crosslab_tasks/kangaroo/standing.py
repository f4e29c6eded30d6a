"""A balance controller that stands still. The drives alone are too soft to hold the robot up."""

import torch
from torch import Tensor

from crosslab.sim import rotations
from crosslab.sim.simulation import Simulation
from crosslab_tasks.kangaroo.figures import SIDES
from crosslab_tasks.kangaroo.joints import ACTUATED, JOINTS
from crosslab_tasks.kangaroo.robot import ANKLES, BASE, TORSO

_CENTRE_OF_MASS = (-0.048, 0.0, -0.04)
"""At the default pose, in the base's frame."""
_HALF_WEIGHT = 273.0


def standing_efforts(sim: Simulation) -> Tensor:
    """Return what each drive should exert at the default pose, from the true state."""
    base, torso = sim.kinematics.body(BASE), sim.kinematics.body(TORSO)
    to_base, level = rotations.inverse(base.quat), base.pos.new_tensor([1, 1, 0])
    centre = base.pos + rotations.rotate(base.quat, base.pos.new_tensor(_CENTRE_OF_MASS))
    overhang = centre - sim.kinematics.bodies(ANKLES).pos.mean(1)
    ahead, left, _ = rotations.rotate(to_base, overhang * level).unbind(-1)
    ahead_rate, left_rate, _ = rotations.rotate(to_base, base.linvel * level).unbind(-1)
    pitch, minus_roll, _ = rotations.down(torso.quat).unbind(-1)
    roll_rate, pitch_rate, _ = rotations.rotate(to_base, torso.angvel).unbind(-1)

    lean = 7 * roll_rate - 105 * minus_roll
    efforts = {"pelvis_1": lean}
    for side, y in zip(SIDES, (1, -1), strict=True):
        efforts[f"leg_{side}_2"] = 220 * pitch + 14 * pitch_rate
        efforts[f"leg_{side}_3"] = 180 * left + 75 * left_rate + lean / 2
        efforts[f"leg_{side}_length"] = _HALF_WEIGHT + y * (2800 * left + 850 * left_rate)
        efforts[f"leg_{side}_4"] = 700 * ahead + 145 * ahead_rate
    none = torch.zeros_like(lean)
    return torch.stack([efforts.get(JOINTS[at], none) for at in ACTUATED], -1)
