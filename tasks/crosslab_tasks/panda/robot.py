"""The Franka Emika Panda, built from a table.

The figures are those of MuJoCo Menagerie's `franka_emika_panda` (Apache-2.0).
"""

from math import cos, pi, sin
from typing import NamedTuple

import mujoco

from crosslab.sim.controllers import JointPD
from crosslab.sim.physics import Physics

type Vector = tuple[float, ...]


class Link(NamedTuple):
    position: Vector
    """In the parent's frame, from which the link is turned about x by `twist`."""
    twist: float
    mass: float
    centre: Vector
    inertia: Vector
    """xx, yy, zz, xy, xz, yz, about the centre of mass."""


class Motor(NamedTuple):
    low: float
    high: float
    max_torque: float


# fmt: off
LINKS = (
    Link((0, 0, 0),           0,       0.629769, (-0.041018, -0.00014, 0.049974),
         (0.00315, 0.00388, 0.004285, 8.2904e-7, 0.00015, 8.2299e-6)),
    Link((0, 0, 0.333),       0,       4.970684, (0.003875, 0.002081, -0.04762),
         (0.70337, 0.70661, 0.009117, -0.000139, 0.006772, 0.019169)),
    Link((0, 0, 0),           -pi / 2, 0.646926, (-0.003141, -0.02872, 0.003495),
         (0.007962, 0.02811, 0.025995, -0.003925, 0.010254, 0.000704)),
    Link((0, -0.316, 0),      pi / 2,  3.228604, (0.027518, 0.039252, -0.066502),
         (0.037242, 0.036155, 0.01083, -0.004761, -0.011396, -0.012805)),
    Link((0.0825, 0, 0),      pi / 2,  3.587895, (-0.05317, 0.104419, 0.027454),
         (0.025853, 0.019552, 0.028323, 0.007796, -0.001332, 0.008641)),
    Link((-0.0825, 0.384, 0), -pi / 2, 1.225946, (-0.011953, 0.041065, -0.038437),
         (0.035549, 0.029474, 0.008627, -0.002117, -0.004037, 0.000229)),
    Link((0, 0, 0),           pi / 2,  1.666555, (0.060149, -0.014117, -0.010517),
         (0.001964, 0.004354, 0.005433, 0.000109, -0.001158, 0.000341)),
    Link((0.088, 0, 0),       pi / 2,  0.735522, (0.010517, -0.004252, 0.061597),
         (0.012516, 0.010027, 0.004815, -0.000428, -0.001196, -0.000741)),
)
# fmt: on
MOTORS = (
    Motor(-2.8973, 2.8973, 87),
    Motor(-1.7628, 1.7628, 87),
    Motor(-2.8973, 2.8973, 87),
    Motor(-3.0718, -0.0698, 87),
    Motor(-2.8973, 2.8973, 12),
    Motor(-0.0175, 3.7525, 12),
    Motor(-2.8973, 2.8973, 12),
)
ARMATURE, JOINT_DAMPING = 0.1, 1.0

ARM_PD = JointPD(stiffness=(600, 600, 600, 600, 250, 150, 50), damping=(50, 50, 50, 50, 20, 15, 5))
PHYSICS = Physics(friction_cone="elliptic")
"""The default of every Panda task. A pyramidal cone loses 29% of its friction on a diagonal."""


def panda() -> mujoco.MjSpec:
    """Return the arm with a motor per joint, its fingers welded shut, and no collision shapes.

    The site `grip` lies between the fingertips.
    """
    spec = mujoco.MjSpec()
    spec.modelname = "panda"
    spec.compiler.degree = False
    spec.option.timestep = 0.001
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    body = spec.worldbody
    for index, link in enumerate(LINKS):
        turn = [cos(link.twist / 2), sin(link.twist / 2), 0, 0]
        body = body.add_body(name=f"link{index}", pos=link.position, quat=turn)
        _set_inertia(body, link.mass, link.centre, link.inertia)
        if index:
            _add_motor(spec, body, f"joint{index}", MOTORS[index - 1])
    hand = body.add_body(name="hand", pos=[0, 0, 0.107], quat=[cos(pi / 8), 0, 0, -sin(pi / 8)])
    _set_inertia(hand, 0.73, (-0.01, 0, 0.03), (0.001, 0.0025, 0.0017, 0, 0, 0))
    hand.add_site(name="grip", pos=[0, 0, 0.1034])
    for name, facing in ("left_finger", [1, 0, 0, 0]), ("right_finger", [0, 0, 0, 1]):
        finger = hand.add_body(name=name, pos=[0, 0, 0.0584], quat=facing)
        _set_inertia(finger, 0.015, (0, 0, 0), (2.375e-6, 2.375e-6, 7.5e-7, 0, 0, 0))
    return spec


def _set_inertia(body: mujoco.MjsBody, mass: float, centre: Vector, inertia: Vector) -> None:
    body.explicitinertial = True
    body.mass, body.ipos, body.fullinertia = mass, centre, inertia


def _add_motor(spec: mujoco.MjSpec, body: mujoco.MjsBody, name: str, motor: Motor) -> None:
    body.add_joint(
        name=name, range=[motor.low, motor.high], armature=ARMATURE, damping=JOINT_DAMPING
    )
    spec.add_actuator(
        name=name,
        target=name,
        trntype=mujoco.mjtTrn.mjTRN_JOINT,
        forcerange=[-motor.max_torque, motor.max_torque],
    )
