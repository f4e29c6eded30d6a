"""Domain randomization and the force penalty."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import crosslab
from conftest import on_engines
from crosslab import UserError
from crosslab.env.contract import contract_of, recipe_of
from crosslab.env.layouts import LayoutSet
from crosslab.learn.training import resume, train
from crosslab.study.evaluation import evaluate
from test_kangaroo_task import assert_uniform
from test_training import TINY, Killed, assert_same_training, logged

NOTHING = {f"dr.{name}": "1,1" for name in ("link_mass", "object_mass", "friction", "gains")}
NOTHING |= {"dr.enabled": True, "dr.latency_share": 0, "dr.contact_time_constant": "0.02,0.02"}


def make(task, count, engine="mujoco", **changes):
    return crosslab.make(task, engine, count, overrides=changes, workers=1)


def test_draws_fill_their_ranges_and_do_not_compound_over_resets():
    env = make("push", 200, **{"dr.enabled": True})
    model, worlds, box = env.sim.model, env.sim.worlds, env.sim.model.body("box").id
    links = (model.body_treeid >= 0) & (np.arange(model.nbody) != box)
    factors = worlds.body_mass[:, 1:] / model.body_mass[1:]
    assert_uniform(factors[:, links[1:]], 0.9, 1.1)
    assert_uniform(factors[:, box - 1], 0.5, 1.5)
    assert_allclose(
        worlds.body_inertia[:, box], np.outer(factors[:, box - 1], model.body_inertia[box])
    )
    first = env.sim.snapshot()
    for _ in range(1000):
        env.reset()
    state, solid = env.sim.snapshot(), model.geom_contype > 0
    friction = state["geom_friction"][:, solid].numpy() / model.geom_friction[solid, 0]
    assert_uniform(friction[:, 0], 0.5, 1.5)
    assert np.ptp(friction, axis=1).max() < 1e-6
    assert_uniform(state["gain_scale"], 0.8, 1.2)
    assert_uniform(state["contact_time_constant"][:, 0], 0.004, 0.02)
    assert (state["gain_scale"] != first["gain_scale"]).all()


@pytest.mark.parametrize("task", ["reach", "insertion"])
def test_gains_scale_the_controllers_torque(task):
    def first_torque(gains):
        env = make(task, 1, control_period=0.001, **NOTHING | {"dr.gains": gains})
        env.set_state(env.sim.qpos)
        gravity = env.sim.kinematics.gravity_torque()
        env.step(torch.ones(env.num_actions))
        return env.sim.ctrl - gravity

    assert_allclose(first_torque("1.2,1.2"), 1.2 * first_torque("1,1"), atol=2e-3)
    assert first_torque("1,1").abs().max() > 1


def test_half_the_episodes_get_each_action_one_step_late():
    env = make("reach", 400, **NOTHING | {"dr.latency_share": 0.5})
    home, targets = env.task.memory["target"][:, 0].clone(), []
    for action in 1.0, -0.5, 0.0:
        env.step(torch.full((7,), action))
        targets.append((env.task.memory["target"][:, 0] - home) / 0.02)
    late = targets[0] == 0
    assert late.float().mean() == pytest.approx(0.5, abs=0.07)
    assert_allclose(
        torch.stack(targets, 1), np.where(late[:, None], [0, 1, 0.5], [1, 0.5, 0.5]), atol=1e-4
    )


@on_engines("mujoco", "physx")
def test_a_randomized_block_takes_its_own_friction_and_weight_to_push(engine):
    env = make(
        "push", 3, engine, **NOTHING | {"dr.friction": "0.5,1.5", "dr.object_mass": "0.5,1.5"}
    )
    env.reset(layouts=LayoutSet((env.task.nominal_layout() | {"variant": 0},) * 3))
    friction = env.sim.snapshot()["geom_friction"][:, env.sim.model.geom("box").id]
    weight, loads = 9.81 * env.sim.worlds.body_mass[:, env.sim.model.body("box").id], []
    for _ in range(60):
        env.step(env.task.scripted_action())
        loads.append(
            sum(
                env.sim.wrench(f"{side}_finger").mean(1) * torch.tensor([sign, 0, 1, 0, 0, 0])
                for side, sign in (("left", 1), ("right", -1))
            )
        )
    back, _, down = torch.stack(loads[-25:]).mean(0)[:, :3].T.numpy()
    assert_allclose(-back / (weight - down), friction, rtol=0.15)
    assert np.ptp(back) > 0.1


def test_the_penalty_is_ten_times_the_squared_share_of_the_force_limit():
    plain, penalized = (make("insertion", 1, force_penalty=weight) for weight in (0, 10))
    on_the_rim = LayoutSet((plain.task.nominal_layout() | {"variant": 0, "x_mm": 3.0},))
    for env in plain, penalized:
        env.reset(layouts=on_the_rim)
    differences = []
    for _ in range(100):
        rewards = [env.step([0, 0, -0.2, 0, 0, 0])[1] for env in (plain, penalized)]
        differences.append(float(rewards[1] - rewards[0]))
    assert differences[0] == 0 and differences[-1] == pytest.approx(-10 * (20 / 40) ** 2, rel=0.02)


@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        ("kangaroo", {"dr.enabled": True}, "always randomized"),
        ("kangaroo", {"force_penalty": 10}, "no force limit"),
        ("reach", {"force_penalty": 10}, "no force limit"),
        ("push", {"dr.enabled": True, "dr.contact_time_constant": "0.001,1"}, "two timesteps"),
        ("push", {"dr.enabled": True, "physics.contact_time_constant": 0.01}, "would overrule"),
        ("push", {"dr.friction": "0,1"}, "greater than 0"),
    ],
)
def test_a_condition_that_makes_no_sense_is_refused(task, changes, message):
    with pytest.raises(UserError, match=message):
        make(task, 1, **changes)


def test_conditions_shape_training_alone(tmp_path):
    def kill(status):
        if status.steps == 5 * 64:
            raise Killed

    conditions = {"dr.enabled": True, "force_penalty": 10}
    options = {"overrides": TINY | conditions, "workers": 1}
    with pytest.raises(Killed):
        train("insertion", ["mujoco", "physx"], out=tmp_path / "killed", watch=kill, **options)
    run = train("insertion", ["mujoco", "physx"], out=tmp_path / "whole", **options).run
    assert_same_training(resume(tmp_path / "killed", workers=1).run, run)
    assert logged(run, "physx/reward/force_penalty")

    plain = make("insertion", 1, **TINY)
    assert run.record["contract"]["hash"] == contract_of(plain).hash
    assert run.record["recipe"]["hash"] == recipe_of(plain.task).hash
    assert run.evaluated_task().config == plain.config
    cell = evaluate(run, "mujoco", "dev", 2)
    assert cell["dr"]["friction"] == [0.5, 1.5] and cell["force_penalty"] == 10
    with pytest.raises(UserError, match="evaluation cannot change"):
        evaluate(run, "mujoco", "dev", 2, overrides={"dr.enabled": True})


@pytest.mark.parametrize("width", [64, 256])
def test_the_pilots_networks(width):
    from crosslab.learn.networks import make_networks

    env = make("push", 1, **{"ppo.hidden": f"{width},{width}", "ppo.activation": "tanh"})
    layers = list(make_networks(env, seed=0)[0].mlp)
    assert [layer.out_features for layer in layers[::2]] == [width, width, 8]
    assert all(isinstance(layer, torch.nn.Tanh) for layer in layers[1::2])
