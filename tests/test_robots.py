"""Robots that others wrote, as Gymnasium and Genesis ship them."""

from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
import pytest

from crosslab import Simulation
from crosslab.conformance.rig import advance
from crosslab.sim.scene import Scene, Shapes, TouchProbe
from crosslab.study.model_parity import gentle_controls, start_pose

GYMNASIUM = "gymnasium", "envs/mujoco/assets"
GENESIS = "genesis", "assets"
ROBOTS = {
    "ant": (*GYMNASIUM, "ant.xml"),
    "half_cheetah": (*GYMNASIUM, "half_cheetah.xml"),
    "hopper": (*GYMNASIUM, "hopper.xml"),
    "humanoid": (*GYMNASIUM, "humanoid.xml"),
    "panda": (*GENESIS, "xml/franka_emika_panda/panda.xml"),
    "ur5e": (*GENESIS, "xml/universal_robots_ur5e/ur5e.xml"),
    "go2": (*GENESIS, "urdf/go2/urdf/go2.urdf"),
}
MORE_ROBOTS = {
    "double_pendulum": (*GYMNASIUM, "inverted_double_pendulum.xml"),
    "pusher": (*GYMNASIUM, "pusher_v5.xml"),
    "reacher": (*GYMNASIUM, "reacher.xml"),
    "walker2d": (*GYMNASIUM, "walker2d_v5.xml"),
    "kuka": (*GENESIS, "urdf/kuka_iiwa/model.urdf"),
}


def load(package, folder, file):
    if not find_spec(package):
        pytest.skip(f"{file} ships with {package}, which is not installed")
    return mujoco.MjSpec.from_file(str(Path(find_spec(package).origin).parent / folder / file))


def robot(name):
    spec = load(*(ROBOTS | MORE_ROBOTS)[name])
    if name in ("go2", "kuka"):  # a URDF has no actuators
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        for joint in spec.joints:
            actuator = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.set_to_position(
                kp=60 if name == "go2" else 2000, kv=2 if name == "go2" else 50
            )
    return spec


def contact_free_error(name, engine):
    """The largest joint error, in rad or m, over 0.25 s."""
    spec = robot(name)
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qpos = start = start_pose(model)
    sim, errors = Simulation(spec, engine), []
    sim.set_state(start)
    joints = model.jnt_qposadr[model.jnt_type != int(mujoco.mjtJoint.mjJNT_FREE)]
    for data.ctrl in gentle_controls(model, np.arange(0, 0.25, model.opt.timestep)):
        mujoco.mj_step(model, data)
        sim.step(data.ctrl)
        errors.append(np.abs(sim.qpos[0].numpy() - data.qpos)[joints])
    return np.max(errors), np.abs(data.qpos - start)[joints].max()


@pytest.mark.parametrize(
    "name", [*ROBOTS, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE_ROBOTS)]
)
def test_contact_free_motion_is_plain_mujocos(engine, name):
    error, motion = contact_free_error(name, engine)
    assert error < 0.01 and motion > 0.03


def test_a_quadruped_stands(engine):
    spec = mujoco.MjSpec()
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[5, 5, 1])
    carrier = spec.worldbody.add_body(name="carrier", pos=[0, 0, 0.33])
    carrier.add_freejoint()
    spec.attach(robot("go2"), frame=carrier.add_frame(), prefix="go2/")
    stance = [0, 0.8, -1.5] * 4
    data = mujoco.MjData(model := spec.compile())
    data.qpos[7:] = data.ctrl = stance
    sim = Simulation(spec, engine, period=0.02)
    sim.set_state(data.qpos)
    advance(sim, 1.5, stance)
    mujoco.mj_step(model, data, round(1.5 / model.opt.timestep))
    assert sim.qpos[0, 2] > 0.25 and sim.qpos[0, 3] > 0.99 and sim.qvel[0, :3].norm() < 0.05
    assert sim.qpos[0, 2] == pytest.approx(data.qpos[2], abs=0.01)


def test_a_gripper_holds_a_cube_and_lets_it_go(engine):
    spec = load(*GENESIS, "xml/franka_emika_panda/hand.xml")
    data = mujoco.MjData(spec.compile())
    mujoco.mj_kinematics(spec.compile(), data)
    place = data.body("hand").xpos + data.body("hand").xmat.reshape(3, 3) @ [0, 0, 0.103]
    cube = spec.worldbody.add_body(name="cube", pos=place)
    cube.add_freejoint()
    cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.01, 0.02, 0.01], mass=0.05)
    pad = TouchProbe("pad", Shapes("body", "left_finger"), Shapes("body", "cube"))
    sim = Simulation(Scene((spec,), touch_probes=(pad,)), engine, period=0.02)
    sim.set_state([0.02, 0.02, *place, 1, 0, 0, 0])
    advance(sim, 1, [0])
    # The servo pulls the tendon with 100 N/m over 20 mm, and each finger takes half.
    assert sim.touch("pad")[0] == pytest.approx(1.0, abs=0.05)
    assert sim.qpos[0, 4] == pytest.approx(place[2], abs=0.005)
    advance(sim, 0.5, [255])
    assert abs(sim.qpos[0, 4] - place[2]) > 0.02
