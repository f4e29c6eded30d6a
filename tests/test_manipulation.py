"""The rules of `push` and `grasp`."""

import re
from math import radians

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import crosslab
from crosslab.cli.main import main
from crosslab.env.factory import for_evaluation, make_task
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import evaluation_env, play_episodes
from crosslab.learn import files
from crosslab.sim import rotations
from crosslab_tasks.panda.push import EXIT
from test_kangaroo_task import assert_uniform


def nominal(name, policy, **overrides):
    task = make_task(name, overrides)
    layouts = LayoutSet((task.nominal_layout() | {"variant": 0},))
    with evaluation_env(task, "mujoco", layouts) as env:
        return play_episodes(env, layouts, lambda _: policy(env))[0]


def test_the_walls_stand_where_each_episodes_layout_says():
    env = crosslab.make("push", num_envs=300, workers=1)
    observed = env.reset()[0]["policy"][:, env.obs_layout["policy"]["channel_cm"]]
    left, right = env.sim.kinematics.bodies(("left_wall", "right_wall")).pos[..., 1].T * 1000
    assert_uniform(left - right - 20, 79.999, 95.001)
    assert_uniform((left + right) / 2, -3.001, 3.001)
    assert_allclose(
        observed * 10, torch.stack([(left + right) / 2, left - right - 20], 1), atol=1e-3
    )
    assert_uniform(rotations.to_rotation_vector(env.sim.qpos[:, -4:])[:, 2].rad2deg(), -10, 10)
    assert {row["width_mm"] for row in frozen_layouts(for_evaluation(env.task), "test").rows} == {
        90
    }


def test_the_block_must_be_wholly_through_upright_and_by_way_of_the_channel():
    cases = [  # x past the exit, y, z, rotation vector in degrees
        ((0.036, 0, 0.02), (0, 0, 0), "success"),
        ((0.034, 0, 0.02), (0, 0, 0), None),
        ((0.038, 0, 0.02), (0, 0, 10), None),  # a corner is still inside
        ((0.1, 0, 0.033), (20, 0, 0), None),
        ((0.1, 0, 0.035), (90, 0, 0), "lost"),
        ((-0.05, 0.12, 0.02), (0, 0, 0), "lost"),
        ((-0.05, 0, 0.06), (0, 0, 0), "lost"),
    ]
    env = crosslab.make(
        "push", num_envs=len(cases), overrides={"max_offset_mm": 0, "width_mm": "95,95"}
    )
    qpos = env.sim.qpos
    qpos[:, -7:-4] = torch.tensor([case[0] for case in cases]) + torch.tensor([EXIT, 0, 0])
    qpos[:, -4:] = rotations.from_rotation_vector(
        torch.tensor([case[1] for case in cases]) * radians(1)
    )
    env.set_state(qpos)
    _, _, terminated, _, info = env.step(torch.zeros(8))
    assert info["success"].tolist() == [case[2] == "success" for case in cases]
    assert terminated.tolist() == [case[2] is not None for case in cases]


def test_driving_the_fingers_into_the_table_is_an_overload():
    row = nominal("push", lambda _: torch.tensor([0, 1.0, 0, 0, 0, 0, 0, 0]), time_limit=0.5)
    assert row["outcome"] == "overload" and row["peak_force"] > 40


def test_the_fingers_move_together_at_50_mm_a_second():
    env = crosslab.make("grasp", num_envs=1)
    for _ in range(25):
        env.step([0] * 7 + [-1])
    assert_allclose(env.sim.qpos[0, 7:9], 0.04 - 0.025, atol=1e-3)


def test_a_grasp_is_held_half_a_second_above_50_mm_before_it_counts():
    heights = []

    def recording(env):
        heights.append(float(env.sim.qpos[0, -5]) - 0.02)
        held.append(bool(env.task.memory["was_held"]))
        return env.task.scripted_action()

    held = []
    assert nominal("grasp", recording)["outcome"] == "success"
    assert held.index(True) - np.argmax(np.array(heights) >= 0.05) == 25 and heights[-1] < 1e-3


@pytest.mark.parametrize(("opening", "outcome"), [(1.0, "lost"), (-1.0, "timeout")])
def test_dropping_the_cube_or_never_letting_go_is_no_success(opening, outcome):
    def after_the_hold(env):
        action = env.task.scripted_action()
        if env.task.memory["was_held"]:
            action[:, :7] *= opening < 0
            action[:, 7] = opening
        return action

    assert nominal("grasp", after_the_hold, time_limit=5)["outcome"] == outcome


def test_push_is_reported_by_width(tmp_path, capfd):
    tiny = "--steps 64 --num-envs 4 --set ppo.rollout_steps=16 time_limit=0.1 --no-eval --out"
    assert (
        main(
            [
                *f"train --task push --engine mujoco --dr --force-penalty {tiny}".split(),
                str(tmp_path),
            ]
        )
        == 0
    )
    assert (
        main(["eval", str(tmp_path), *["--engines", "mujoco", "--split", "dev", "--episodes", "3"]])
        == 0
    )
    assert re.search("80 mm +85 mm +90 mm", capfd.readouterr().out)
    result = files.read_json(next((tmp_path / "results").iterdir()))
    assert result["force_penalty"] == 1
    for same, wide in zip(result["variations"]["90 mm"], result["episodes"], strict=True):
        assert same.items() <= wide.items()
    for narrow, wide in zip(result["variations"]["85 mm"], result["episodes"], strict=True):
        assert narrow["layout"] == wide["layout"] | {"width_mm": 85}
