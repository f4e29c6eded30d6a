"""High speeds, saturated actuators and loaded constraints, in scenes without contact."""

from collections.abc import Iterator
from math import exp

import numpy as np

from crosslab.conformance.rig import (
    G,
    Measurement,
    Rig,
    advance,
    controls,
    near,
    numbers,
    positions,
    spec,
    speeds,
    state,
)
from crosslab.sim import registry
from crosslab.sim.engine import Unsupported
from crosslab.sim.portable.soft_constraints import JOINT_FRICTION_CREEP
from crosslab.sim.scene import Scene

_ROTOR_INERTIA = 0.01
# Each is saturated at 1 Nm throughout: the joint's attributes, its actuators, and their ctrl.
_SATURATED_SERVOS = {
    "velocity_servo": ("", ["velocity kv='50' forcerange='-1 1'"], 20),
    "velocity_servo_in_joint_limit": ("actuatorfrcrange='-1 1'", ["velocity kv='50'"], 20),
    "position_servo_in_joint_limit": ("actuatorfrcrange='-1 1'", ["position kp='500' kv='50'"], 3),
    "asymmetric_limit": ("", ["position kp='500' kv='50' forcerange='-7 1'"], 3),
    "two_servos": ("actuatorfrcrange='-1 1'", ["position kp='500'", "velocity kv='50'"], 3),
}
_ARM_JOINTS = "arm0", "arm1", "arm2"
_FRICTION_LOAD = 0.05
_SOFT_CREEP_TIME = 1.056e-3
"""In s: `(1 - d0) / d0 * d1 * timeconst / 2`, for MuJoCo's default `solimp` and `solref`."""


def _make_rotor(name: str, joint: str = "") -> str:
    inertia = f"{_ROTOR_INERTIA} " * 3
    return f"""<body><joint name="{name}" {joint}/>
        <inertial pos="0 0 0" mass="1" diaginertia="{inertia}"/></body>"""


def _make_finger(name: str, joint: str = "") -> str:
    return f"""<body><joint name="{name}" type="slide" axis="1 0 0" damping="5" {joint}/>
        <inertial pos="0 0 0" mass=".015" diaginertia="2e-6 2e-6 2e-6"/></body>"""


def _make_arm() -> str:
    links = ""
    for name, axis in reversed(list(zip(_ARM_JOINTS, ["0 0 1", "0 1 0", "0 1 0"], strict=True))):
        links = f"""<body pos=".15 0 0"><joint name="{name}" axis="{axis}" damping="1"/>
            <inertial pos=".075 0 0" mass="1" diaginertia=".001 .003 .003"/>{links}</body>"""
    return links


def create_scene() -> Scene:
    stiff_limit = 'range="-1 .01" solreflimit=".004 1" solimplimit=".999 .9999 .001"'
    bodies = f"""
      <body><freejoint name="ball"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/></body>
      <body><joint name="fast_arm"/><inertial pos="1 0 0" mass="1" diaginertia=".1 .1 .1"/></body>
      {"".join(_make_rotor(name, row[0]) for name, row in _SATURATED_SERVOS.items())}
      {_make_rotor("damped_servo", 'damping="2"')}
      {_make_rotor("held", 'frictionloss=".1"')}
      {_make_rotor("held_servo", 'frictionloss=".1"')}
      {_make_rotor("outside", 'range=".01 3"')}
      {_make_rotor("continuous")}
      <body>{_make_finger("driven")}{_make_finger("blocked", stiff_limit)}</body>
      <body><joint name="proximal"/><inertial pos="0 0 0" mass="1" diaginertia=".1 .1 .1"/>
        {_make_rotor("distal", 'axis="0 0 -1"')}</body>
      {_make_arm()}"""
    actuators = [
        f'<{actuator} name="{name}{index}" joint="{name}"/>'
        for name, (_, joint_actuators, _) in _SATURATED_SERVOS.items()
        for index, actuator in enumerate(joint_actuators)
    ]
    actuators += [f'<velocity joint="{j}" kv="2000" forcerange="-40 40"/>' for j in _ARM_JOINTS]
    actuators += [f'<motor name="{j}" joint="{j}"/>' for j in ("held", "driven", "proximal")]
    rest = f"""
      <equality>
        <joint joint1="blocked" joint2="driven" solref=".004 1" solimp=".99 .999 .001"/>
        <joint joint1="distal" joint2="proximal" polycoef="0 3 0 0 0" solref=".004 1"/></equality>
      <actuator>{"".join(actuators)}
        <position name="damped_servo" joint="damped_servo" kp="100" forcerange="-1 1"/>
        <position name="held_servo" joint="held_servo" kp=".001"/></actuator>"""
    return Scene((spec(bodies, rest),))


def high_speeds(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(create_scene)
    sim.set_state(*state(sim.model, fast_arm=(0, 15), continuous=(9900, 400)))
    advance(sim, 2)
    yield near("after 2 s of free fall", numbers(sim.qvel)[:, 2], -2 * G, 0.01, "m/s")
    yield near("arm of 1 m", speeds(sim, "fast_arm"), 15, 0.01, "rad/s")
    # In float32, each increment is rounded to a thousandth of a radian.
    yield near("wheel past 10,000 rad", positions(sim, "continuous"), 10_700, 4, "rad")


def saturated_servos(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(create_scene)
    targets = {f"{name}0": row[2] for name, row in _SATURATED_SERVOS.items()}
    ctrl = controls(sim.model, damped_servo=3, **targets)
    advance(sim, 0.1, ctrl)
    for name in _SATURATED_SERVOS:
        yield near(name.replace("_", " "), speeds(sim, name), 0.1 / _ROTOR_INERTIA, 0.05, "rad/s")
    advance(sim, 0.4, ctrl)
    time_constant = _ROTOR_INERTIA / 2
    expected = 0.5 * (0.5 - time_constant * (1 - exp(-0.5 / time_constant)))
    yield near("against joint damping", positions(sim, "damped_servo"), expected, 2e-3, "rad")


def braking_chain(rig: Rig) -> Iterator[Measurement]:
    """Stiff velocity servos with a target of zero chatter, but no joint may keep turning."""
    sim = rig.simulate(create_scene)
    sim.set_state(*state(sim.model, **dict.fromkeys(_ARM_JOINTS, (0, 1))))
    advance(sim, 1)
    yield near("angles after 1 s", positions(sim, *_ARM_JOINTS), 0, np.pi, "rad")


def loaded_constraints(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(create_scene)
    ctrl = controls(
        sim.model, held=_FRICTION_LOAD, held_servo=1e3 * _FRICTION_LOAD, driven=20, proximal=0.1
    )
    advance(sim, 0.5, ctrl)
    creeps = JOINT_FRICTION_CREEP in sim.path.approximations
    creep = creeps * 0.5 * _SOFT_CREEP_TIME * _FRICTION_LOAD / _ROTOR_INERTIA
    held = positions(sim, "held", "held_servo")
    yield near("joints held by friction", 1e3 * held, 1e3 * creep, 0.1, "mrad")
    finger_gap = np.diff(positions(sim, "blocked", "driven"))
    yield near("gap of coupled fingers at 20 N", 1e3 * finger_gap, 0, 0.5, "mm")
    # The distal link turns at 1 - 3 times the proximal link's rate.
    inertia = 0.1 + (1 - 3) ** 2 * _ROTOR_INERTIA
    expected = np.array([1, 3]) * 0.1 * 0.5 / inertia
    yield near("coupled in series", speeds(sim, "proximal", "distal"), expected, 0.005, "rad/s")


def start_outside_limit(rig: Rig) -> Iterator[Measurement]:
    """A soft limit returns the joint at up to 19/s × its violation, and a rigid one at rest."""
    sim = rig.simulate(create_scene)
    advance(sim, 0.5)
    expected = 0.187 if registry.adapter(rig.engine).soft_contact else 0
    yield near("speed from 0.01 rad outside", speeds(sim, "outside"), expected, 0.01, "rad/s")
    yield near("it is inside", positions(sim, "outside") > 0.0099, True, 0, "")


def _create_gravcomp_scene() -> Scene:
    inertial = '<inertial pos=".1 .2 0" mass="1" diaginertia=".01 .02 .02"/>'
    bodies = f"""
      <body name="hovering" gravcomp="1" euler=".3 .2 .1"><freejoint/>{inertial}
        <body pos=".2 0 0" gravcomp="1"><joint axis="0 1 0"/>{inertial}</body></body>
      <body name="sinking" gravcomp=".75"><freejoint/>{inertial}</body>"""
    return Scene((spec(bodies),))


def floating_gravcomp(rig: Rig) -> Iterator[Measurement]:
    try:
        sim = rig.simulate(_create_gravcomp_scene)
    except Unsupported:
        if rig.device == "cpu":
            raise
        return  # PhysX's GPU interface takes no force on a link, and says so
    advance(sim, 0.5)
    change = numbers(sim.qpos) - sim.model.qpos0
    yield near("motion with full compensation", change[:, :8], 0, 1e-3, "m")
    yield near("fall with three quarters", change[:, 10], -0.25 * G * 0.5**2 / 2, 2e-3, "m")


CHECKS = (
    high_speeds,
    saturated_servos,
    braking_chain,
    loaded_constraints,
    start_outside_limit,
    floating_gravcomp,
)
