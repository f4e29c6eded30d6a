"""Joints, inertias, actuators and equalities, in one scene without contact."""

from collections.abc import Iterator
from math import cos, exp, sin

import mujoco
import numpy as np
import torch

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
from crosslab.sim import rotations
from crosslab.sim.scene import Scene

# Wheels of 0.5 kg m²: the joint, the actuator, its ctrl, and the speed after one second.
_WHEELS = {
    "motor": ("", "motor", 1, 1 / 0.5),
    "gear_and_armature": ("armature='.5'", "motor gear='-3'", 1, -3 / 1.0),
    "ctrlrange": ("", "motor ctrlrange='-1 .5'", 1, 0.5 / 0.5),
    "forcerange": ("", "motor gear='2' forcerange='-1 .25'", 1, 0.5 / 0.5),
    "actuatorfrcrange": ("actuatorfrcrange='-2 .5'", "motor", 9, 0.5 / 0.5),
    "damping": ("damping='1'", "motor", 1, 1 - exp(-2)),
    "frictionloss": ("frictionloss='.25'", "motor", 1, 0.75 / 0.5),
    "spring": ("stiffness='2' springref='1'", "motor", 0, 2 * sin(2)),
    "servo_and_ref": ("ref='.5'", "position kp='.5' gear='2'", 3, 2 * sin(2)),
    "saturated_servo": ("", "position kp='100' kv='50' forcerange='-.5 .5'", 9, 0.5 / 0.5),
    "velocity_servo": ("", "velocity kv='1'", 2, 2 - 2 * exp(-2)),
    "no_speed_cap": ("", "motor gear='100'", 1, 200),
}
_CENTRE = 0.1, -0.2, 0.05


def _wheel(name: str, joint: str = "", children: str = "") -> str:
    inertia = '<inertial pos="0 0 0" mass="1" diaginertia=".5 .5 .5"/>'
    return f'<body><joint name="{name}" {joint}/>{inertia}{children}</body>'


def _link(name: str, pos: str, children: str = "", body: str = "") -> str:
    return f"""<body pos="{pos}" {body}><joint name="{name}" axis="0 1 0"/>
        <inertial pos=".1 0 0" mass="1" diaginertia=".02 .02 .02"/>{children}</body>"""


def scene() -> Scene:
    branches = _link("b", ".2 0 0", _link("c", ".2 0 0"))
    branches += _link("d", "0 0 .2", _link("e", "0 0 .2"))
    bar = 'type="capsule" size=".01" contype="0" conaffinity="0"'
    pairs = "".join(map(_wheel, ["driver", "follower", "left", "right"]))
    bodies = f"""
      {_link("a", "0 0 1", branches)}
      <body name="tumbler"><freejoint name="tumbler"/>
        <inertial pos="{" ".join(map(str, _CENTRE))}" quat=".8 .3 -.4 .2" mass="2"
                  diaginertia=".03 .05 .07"/></body>
      <body quat=".9 .1 .2 .3">
        <joint name="swing" axis="0 1 0" pos="0 0 .3" ref=".2"/>
        <joint name="extend" type="slide" axis="0 0 1" stiffness="200"/>
        <joint name="tilt" axis="1 0 0" pos="0 .1 0"/>
        <inertial pos=".05 0 0" mass="2" diaginertia=".03 .05 .07"/></body>
      {"".join(_wheel(name, row[0]) for name, row in _WHEELS.items())}
      {_wheel("limited", 'ref=".2" range="-1 .5"')}
      {_link("floating", "0 0 0", body='gravcomp="1"')}
      <body>{pairs}</body>
      <body pos="0 0 1"><joint name="crank" axis="0 1 0"/><geom {bar} fromto="0 0 0 0 0 -.3"/>
        <body pos="0 0 -.3"><joint name="coupler" axis="0 1 0"/>
          <geom {bar} fromto="0 0 0 .2 0 0"/>
          <body name="far" pos=".2 0 0"><joint name="far" axis="0 1 0"/>
            <geom {bar} fromto="0 0 0 0 0 .3"/></body></body></body>"""
    drives = [(name, "motor") for name in (*"daecb", "limited", "driver")]
    drives += [("crank", "position kp='200' kv='10'")]
    drives += [(name, row[1]) for name, row in _WHEELS.items()]
    rest = f"""
      <equality><connect body1="far" anchor="0 0 .3" solref=".004"/>
        <joint joint1="follower" joint2="driver" polycoef="0 -2 0 0 0" solref=".004"/></equality>
      <tendon><fixed name="both"><joint joint="left" coef="1"/><joint joint="right" coef="-.5"/>
      </fixed></tendon>
      <actuator>{"".join(f'<{kind} name="{name}" joint="{name}"/>' for name, kind in drives)}
        <position name="both" tendon="both" kp="1.6"/></actuator>"""
    return Scene((spec(bodies, rest),))


def _against_plain_mujoco(
    rig: Rig, angles: dict[str, float], torques: dict[str, float]
) -> Iterator[Measurement]:
    sim = rig.simulate(scene, 2)
    data = mujoco.MjData(sim.model)
    data.qpos = state(sim.model, **{name: (angle, 0) for name, angle in angles.items()})[0]
    data.ctrl = controls(sim.model, **torques)
    sim.set_state(data.qpos)
    advance(sim, 0.2, data.ctrl)
    mujoco.mj_step(sim.model, data, round(0.2 / sim.model.opt.timestep))
    wanted = np.array([[data.joint(name).qpos[0], data.joint(name).qvel[0]] for name in angles])
    yield near("position", positions(sim, *angles), wanted[:, 0], 2e-3, "rad")
    yield near("speed", speeds(sim, *angles), wanted[:, 1], 2e-2, "rad/s")


def joint_order(rig: Rig) -> Iterator[Measurement]:
    """A branching robot with an angle and a torque of its own at each joint."""
    angles = dict(zip("abcde", [0.1, 0.2, 0.3, 0.4, 0.5], strict=True))
    torques = dict(zip("daecb", [0.5, -0.4, 0.3, -0.2, 0.1], strict=True))
    return _against_plain_mujoco(rig, angles, torques)


def several_joints_on_a_body(rig: Rig) -> Iterator[Measurement]:
    return _against_plain_mujoco(rig, {"swing": 0.7, "extend": 0.05, "tilt": -0.4}, {})


def tumbling(rig: Rig) -> Iterator[Measurement]:
    """A thrown body whose centre of mass is offset, and whose principal axes are tilted."""
    sim, quat = rig.simulate(scene, 2), np.array([0.9, 0.1, -0.3, 0.5])
    throw = [1, 2, 3, *quat / np.linalg.norm(quat)], [0.3, -0.1, 0.2, 1, -2, 1.5]
    data = mujoco.MjData(sim.model)
    data.qpos, data.qvel = state(sim.model, tumbler=throw)
    sim.set_state(data.qpos, data.qvel)

    def centre_of_mass() -> tuple[torch.Tensor, torch.Tensor]:
        frame = sim.kinematics.body("tumbler")
        arm = rotations.rotate(frame.quat, frame.pos.new_tensor(_CENTRE))
        return frame.pos + arm, frame.linvel + torch.linalg.cross(frame.angvel, arm)

    (start, velocity), momentum = centre_of_mass(), sim.kinematics.angular_momentum("tumbler")
    advance(sim, 0.5)
    landing = numbers(start + 0.5 * velocity) - [0, 0, G * 0.5**2 / 2]
    yield near("centre of mass", centre_of_mass()[0], landing, 4e-3, "m")
    after = sim.kinematics.angular_momentum("tumbler")
    yield near("angular momentum", after, momentum, 1e-3, "kg m²/s")
    mujoco.mj_step(sim.model, data, round(0.5 / sim.model.opt.timestep))
    wanted = data.joint("tumbler").qpos[3:]
    yield near("quaternion", sim.kinematics.body("tumbler").quat, wanted, 3e-3, "")


def wheel_speed(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(scene, 2)
    advance(sim, 1, controls(sim.model, **{name: row[2] for name, row in _WHEELS.items()}))
    for name, (*_, speed) in _WHEELS.items():
        yield near(name.replace("_", " "), speeds(sim, name), speed, 0.005 * abs(speed), "rad/s")


def constraints(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(scene, 2)
    advance(sim, 1, controls(sim.model, limited=2, driver=1, crank=0.5, both=1))
    yield near("joint limit", positions(sim, "limited"), 0.5, 0.005, "rad")
    yield near("gravcomp", positions(sim, "floating"), 0, 1e-3, "rad")
    # Through a ratio of 2, the follower weighs on the driver four times.
    yield near("coupled joints", speeds(sim, "driver", "follower"), [0.4, -0.8], 0.005, "rad/s")
    # The tendon's length swings at sqrt(kp × Σ coef² / inertia) = 2 rad/s.
    turns = np.array([0.8, -0.4]) * (1 - cos(2))
    yield near("tendon servo", positions(sim, "left", "right"), turns, 0.005, "rad")
    # In a parallelogram the far crank copies the driven one, and the coupler stays level.
    loop = positions(sim, "crank", "coupler", "far")
    yield near("closed loop", loop, [0.5, -0.5, 0.5], 0.005, "rad")


def joint_friction_by_world(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(scene, 2)
    friction = np.zeros((2, sim.model.nv))
    friction[1, sim.model.joint("motor").dofadr] = 0.25
    sim.set_parameters(joint_friction=friction)
    sim.set_state(*state(sim.model, motor=(0, 1)))
    advance(sim, 0.4)
    yield near("speed with it", speeds(sim, "motor")[:, 0], [1, 0.8], 0.005, "rad/s")
    sim.set_parameters(joint_friction=0 * friction)
    advance(sim, 0.2)
    yield near("speed once it is off", speeds(sim, "motor")[:, 0], [1, 0.8], 0.005, "rad/s")


CHECKS = (
    joint_order,
    several_joints_on_a_body,
    tumbling,
    wheel_speed,
    constraints,
    joint_friction_by_world,
)
