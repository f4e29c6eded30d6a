"""Gymnasium, Stable-Baselines3, Weights & Biases, and no network unless it is asked for."""

import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

import crosslab
from crosslab import UserError, gym_ids, plugins
from crosslab.learn.training import resume
from test_training import train_tiny

BRIEF = {"time_limit": 0.06}


def test_each_shipped_task_has_the_id_of_its_contract():
    tasks = [plugins.load("task", name) for name in plugins.names("task")]
    assert list(gym_ids.SHIPPED) == [f"{task.name.title()}-v{task.version}" for task in tasks]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", gym_ids.SHIPPED)
def test_gymnasiums_checker_passes(name):
    with gymnasium.make(f"crosslab/{name}", engine="mujoco") as env:
        check_env(env.unwrapped)


def test_a_single_env_ends_on_its_last_observation(engine):
    with (
        gymnasium.make("crosslab/Reach-v1", engine=engine, overrides=BRIEF) as env,
        crosslab.make("reach", engine, 1, overrides=BRIEF) as native,
    ):
        assert np.array_equal(env.reset(seed=3)[0], native.reset(seed=3)[0]["policy"][0])
        for _ in range(3):
            observation, reward, terminated, truncated, info = env.step(np.ones(7, "f4"))
            _, own_reward, _, _, own = native.step(torch.ones(7))
        assert (terminated, truncated, info["is_success"]) == (False, True, False)
        assert np.array_equal(observation, own["final_obs"]["policy"][0]) and reward == own_reward


def test_unseeded_envs_differ():
    firsts = [gymnasium.make("crosslab/Task-v0", task="reach").reset()[0] for _ in range(2)]
    assert not np.array_equal(*firsts)


def test_make_vec_restarts_in_the_same_step_as_gymnasiums_own():
    ours = gymnasium.make_vec("crosslab/Reach-v1", 3, overrides=BRIEF)
    same_step = {"autoreset_mode": AutoresetMode.SAME_STEP}
    theirs = gymnasium.make_vec("crosslab/Reach-v1", 3, "sync", same_step, overrides=BRIEF)
    assert ours.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    assert ours.unwrapped.native.num_envs == 3 and ours.action_space == theirs.action_space
    infos = []
    for envs in ours, theirs:
        first, _ = envs.reset(seed=0)
        for _ in range(3):
            observations, _, _, truncated, info = envs.step(np.ones((3, 7), "f4"))
        assert truncated.all() and observations in envs.observation_space
        assert np.array_equal(observations[:, :7], first[:, :7])
        infos.append(info)
    assert infos[0].keys() == infos[1].keys()
    assert infos[0]["final_info"].keys() == infos[1]["final_info"].keys()
    assert np.array_equal(infos[0]["final_obs"][2][:7], infos[1]["final_obs"][2][:7])
    with pytest.raises(UserError, match="no options"):
        ours.reset(options={"reset_mask": np.ones(3, bool)})


def test_stable_baselines_is_told_of_time_outs_and_last_observations():
    pytest.importorskip("stable_baselines3")
    envs = crosslab.Sb3VecEnv(crosslab.make("reach", num_envs=2, overrides=BRIEF))
    envs.seed(1)
    first = envs.reset()
    for _ in range(3):
        observations, _, done, infos = envs.step(np.ones((2, 7), "f4"))
    assert done.all() and infos[1]["TimeLimit.truncated"]
    assert (infos[1]["terminal_observation"][:7] > observations[1, :7]).all()
    envs.seed(1)
    assert np.array_equal(envs.reset(), first)


@pytest.mark.slow
def test_stable_baselines_learns_reach(tmp_path, monkeypatch):
    sb3 = pytest.importorskip("stable_baselines3")
    monkeypatch.chdir(tmp_path)
    torch.set_num_threads(1)
    envs = sb3.common.vec_env.VecNormalize(crosslab.Sb3VecEnv(crosslab.make("reach", num_envs=32)))
    model = sb3.PPO("MlpPolicy", envs, n_steps=32, batch_size=256, gamma=0.95, seed=0)
    model.learn(200_000)

    def policy(obs):
        return model.predict(envs.normalize_obs(obs.numpy()), deterministic=True)[0]

    assert crosslab.evaluate(policy, "reach", "mujoco", split="dev")[0]["success"] >= 0.8


def test_wandb_gets_the_logs_when_asked_and_a_resume_keeps_its_id(tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_MODE", "offline")
    for name in "CACHE", "CONFIG", "DATA":
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    run = train_tiny(tmp_path / "run", watch=lambda status: status.steps == 128, wandb="team/mine")
    resume(run.folder, wandb="team/mine")
    wandb.teardown()
    logs = list(run.folder.glob("wandb/offline-run-*/*.wandb"))
    assert len({log.name for log in logs}) == 1
    assert any(b"validation/success" in log.read_bytes() for log in logs)
    assert os.environ["WANDB_ERROR_REPORTING"] == "false"
    assert not (train_tiny(tmp_path / "plain").folder / "wandb").exists()


def test_no_python_code_touches_the_network_by_default(tmp_path):
    """The hook is loaded by workers too. It stops a call before it is made."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        "CALLS = {'socket.connect', 'socket.getaddrinfo', 'socket.gethostbyname', 'socket.sendto'}\n"
        "sys.addaudithook(lambda event, _: event in CALLS and os._exit(77))\n"
    )
    commands = [
        "train --task reach --engine mujoco --num-envs 16 --steps 64 --set time_limit=0.1 --out run --no-eval",
        "export run --out a.onnx",
        "eval run a.onnx --engine mujoco --episodes 1",
        "report run",
    ]
    script = f"from crosslab.cli.main import main\nfor c in {commands}: assert not main(c.split())"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}

    def status(code):
        return subprocess.run(
            [sys.executable, "-c", code], cwd=tmp_path, env=environment
        ).returncode

    assert status(script) == 0
    assert status("import socket; socket.getaddrinfo('127.0.0.1', 80)") == 77


def test_an_engine_list_may_be_one_typed_string():
    with crosslab.make("reach", " MuJoCo, ", num_envs=1) as env:
        assert list(env.sim.worlds_of) == ["mujoco"]
