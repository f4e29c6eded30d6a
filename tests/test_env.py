"""The environment's rules, and the tasks on each engine."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import crosslab
from conftest import on_engines
from crosslab import UserError, plugins
from crosslab.env.factory import make_task
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import evaluation_env, play_episodes, scripted_policy

TASKS = plugins.names("task")


def play(task, engine, layouts, policy=scripted_policy, **options):
    with evaluation_env(task, engine, layouts, **{"workers": 1} | options) as env:
        return play_episodes(env, layouts, policy(env))


def insertion_start(**layout):
    task = make_task("insertion")
    return task, LayoutSet((task.nominal_layout() | {"variant": 1} | layout,))


def pressing_down(speed):
    return lambda env: lambda _: torch.tensor([0, 0, -speed, 0, 0, 0])


@on_engines("genesis")
def test_an_env_needs_no_graphics_driver_and_a_learner_can_be_imported_after_it(
    engine, monkeypatch
):
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "none.json")
    code = f"import crosslab; crosslab.make('reach', '{engine}', 1); import torch._dynamo"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_importing_crosslab_loads_nothing_heavy():
    code = "import sys, crosslab.cli.main; print({'torch', 'warp', 'mujoco'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@on_engines("physx")
@pytest.mark.parametrize("name", TASKS)
def test_the_first_observation_is_the_same_on_every_engine(name, engine):
    ours, reference = (crosslab.make(name, each, 3, seed=4) for each in (engine, "mujoco"))
    observations, info = ours.reset()
    assert torch.equal(observations["policy"], reference.reset()[0]["policy"]) and info == {}
    for group, layout in ours.obs_layout.items():
        columns = [c for at in layout.values() for c in range(at.start, at.stop)]
        assert columns == list(range(observations[group].shape[1]))
    assert not torch.equal(ours.reset(seed=5)[0]["policy"], observations["policy"])


def test_insertion_starts_where_its_layout_says():
    task = make_task("insertion")
    layouts = frozen_layouts(task, "dev", 20)
    with evaluation_env(task, "mujoco", layouts, workers=1) as env:
        policy, at = env.reset(layouts=layouts)[0]["policy"], env.obs_layout["policy"]
    offsets = [[row["x_mm"], row["y_mm"], 5] for row in layouts.rows]
    tilts = [[row["tilt_x_deg"], row["tilt_y_deg"]] for row in layouts.rows]
    assert_allclose(policy[:, at["tip_from_socket_mm"]], offsets, atol=1e-3)
    assert_allclose(policy[:, at["tilt_deg"]], tilts, atol=1e-3)


def test_an_action_moves_the_tip_by_at_most_1_mm_and_0_2_degrees():
    task, layouts = insertion_start()
    env = evaluation_env(task, "mujoco", layouts)
    env.reset(layouts=layouts)
    env.step([7.0, -0.5, 1.0, -3.0, 0.5, 0.0])
    for _ in range(60):
        policy = env.step(torch.zeros(6))[0]["policy"][0]
    assert_allclose(
        policy[env.obs_layout["policy"]["tip_from_socket_mm"]], [1, -0.5, 6], atol=0.005
    )
    assert_allclose(policy[env.obs_layout["policy"]["tilt_deg"]], [-0.2, 0.1], atol=0.002)


def test_success_needs_the_depth_held_for_0_2_seconds():
    task, layouts = insertion_start()
    env = evaluation_env(task, "mujoco", layouts)
    env.reset(layouts=layouts)
    depths, done = [], False
    while not done:
        _, _, done, _, info = env.step([0, 0, -0.4, 0, 0, 0])
        depths.append(
            -info["final_obs"]["policy"][0, env.obs_layout["policy"]["tip_from_socket_mm"]][2]
        )
    assert info["success"] and sum(depth >= 20 for depth in depths) == 11


def test_going_down_beside_the_socket_is_no_success():
    task, layouts = insertion_start(x_mm=25.0)
    (row,) = play(task, "mujoco", layouts, pressing_down(0.5))
    assert (row["outcome"], row["steps"], row["peak_force"]) == ("timeout", 200, 0)


def test_an_overload_ends_training_episodes_but_not_evaluation_ones():
    """0.7 mm off, the rod strikes the chamfer and slides in."""
    task, layouts = insertion_start(x_mm=0.7)
    (row,) = play(task, "physx", layouts, pressing_down(0.5))
    assert row["peak_force"] > 40 > row["peak_force_5ms"] > row["peak_force_10ms"] > 5
    assert row["outcome"] == "overload" and not row["success"]
    assert row["success_5ms"] and row["success_10ms"] and row["success_ignoring_overload"]

    env = crosslab.make("insertion", "physx", 1, overrides={"clearances_mm": "0.25"})
    env.reset(layouts=layouts)
    terminated = False
    while not terminated:
        _, _, terminated, truncated, info = env.step([0, 0, -0.5, 0, 0, 0])
    assert info["episode_steps"] < row["steps"] and info["rewards"]["failure"] == -5
    assert not info["success"] and not truncated


def test_a_time_out_truncates_and_restarts_in_the_same_step(engine):
    env = crosslab.make("reach", engine, 2, overrides={"time_limit": 0.1})
    first, joints = env.reset()[0]["policy"], env.obs_layout["policy"]["joint_pos"]
    for step in range(1, 6):
        observations, _, terminated, truncated, info = env.step(torch.ones(2, 7))
        assert truncated.tolist() == [step == 5] * 2 and not terminated.any()
    assert torch.equal(observations["policy"][:, joints], first[:, joints])
    assert (info["final_obs"]["policy"][:, joints] > first[:, joints] + 0.01).all()


def test_success_at_the_time_limit_is_not_also_a_time_out():
    env = crosslab.make("reach", overrides={"time_limit": 0.02, "hold_time": 0, "tolerance": 1})
    _, _, terminated, truncated, info = env.step(torch.zeros(7))
    assert terminated.all() and info["success"].all() and not truncated.any()


@pytest.mark.parametrize("poison", [np.nan, np.inf, 1e6])
def test_a_diverged_world_is_a_counted_failure_that_harms_no_other(engine, poison):
    env, clean = (crosslab.make("insertion", engine, 2) for _ in range(2))
    qvel = torch.zeros(2, 7)
    clean.set_state(clean.sim.qpos, qvel)
    qvel[0, 3] = poison
    assert env.set_state(env.sim.qpos, qvel)["policy"].isfinite().all()
    observations, reward, terminated, _, info = env.step(torch.zeros(6))
    assert terminated.tolist() == info["numerical_failure"].tolist() == [True, False]
    assert reward[0] == -5 and info["final_obs"]["policy"].abs().max() < 100
    assert torch.equal(observations["policy"][1], clean.step(torch.zeros(6))[0]["policy"][1])
    observations, reward, terminated, _, _ = env.step(torch.zeros(6))
    assert observations["policy"].abs().max() < 100 and reward.abs().max() < 1
    assert not terminated.any()


def test_bad_actions_are_refused_before_anything_moves():
    env = crosslab.make("reach", num_envs=2)
    before = env.observe()["policy"]
    with pytest.raises(UserError, match=r"shape \(2, 7\), not \(2, 6\)"):
        env.step(torch.zeros(2, 6))
    with pytest.raises(UserError, match="world 1 is not finite"):
        env.step([[0.0] * 7, [np.nan] * 7])
    assert torch.equal(env.observe()["policy"], before)


@on_engines("mujoco", "physx")
def test_an_episode_does_not_depend_on_batch_order_workers_or_history(engine, short_run):
    policy, layouts = short_run.best().policy, frozen_layouts(short_run.task(), "dev", 37)
    with evaluation_env(short_run.task(), engine, layouts, workers=2) as env:
        together = play_episodes(env, layouts, policy(env))
        assert play_episodes(env, layouts, policy(env)) == together
    assert max(row["peak_force"] for row in together) > 1
    for picks in [36], [35, 4, 17, 0, 33]:
        chosen = LayoutSet(tuple(layouts.rows[pick] for pick in picks))
        for row, pick in zip(play(short_run.task(), engine, chosen, policy), picks, strict=True):
            assert row | {"start": pick} == together[pick]
