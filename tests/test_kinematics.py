"""The shared kinematics against MuJoCo's own, on a tree with every kind of joint."""

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from crosslab import UserError
from crosslab.sim import rotations
from crosslab.sim.engine import Worlds
from crosslab.sim.scene import Scene
from crosslab_tasks.panda.robot import panda
from scenes import G, advance, box_on_floor, scene, simulate, unit

TREE = """
<body name="fixture" mocap="true" pos="1 2 3"><site name="mark" pos=".1 .2 .3"/></body>
<body name="root" pos="0 0 1">
  <freejoint/><geom type="box" size=".1 .2 .3" pos=".1 0 .05" euler=".3 .2 .1" contype="0"/>
  <body name="ball" pos=".3 .1 0" euler=".5 0 .2">
    <joint type="ball" pos="0 .1 .05"/><geom size=".1" pos=".2 0 0" contype="0"/>
    <body name="double" pos="0 .3 .1">
      <joint axis="1 2 3" pos=".1 0 0" ref=".4"/><joint type="slide" axis="0 1 1" ref=".1"/>
      <geom type="capsule" size=".05" fromto="0 0 0 .1 .2 .3" contype="0"/>
      <body name="welded" pos=".1 .1 0" euler="1 0 0">
        <site name="imu" pos=".1 .2 0" euler="0 1 .5"/>
      </body>
    </body>
  </body>
  <body name="branch" pos="-.3 0 0"><joint axis="0 1 0"/><geom size=".1" pos="0 0 -.2" contype="0"/></body>
</body>
<body name="other" pos="2 0 0"><joint axis="1 0 0"/><geom size=".1" pos="0 .3 0" contype="0"/></body>
"""
WORLDS = 5


@pytest.fixture(scope="module")
def posed():
    """A simulation in random states with its own inertias, and MuJoCo's data for each world."""
    rng, tree = np.random.default_rng(0), scene(TREE)
    nominal = Worlds.nominal(tree, WORLDS)
    worlds = Worlds(
        nominal.variant,
        nominal.body_mass * rng.uniform(0.5, 2, nominal.body_mass.shape),
        nominal.body_ipos * rng.uniform(0.5, 2, nominal.body_ipos.shape),
        nominal.body_inertia * rng.uniform(0.5, 2, (*nominal.body_mass.shape, 1)),
    )
    sim = simulate(tree, "mujoco", worlds)
    states = []
    for world in range(WORLDS):
        model = tree.variants[0].compile()
        model.body_mass, model.body_ipos = worlds.body_mass[world], worlds.body_ipos[world]
        model.body_inertia = worlds.body_inertia[world]
        data = mujoco.MjData(model)
        mujoco.mj_setConst(model, data)
        data.qpos, data.qvel = rng.normal(size=model.nq), rng.normal(size=model.nv)
        data.mocap_pos, data.mocap_quat = rng.normal(size=3), unit(*rng.normal(size=4))
        mujoco.mj_forward(model, data)
        states.append(data)
    sim.set_state(np.array([d.qpos for d in states]), np.array([d.qvel for d in states]))
    poses = np.array([np.hstack([d.mocap_pos, d.mocap_quat]) for d in states])
    sim.set_parameters(fixture_pose=poses)
    return sim, states


@pytest.mark.parametrize(
    ("kind", "name"),
    [("body", n) for n in ("fixture", "root", "ball", "double", "welded", "branch", "other")]
    + [("site", "imu"), ("site", "mark")],
)
def test_poses_and_velocities(posed, kind, name):
    sim, states = posed
    frame = getattr(sim.kinematics, kind)(name)
    object_type = mujoco.mjtObj.mjOBJ_XBODY if kind == "body" else mujoco.mjtObj.mjOBJ_SITE
    for world, data in enumerate(states):
        view, twist = getattr(data, kind)(name), np.zeros(6)
        mujoco.mj_objectVelocity(data.model, data, object_type, view.id, twist, 0)
        axes = Rotation.from_quat(frame.quat[world], scalar_first=True).as_matrix()
        assert_allclose(frame.pos[world], view.xpos, atol=1e-5)
        assert_allclose(axes.ravel(), view.xmat, atol=1e-5)
        assert_allclose(torch.cat([frame.angvel[world], frame.linvel[world]]), twist, atol=2e-5)


def test_jacobian(posed):
    sim, states = posed
    for ours, data in zip(sim.kinematics.jacobian("imu"), states, strict=True):
        theirs = np.zeros((6, data.model.nv))
        mujoco.mj_jacSite(data.model, data, theirs[:3], theirs[3:], data.site("imu").id)
        assert_allclose(ours, theirs, atol=1e-5)


def test_gravity_torque_is_the_nominal_models(posed):
    sim, states = posed
    for ours, state in zip(sim.kinematics.gravity_torque(), states, strict=True):
        data = mujoco.MjData(sim.model)
        data.qpos = state.qpos
        mujoco.mj_forward(sim.model, data)
        assert_allclose(ours, data.qfrc_bias, rtol=1e-5, atol=5e-4)


@pytest.mark.parametrize("root", ["root", "ball"])
def test_angular_momentum_uses_each_worlds_inertias(posed, root):
    sim, states = posed
    for ours, data in zip(sim.kinematics.angular_momentum(root), states, strict=True):
        mujoco.mj_subtreeVel(data.model, data)
        assert_allclose(ours, data.body(root).subtree_angmom, rtol=1e-4, atol=1e-4)


def test_accelerometer_feels_a_spin_but_not_a_push_or_a_reset(engine):
    arm = scene("""<body><joint/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
                   <site name="imu" pos=".5 0 0" euler="0 0 1.5707963"/></body>""")
    sim = simulate(arm, engine)
    sim.set_state([0.3], [2.0])
    assert_allclose(sim.kinematics.imu("imu").linacc[0], [0, 0, G], atol=1e-4)
    sim.step()
    spinning = sim.kinematics.imu("imu")
    assert_allclose(spinning.linacc[0], [0, 0.5 * 2**2, G], atol=5e-3)  # y points at the axle
    assert_allclose(spinning.linvel[0], [1, 0, 0], atol=1e-5)
    assert_allclose(spinning.angvel[0], [0, 0, 2], atol=1e-5)

    sim.set_velocity([4.0])
    assert torch.equal(sim.kinematics.imu("imu").linacc, spinning.linacc)
    sim.step()
    assert_allclose(sim.kinematics.imu("imu").linacc[0], [0, 0.5 * 4**2, G], atol=3e-2)


def test_results_are_not_overwritten_by_later_steps():
    sim = simulate(box_on_floor(), "mujoco")
    sim.set_state([0, 0, 1, 1, 0, 0, 0])
    qpos, frame = sim.qpos, sim.kinematics.body("box")
    advance(sim, 0.1)
    assert qpos[0, 2] == frame.pos[0, 2] == 1
    assert sim.kinematics.body("box").pos[0, 2] == pytest.approx(1 - G * 0.1**2 / 2, abs=1e-3)


def test_inverse_kinematics_reaches_the_pose():
    sim = simulate(Scene((panda(),)), "mujoco", 3)
    near = torch.tensor([0, 0.2, 0, -2.1, 0, 2.3, 0.8])
    sim.set_state(near + 0.2 * torch.randn(3, 7, generator=torch.Generator().manual_seed(0)))
    goal = sim.kinematics.site("grip")
    sim.set_state(sim.kinematics.inverse("grip", goal.pos, goal.quat, near, iterations=8))
    reached = sim.kinematics.site("grip")
    assert_allclose(reached.pos, goal.pos, atol=1e-6)
    assert rotations.difference(goal.quat, reached.quat).abs().max() < 1e-5


def test_a_misspelt_site_is_named(posed):
    with pytest.raises(UserError, match="unknown site 'imo'; did you mean 'imu'"):
        posed[0].kinematics.site("imo")


def test_rotations_match_scipy():
    first, second = Rotation.random(50, rng=0), Rotation.random(50, rng=1)
    a, b = (torch.tensor(each.as_quat(scalar_first=True)) for each in (first, second))
    vector = torch.tensor([0.3, -1.0, 2.0], dtype=torch.float64)
    assert_allclose(rotations.rotate(a, vector), first.apply(vector.numpy()), atol=1e-12)
    assert_allclose(rotations.difference(a, b), (first * second.inv()).as_rotvec(), atol=1e-9)
    for turn in torch.tensor(first.as_rotvec()), torch.zeros(3, dtype=torch.float64):
        back = rotations.to_rotation_vector(rotations.from_rotation_vector(turn))
        assert_allclose(back, turn, atol=1e-9)
