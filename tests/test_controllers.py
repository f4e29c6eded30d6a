import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from crosslab import UserError
from crosslab.sim import rotations
from crosslab.sim.controllers import Impedance, JointPD
from crosslab.sim.engine import Worlds
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene
from crosslab_tasks.panda.robot import ARM_PD, panda
from scenes import G, advance, rotor, scene, simulate

PANDA = Scene((panda(),))
HOME = np.array([0, 0.2, 0, -2.1, 0, 2.3, 0.8])
IMPEDANCE = Impedance("grip", 2000, 150, 50, 5)


def commanded_wrench(move, turn):
    """The wrench behind the first torques for a target that far from the resting hand."""
    sim = simulate(PANDA, "mujoco", period=0.001, controller=IMPEDANCE)
    sim.set_state(HOME)
    hand, k = sim.kinematics.site("grip"), sim.kinematics
    jacobian, gravity = k.jacobian("grip")[0], k.gravity_torque()[0]
    quat = rotations.multiply(rotations.from_rotation_vector(torch.tensor([turn])), hand.quat)
    sim.step(torch.cat([hand.pos + torch.tensor(move), quat], -1))
    return np.linalg.lstsq(jacobian.T, sim.ctrl[0] - gravity)[0]


def test_impedance_is_a_spring():
    wrench = commanded_wrench([0.001, -0.002, 0.003], [0.01, 0.02, -0.01])
    assert_allclose(wrench, [2, -4, 6, 0.5, 1, -0.5], atol=0.005)


def test_impedance_caps_the_norms_at_20_newtons_and_2_newton_metres():
    wrench = commanded_wrench([0.3, 0.0, -0.4], [0.0, 0.6, 0.8])
    assert_allclose(wrench, [12, 0, -16, 0, 1.2, 1.6], atol=0.005)


def test_joint_pd_respects_each_motors_limit():
    sim = simulate(PANDA, "mujoco", period=0.001, controller=ARM_PD)
    sim.set_state(HOME)
    sim.step(HOME + 1)
    assert sim.ctrl[0].tolist() == [87, 87, 87, 87, 12, 12, 12]


def test_the_controller_knows_only_the_nominal_mass(engine):
    lift = scene(
        '<body><joint name="z" type="slide"/><geom size=".1" mass="1"/></body>',
        rest='<actuator><motor joint="z"/></actuator>',
    )
    worlds = Worlds.nominal(lift, 2)
    worlds.body_mass[1, 1] = 1.5
    sim = simulate(lift, engine, worlds, controller=JointPD((500,), (50,)))
    advance(sim, 1, [0.1])
    assert_allclose(sim.qpos[:, 0], [0.1, 0.1 - 0.5 * G / 500], atol=1e-4)


def test_the_controller_stays_at_1_khz_with_a_finer_timestep(engine):
    options = {"controller": JointPD((100,), (10,)), "physics": Physics(timestep=0.00025)}
    sim = simulate(rotor(), engine, period=0.001, **options)
    sim.step([1.0])
    assert sim.qvel[0, 0] == pytest.approx(100 / 0.5 * 0.001, rel=1e-5)


def test_the_hands_free_space_path_is_within_0_2_mm_of_plain_mujoco(engine):
    sim = simulate(PANDA, engine, period=0.02, controller=ARM_PD)
    sim.set_state(HOME)
    model, data, resting = PANDA.model, mujoco.MjData(PANDA.model), mujoco.MjData(PANDA.model)
    data.qpos, ours, theirs = HOME, [], []
    for time in np.arange(0, 2, 0.02):
        target = HOME + 0.3 * np.sin(np.linspace(2, 5, 7) * time)
        sim.step(target)
        for _ in range(20):
            resting.qpos = data.qpos
            mujoco.mj_forward(model, resting)
            torque = ARM_PD.stiffness * (target - data.qpos) - ARM_PD.damping * data.qvel
            data.ctrl = torque + resting.qfrc_bias
            mujoco.mj_step(model, data)
        mujoco.mj_kinematics(model, data)
        ours.append(sim.kinematics.site("grip").pos[0].numpy())
        theirs.append(data.site("grip").xpos.copy())
    assert np.ptp(theirs, axis=0).max() > 0.3
    assert np.linalg.norm(np.subtract(ours, theirs), axis=1).max() < 0.2e-3


@pytest.mark.parametrize(
    "actuator", ["<position joint='rotor'/>", "<motor joint='rotor' gear='2'/>"]
)
def test_a_controller_refuses_actuators_that_do_not_take_torque(actuator):
    with pytest.raises(UserError, match="needs ungeared motors"):
        simulate(
            rotor(rest=f"<actuator>{actuator}</actuator>"), "mujoco", controller=JointPD((1,), (1,))
        )


@pytest.mark.parametrize(
    ("base_joint", "is_floating"),
    [
        ("", False),
        ('<joint type="slide" axis="1 0 0"/>', False),
        ('<joint type="slide" axis="1 0 1"/>', True),
        ("<freejoint/>", True),
    ],
)
@pytest.mark.parametrize("compensate_floating_base", [False, True])
def test_joint_pd_compensates_gravity_only_on_a_base_that_cannot_fall(
    base_joint, is_floating, compensate_floating_base
):
    robot = scene(
        f"""<body>{base_joint}<inertial pos="0 0 0" mass="5" diaginertia="1 1 1"/>
        <body><joint name="hip" axis="0 1 0"/><inertial pos=".3 0 0" mass="2" diaginertia="1 1 1"/></body></body>""",
        rest='<actuator><motor joint="hip"/></actuator>',
    )
    physics = Physics(compensate_floating_base=compensate_floating_base)
    sim = simulate(robot, "mujoco", period=0.001, controller=JointPD((10,), (1,)), physics=physics)
    sim.step([0.5])
    gravity_torque = 0 if is_floating and not compensate_floating_base else -2 * G * 0.3
    assert float(sim.ctrl) == pytest.approx(10 * 0.5 + gravity_torque, abs=1e-4)
