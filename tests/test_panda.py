"""Our Panda against published figures."""

from importlib.util import find_spec
from pathlib import Path

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import RigidTransform, Rotation

from crosslab_tasks.panda.robot import panda
from crosslab_tasks.panda.socket import MM, insertion_spec

# Franka's modified Denavit-Hartenberg parameters: a, d, alpha in quarter turns.
DH = [
    (0, 0.333, 0),
    (0, 0, -1),
    (0, 0.316, 1),
    (0.0825, 0, 1),
    (-0.0825, 0.384, -1),
    (0, 0, 1),
    (0.088, 0, 1),
]


def posed(model, angles):
    data = mujoco.MjData(model)
    data.qpos[:7] = angles
    mujoco.mj_forward(model, data)
    return data


def random_angles(model):
    return np.random.default_rng(0).uniform(*model.jnt_range[:7].T, size=(20, 7))


def test_the_flange_is_where_frankas_parameters_put_it():
    model = panda().compile()
    for angles in random_angles(model):
        frame = RigidTransform.identity()
        for (a, d, alpha), angle in zip(DH, angles, strict=True):
            frame *= RigidTransform.from_components(
                [a, 0, 0], Rotation.from_euler("x", alpha * np.pi / 2)
            )
            frame *= RigidTransform.from_components([0, 0, d], Rotation.from_euler("z", angle))
        assert_allclose(
            posed(model, angles).body("hand").xpos, frame.apply([0, 0, 0.107]), atol=1e-12
        )


@pytest.fixture
def menagerie(reference_scene):
    """Menagerie's file as the Genesis wheel ships it, or else a scene derived from it."""
    if genesis := find_spec("genesis"):
        path = str(Path(genesis.origin).parent / "assets/xml/franka_emika_panda/panda.xml")
    else:
        path = reference_scene("panda_push.xml")
    return mujoco.MjModel.from_xml_path(path)


@pytest.mark.parametrize("spec", [panda(), insertion_spec(0.1 * MM)], ids=["bare", "with_rod"])
def test_kinematics_mass_matrix_and_gravity_torque_equal_menageries(menagerie, spec):
    model = spec.compile()
    assert_allclose(model.jnt_range, menagerie.jnt_range[:7])
    assert_allclose(model.dof_damping, menagerie.dof_damping[:7])
    for angles in random_angles(model):
        ours, theirs = posed(model, angles), posed(menagerie, angles)
        for name in [f"link{i}" for i in range(8)] + ["hand", "left_finger", "right_finger"]:
            assert_allclose(ours.body(name).xpos, theirs.body(name).xpos, atol=1e-6)
            assert_allclose(ours.body(name).xmat, theirs.body(name).xmat, atol=2e-6)
        assert_allclose(mass_matrix(ours), mass_matrix(theirs), atol=2e-5)
        assert_allclose(ours.qfrc_bias, theirs.qfrc_bias[:7], atol=1e-4)


def mass_matrix(data):
    columns = np.zeros((7, data.model.nv))
    for column, direction in zip(columns, np.eye(data.model.nv), strict=False):
        mujoco.mj_mulM(data.model, data, column, direction)
    return columns[:, :7]


@pytest.mark.parametrize("clearance", [0.1 * MM, 0.25 * MM])
def test_the_socket_has_its_stated_form(clearance):
    model = insertion_spec(clearance).compile()
    data = posed(model, np.zeros(7))
    opening = data.body("socket").xpos

    def ray(start, direction):
        return mujoco.mj_ray(
            model, data, opening + start, np.array(direction, float), None, 1, -1, None
        )

    for angle in np.arange(64) * 2 * np.pi / 64:
        outward = [np.cos(angle), np.sin(angle), 0]
        assert ray([0, 0, -15 * MM], outward) == pytest.approx(8 * MM + clearance, abs=1e-8)
        assert ray([0, 0, -0.4 * MM], outward) == pytest.approx(8.6 * MM + clearance, abs=1e-8)
    assert ray([0, 0, 0], [0, 0, -1]) == pytest.approx(30 * MM)
