"""Small scenes with known answers."""

import mujoco
import numpy as np

from crosslab import Simulation
from crosslab.sim.scene import Scene

G = 9.81


def scene(body, *, rest="", option="", wrenches=(), touches=()):
    xml = f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="0.001" integrator="implicitfast" {option}/>
      <worldbody>{body}</worldbody>
      {rest}
    </mujoco>"""
    return Scene((mujoco.MjSpec.from_string(xml),), tuple(wrenches), tuple(touches))


def box_on_floor(floor='friction="0.5"', box='friction="0.5"', **options):
    """A 2 kg box, flat enough not to tip."""
    return scene(
        f"""<geom name="floor" type="plane" size="5 5 1" {floor}/>
        <body name="box" pos="0 0 0.02">
          <freejoint/><geom name="box" type="box" size=".1 .1 .02" mass="2" {box}/>
        </body>""",
        wrenches=["box"],
        **options,
    )


def rotor(joint="", rest='<actuator><motor joint="rotor"/></actuator>'):
    """A wheel of 0.5 kg m² on a vertical axle."""
    return scene(
        f"""<body><joint name="rotor" {joint}/>
        <inertial pos="0 0 0" mass="1" diaginertia=".5 .5 .5"/></body>""",
        rest=rest,
    )


def simulate(scene, engine, worlds=1, period=0.01, **options):
    return Simulation(scene, engine, worlds, period=period, **{"workers": 1} | options)


def advance(sim, seconds, ctrl=None):
    for _ in range(round(seconds / sim.period)):
        sim.step(ctrl)


def plain_mujoco(model, seconds, qpos, qvel=0, ctrl=0):
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
    mujoco.mj_step(model, data, round(seconds / model.opt.timestep))
    return data


def unit(*values):
    return np.array(values) / np.linalg.norm(values)
