"""Seeded random cases: the kinematics against MuJoCo, and laws that the statistics must obey."""

import mujoco
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from scipy.stats import binomtest

from crosslab import Simulation
from crosslab.study.analysis.statistics import Contrast, holm, share_interval, wilson

Joint, Object = mujoco.mjtJoint, mujoco.mjtObj
JOINT_SETS = [[], [Joint.mjJNT_BALL], [Joint.mjJNT_SLIDE, Joint.mjJNT_BALL]]
JOINT_SETS += [[Joint.mjJNT_HINGE], [Joint.mjJNT_SLIDE], [Joint.mjJNT_HINGE, Joint.mjJNT_SLIDE]] * 2


def random_tree(random):
    def frame():
        return {"pos": random.uniform(-0.4, 0.4, 3), "quat": random.normal(size=4)}

    spec = mujoco.MjSpec()
    spec.option.gravity = 6 * random.normal(size=3)
    spec.compiler.degree, bodies = False, [spec.worldbody]
    for number in range(random.integers(1, 14)):
        parent = random.integers(len(bodies))
        body = bodies[parent].add_body(name=f"body{number}", **frame())
        size = random.uniform(0.03, 0.1, 3)
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX, size=size, contype=0, conaffinity=0, **frame()
        )
        body.add_site(name=body.name, **frame())
        bodies.append(body)
        if number == 0 or (parent == 0 and random.random() < 0.4):
            body.add_joint(type=Joint.mjJNT_FREE if random.random() < 0.6 else Joint.mjJNT_HINGE)
            continue
        for kind in JOINT_SETS[random.integers(len(JOINT_SETS))]:
            joint = body.add_joint(type=kind, axis=random.normal(size=3), pos=frame()["pos"])
            joint.ref = 0 if kind == Joint.mjJNT_BALL else random.normal()
    return spec


@pytest.mark.parametrize("seed", range(40))
def test_kinematics_are_mujocos_on_a_random_tree(seed):
    random = np.random.default_rng(seed)
    with Simulation(random_tree(random)) as sim:
        model, data, ours = sim.model, mujoco.MjData(sim.model), sim.kinematics
        data.qpos = random.normal(size=model.nq)
        mujoco.mj_normalizeQuat(model, data.qpos)
        mujoco.mj_forward(model, data)
        gravity = data.qfrc_bias.copy()
        data.qvel = random.normal(size=model.nv)
        mujoco.mj_forward(model, data)
        mujoco.mj_subtreeVel(model, data)
        sim.set_state(data.qpos, data.qvel)
        assert_allclose(ours.gravity_torque()[0], gravity, rtol=1e-4, atol=2e-3)
        for name in (model.body(body).name for body in range(1, model.nbody)):
            for kind, code in ("body", Object.mjOBJ_XBODY), ("site", Object.mjOBJ_SITE):
                frame, view, twist = (
                    getattr(ours, kind)(name),
                    getattr(data, kind)(name),
                    np.zeros(6),
                )
                mujoco.mj_objectVelocity(model, data, code, view.id, twist, 0)
                axes = Rotation.from_quat(frame.quat[0], scalar_first=True).as_matrix()
                assert_allclose(
                    np.r_[frame.pos[0], axes.ravel()], np.r_[view.xpos, view.xmat], atol=2e-5
                )
                assert_allclose(torch.cat([frame.angvel[0], frame.linvel[0]]), twist, atol=1e-4)
            jacobian = np.zeros((6, model.nv))
            mujoco.mj_jacSite(model, data, jacobian[:3], jacobian[3:], data.site(name).id)
            assert_allclose(ours.jacobian(name)[0], jacobian, atol=2e-5)
            momentum = data.body(name).subtree_angmom
            assert_allclose(ours.angular_momentum(name)[0], momentum, rtol=1e-3, atol=1e-3)


def random_grids(seed):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 9), random.integers(1, 120)
    return random, *(random.random(shape) < random.beta(0.5, 0.5, (shape[0], 1)) for _ in range(2))


def test_a_shares_interval_obeys_its_laws():
    for seed in range(300):
        random, grid, _ = random_grids(seed)
        low, high = share_interval(grid)
        over_starts = wilson(grid.mean(), grid.shape[1])
        assert 0 <= low <= grid.mean() <= high <= 1 and low < high, seed
        assert low <= over_starts[0] + 1e-12 and high >= over_starts[1] - 1e-12, seed
        assert share_interval(~grid) == pytest.approx((1 - high, 1 - low)), seed
        shuffled = random.permutation(random.permutation(grid), axis=1)
        assert share_interval(shuffled) == pytest.approx((low, high)), seed
        scipys = binomtest(int(grid[0].sum()), grid.shape[1]).proportion_ci(method="wilson")
        assert share_interval(grid[:1]) == pytest.approx(tuple(scipys)), seed


def test_a_contrast_obeys_its_laws():
    for seed in range(300):
        _, first, second = random_grids(seed)
        contrast = Contrast(1.0 * first - second)
        low, high = contrast.interval
        assert -1 <= low <= contrast.mean <= high <= 1 and low < high, seed
        assert Contrast(-contrast.grid).interval == pytest.approx((-high, -low)), seed
        lows, highs = contrast.bounds([0.2, 0.05, 0.001])
        assert (np.diff(lows) <= 0).all() and (np.diff(highs) >= 0).all(), seed


def test_holms_values_reject_what_the_step_down_procedure_rejects():
    random = np.random.default_rng(0)
    for _ in range(300):
        values, alpha = random.random(random.integers(1, 9)) ** 4, random.uniform(0.005, 0.2)
        rejected = set()
        for rank, index in enumerate(np.argsort(values)):
            if values[index] > alpha / (len(values) - rank):
                break
            rejected.add(index)
        assert set(np.flatnonzero(np.array(holm(values)) <= alpha)) == rejected
