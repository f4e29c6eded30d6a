"""Learning the Kangaroo, and the policy that is shipped."""

import pytest
import torch

import crosslab
from conftest import on_engines
from crosslab import UserError
from crosslab.env.factory import for_evaluation, make_task
from crosslab.env.layouts import frozen_layouts
from crosslab.env.rollout import evaluation_env, play_episodes
from crosslab.learn.learner import Learner
from crosslab.learn.networks import as_batch, make_networks
from crosslab.learn.sources import open_trained
from crosslab.learn.training import resume, train
from crosslab.study.diagnosis.audit import audit
from crosslab.study.evaluation import evaluate
from crosslab.study.recording import record
from crosslab_tasks.kangaroo.mirror import MIRRORS
from test_training import Killed, assert_same_training, logged

TINY = {
    "time_limit": 0.3,
    "commands.stage_starts": "20,40",
    "ppo.steps": 4 * 48,
    "ppo.num_envs": 4,
    "ppo.rollout_steps": 12,
    "ppo.hidden": "32",
    "ppo.checkpoint_every": 2,
}


def tiny_env(**overrides):
    return crosslab.make("kangaroo", num_envs=4, overrides=TINY | overrides)


def test_the_networks_have_the_specified_sizes():
    networks = make_networks(crosslab.make("kangaroo", num_envs=1), seed=0)
    assert [sum(p.numel() for p in each.mlp.parameters()) for each in networks] == [
        211_606,
        218_113,
    ]


@on_engines("mujoco", "physx")
def test_a_short_training_runs_and_resumes_exactly(engine, tmp_path):
    def kill(status):
        if status.steps == 3 * 48:
            raise Killed

    options = {"overrides": TINY, "recipe": "quick", "workers": 1}
    with pytest.raises(Killed):
        train("kangaroo", engine, out=tmp_path / "killed", watch=kill, **options)
    whole = train("kangaroo", engine, out=tmp_path / "whole", **options).run
    assert_same_training(resume(tmp_path / "killed").run, whole)
    assert not any(logged(whole, "episode/numerical_failure").values())
    assert min(logged(whole, "reward/upright").values()) > 0.5 * 0.02


@pytest.mark.parametrize(
    ("desired_kl", "start", "expected"),
    [
        (1e3, 1e-4, [2e-4, 4e-4, 8e-4, 1e-3, 1e-3]),
        (1e-20, 1e-4, [2e-4, 1e-4, 5e-5, 2.5e-5, 1.25e-5, 1e-5, 1e-5]),  # the first KL is zero
    ],
)
def test_the_learning_rate_halves_or_doubles_within_its_bounds(desired_kl, start, expected):
    learner = Learner(
        tiny_env(
            **{"ppo.desired_kl": desired_kl, "ppo.minibatches": 1, "ppo.epochs": len(expected)}
        ),
        0,
    )
    algorithm, used = learner._algorithm, []
    algorithm.learning_rate = start
    algorithm.optimizer.register_step_post_hook(lambda o, *_: used.append(o.param_groups[0]["lr"]))
    learner.iterate()
    assert used == pytest.approx(expected)


def test_mirrored_networks_stay_symmetric_as_they_learn():
    def flipped(name, values):
        return values[:, list(MIRRORS[name].source)] * torch.tensor(MIRRORS[name].sign)

    env = tiny_env(**{"ppo.mirror": True, "ppo.hidden": "32,16"})
    learner = Learner(env, seed=0)
    for _ in range(3):
        learner.iterate()
    seen = env.observe()
    mirrored = {
        group: torch.cat([flipped(name, seen[group][:, at]) for name, at in layout.items()], 1)
        for group, layout in env.obs_layout.items()
    }
    action, other = (learner.actor(as_batch(each)) for each in (seen, mirrored))
    torch.testing.assert_close(flipped("actions", action), other)
    torch.testing.assert_close(*(learner._critic(as_batch(each)) for each in (seen, mirrored)))
    assert (action - other).abs().max() > 1e-3


def test_a_mirror_is_refused_before_a_run_is_started(tmp_path):
    with pytest.raises(UserError, match="reach has none"):
        train("reach", "mujoco", overrides={"ppo.mirror": True}, out=tmp_path / "run")
    with pytest.raises(UserError, match="must be even"):
        train("kangaroo", "mujoco", overrides={"ppo.mirror": True, "ppo.hidden": "33"})
    assert not list(tmp_path.iterdir())


@on_engines("mujoco")
def test_the_shipped_policy_walks(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = open_trained("kangaroo")
    cell = evaluate(shipped, engine, "dev", 16)
    assert cell["success"] >= 0.85 and cell["path"]["physics"]["timestep"] is None
    assert cell["metrics"]["swing_height"]["median"] > 0.04
    # Footfalls on the 4 ms contact open a loop by up to 1.5 mm.
    assert cell["metrics"]["loop_gap"]["max"] < 2e-3
    assert shipped.path.stat().st_size < 1.5e6


@on_engines("physx", "genesis")
def test_its_stamping_feet_keep_their_contact_and_their_loops(engine):
    """On soft ground they sink wholly below the surface, and on rigid ground they strike hard."""
    shipped = open_trained("kangaroo")
    task = shipped.evaluated_task()
    layouts = frozen_layouts(task, "dev", 2)
    with evaluation_env(task, engine, layouts, workers=1) as env:
        policy, env.max_episode_steps = shipped.best().policy(env), 100
        rows = play_episodes(env, layouts, policy)
    for row in rows:
        assert row["completed"] and row["metrics"]["loop_gap"] < 1e-3
        assert row["metrics"]["linear_error"] < 0.4 and row["peak_force"] > 547


def test_shipped_policy_runs_on_default_physics_and_its_soles_penetrate_under_15_mm():
    shipped = open_trained("kangaroo")
    task = shipped.evaluated_task()
    assert task.config.physics == task.defaults.physics
    layouts = frozen_layouts(task, "dev", 4)
    with evaluation_env(task, "mujoco", layouts, workers=1) as env:
        env.max_episode_steps = 250
        recording = record(env, layouts, shipped.best().policy(env))
        result = audit(recording, [env.sim.model] * len(layouts))
    assert "floor" in result["deepest_pair"] and 3 < result["max_penetration_mm"] < 15


def test_the_dev_starts_ask_for_more_than_standing_still():
    """A perfect statue's errors are the commands themselves."""
    task = for_evaluation(make_task("kangaroo"))
    layouts = frozen_layouts(task, "dev")
    with evaluation_env(task, "mujoco", layouts, workers=1) as env:
        env.reset(layouts=layouts)
        commands, quat = [], env.sim.qpos[:, 3:7]
        for _ in range(env.max_episode_steps):
            commands.append(task.velocity_command.value.clone())
            task.velocity_command.advance(quat)
    commands = torch.stack(commands)
    assert (commands[..., :2].norm(dim=-1).mean(0) < 0.3).float().mean() < 0.15
    assert (commands.flatten(0, 1).abs().amax(0) > torch.tensor([0.99, 0.99, 0.49])).all()
