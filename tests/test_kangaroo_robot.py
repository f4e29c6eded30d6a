"""Our Kangaroo and its terms against PAL Robotics' own, and against the published figures."""

import json
import re

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import crosslab
from crosslab_tasks.kangaroo import figures
from crosslab_tasks.kangaroo.joints import DEFAULT_POSE, START_POSE
from crosslab_tasks.kangaroo.motors import MOTORS
from crosslab_tasks.kangaroo.robot import kangaroo


def ours(motors="formulas", full_feet=True):
    return kangaroo(MOTORS[motors], full_feet=full_feet).compile()


def posed(model, qpos):
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_forward(model, data)
    return data


def mass_matrix(model, data):
    matrix = np.zeros((model.nv, model.nv))
    for column, unit in zip(matrix, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit)
    return matrix - np.diag(model.dof_armature)


def capsules(model, data):
    """Each as its radius, centre and the outer product of its half axis, which has no sign."""
    solid = (model.geom_contype > 0) & (model.geom_bodyid > 0)
    half = data.geom_xmat.reshape(-1, 3, 3)[:, :, 2] * model.geom_size[:, 1:2]
    forms = np.einsum("gi,gj->gij", half, half).reshape(-1, 9)
    return np.hstack([model.geom_size[:, :1], data.geom_xpos, forms])[solid]


@pytest.fixture(scope="module")
def vendor(reference_file):
    text = reference_file("reference/kangaroo/vendor.xml").read_text()
    return mujoco.MjModel.from_xml_string(re.sub(r"<mesh .*?/>|<geom [^>]*mesh=.*?/>", "", text))


@pytest.fixture(scope="module")
def pal(reference_file):
    return dict(np.load(reference_file("reference/kangaroo/terms.npz")))


def test_kinematics_masses_and_shapes_are_the_vendors(vendor, pal):
    model = ours()
    assert [model.joint(j).name for j in range(1, 27)] == pal["joint_names"].tolist()
    assert [model.actuator(a).name for a in range(22)] == pal["action_names"].tolist()
    assert_allclose(model.jnt_range, vendor.jnt_range)
    assert_allclose(model.eq_data[:, :6], vendor.eq_data[:, :6], atol=1e-9)
    assert_allclose(model.body_subtreemass[0], vendor.body_subtreemass[0], rtol=1e-9)
    for qpos in pal["qpos"]:
        data, theirs = posed(model, qpos), posed(vendor, qpos)
        for name in (model.body(body).name for body in range(model.nbody)):
            assert_allclose(model.body(name).mass, vendor.body(name).mass, rtol=1e-9)
            assert_allclose(data.body(name).xpos, theirs.body(name).xpos, atol=1e-9)
            assert_allclose(data.body(name).xmat, theirs.body(name).xmat, atol=1e-9)
        assert_allclose(mass_matrix(model, data), mass_matrix(vendor, theirs), atol=1e-9)
        mismatch = np.abs(capsules(model, data)[:, None] - capsules(vendor, theirs)).max(-1)
        assert max(mismatch.min(0).max(), mismatch.min(1).max()) < 2e-6
        on_itself = (model.geom_bodyid[data.contact.geom] > 0).all(1)
        assert on_itself.sum() == theirs.ncon


def test_drives_and_default_pose_are_the_vendors(reference_scene):
    theirs, model = mujoco.MjModel.from_xml_path(reference_scene("kangaroo.xml")), ours()
    for field in "actuator_gainprm", "actuator_biasprm", "actuator_forcerange", "dof_armature":
        assert_allclose(getattr(model, field), getattr(theirs, field), rtol=1e-5)
    assert_allclose(DEFAULT_POSE, theirs.key("home").qpos[7:])


def test_hulls_are_the_vendors(reference_file):
    hulls = json.loads(reference_file("reference/kangaroo/hulls.json").read_text())
    assert_allclose(figures.HIP_HULL, hulls["hip"])
    assert_allclose(figures.ANKLE_HULL, hulls["ankle"])


def test_observations_and_terms_are_the_vendors(pal):
    # PAL's linear tracking divides the squared error by 0.25.
    overrides = {"randomization.enabled": False, "rewards.linear_sigma": 0.125**0.5}
    env = crosslab.make("kangaroo", num_envs=64, workers=1, overrides=overrides)
    critic, task = env.set_state(pal["qpos"], pal["qvel"])["critic"], env.task
    for action in pal["previous_action"], pal["action"]:
        task.command(torch.from_numpy(action))
    task.velocity_command.value[:] = torch.from_numpy(pal["command"])
    task.measure()
    feet = env.sim.kinematics.sites(("left_foot", "right_foot"))
    found = {f"obs_{name}": critic[:, at] for name, at in env.obs_layout["critic"].items()}
    found |= {f"term_{name}": term / 0.02 for name, term in task.rewards().items()}
    found |= {"foot_pos": feet.pos, "foot_vel": feet.linvel}
    found["term_dof_pos_limits"] = found["term_joint_limits"]
    compared = {name for name in pal if name.startswith(("obs_", "term_", "foot_"))}
    compared -= {"term_pose", "term_track_angular_velocity"}  # PAL's are other formulas
    assert len(compared) == 16
    for name in compared:
        assert_allclose(found[name], pal[name], rtol=1e-4, atol=1e-4, err_msg=name)


def test_the_robot_weighs_547_newtons_with_either_feet():
    for full_feet in True, False:
        model = ours(full_feet=full_feet)
        assert 9.81 * model.body_subtreemass[0] == pytest.approx(547, abs=0.5)
        assert (model.nq, model.nu, model.neq) == (33, 22, 2)


@pytest.mark.parametrize(("pose", "gap"), [(DEFAULT_POSE, 4.7e-3), (START_POSE, 0)])
def test_the_start_pose_closes_the_loops_that_the_default_pose_leaves_open(pose, gap):
    data = posed(ours(), [0, 0, 2, 1, 0, 0, 0, *pose])
    assert_allclose(np.linalg.norm(data.efc_pos[:6].reshape(2, 3), axis=1), gap, atol=5e-5)


def test_both_sets_of_gains():
    formulas, table = MOTORS["formulas"], MOTORS["table"]
    assert_allclose(formulas["arm_1"], [49.94, 3.179, 50, 0.01265, 0.2503], rtol=1e-3)
    assert_allclose(formulas["leg_length"], [1600, 101.86, 1100, 0.01, 0.172], rtol=1e-3)
    assert table["leg_2"] == (100, 25.133, 230, 0.00254, 0.575)
    assert ours("table").actuator("arm_right_4_joint").biasprm[2] == -199.174
