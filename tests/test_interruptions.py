"""Kills, full disks, damaged checkpoints and failing engines."""

import random
import resource
import signal
import subprocess
import sys
import time

import pytest
import torch

from crosslab import UserError
from crosslab.env.env import Env
from crosslab.errors import EngineError
from crosslab.learn import files, training
from crosslab.learn.run import Run
from crosslab.learn.training import resume
from crosslab.study.evaluation import evaluate
from test_training import assert_same_training, train_tiny

TRAIN = [sys.executable, "-m", "crosslab", "train", "--no-eval"]


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_nothing(tmp_path):
    """The Kangaroo has a curriculum, and a learning rate that follows the training."""
    words = (
        "--task kangaroo --engine mujoco --num-envs 16 --steps 64000 --set time_limit=1 "
        "ppo.hidden=64 ppo.rollout_steps=8 ppo.checkpoint_every=1 ppo.validate_every=20 "
        "commands.stage_starts=1000,2500 max_linear_error=0.9 max_angular_error=0.5 --out"
    )
    whole, killed, moments = tmp_path / "whole", tmp_path / "killed", random.Random(0)
    subprocess.run([*TRAIN, *words.split(), whole], check=True)

    def command():
        started = (killed / "run.json").exists()
        return [*TRAIN, "--resume", killed] if started else [*TRAIN, *words.split(), killed]

    reached = set()
    for kill in range(20):
        with subprocess.Popen(command(), stderr=subprocess.PIPE, text=True) as process:
            if kill % 4:  # the others fall in the start-up
                assert process.stderr.readline().startswith("Training")
            time.sleep(moments.uniform(0, 2 if kill % 4 else 4))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        if (killed / "run.json").exists() and (stored := Run.open(killed).stored_progress()):
            reached.add(stored["iteration"])
    subprocess.run(command(), check=True)
    ends = [Run.open(each).stored_progress() for each in (killed, whole)]
    for end in ends:
        end["learner"]["algorithm"]["optimizer_state_dict"]["param_groups"][0] = {
            "lr": end["learner"]["algorithm"]["optimizer_state_dict"]["param_groups"][0]["lr"]
        }
    torch.testing.assert_close(ends[0]["learner"], ends[1]["learner"], rtol=0, atol=0)
    successes = [[point["success"] for point in end["curve"]] for end in ends]
    assert successes[0] == successes[1] and len(set(successes[0])) > 1 and len(reached) > 10
    assert Run.open(killed).best().hash == Run.open(whole).best().hash
    assert not list(killed.rglob(".writing-*"))


def test_a_slow_training_saves_sooner_and_ends_the_same(tmp_path, monkeypatch):
    usual, saved = train_tiny(tmp_path / "usual"), []

    def note(status):
        saved.append((status.run.stored_progress() or {"iteration": 0})["iteration"])

    monkeypatch.setattr(training, "_MOST_SECONDS_AT_RISK", 0)
    assert_same_training(train_tiny(tmp_path / "slow", watch=note), usual)
    assert saved == [0, 0, 1, 2, 3, 4, 5]


def test_a_stop_saves_the_iteration_that_it_falls_in(tmp_path):
    run = train_tiny(tmp_path, watch=lambda status: status.steps == 64)
    assert run.stored_progress()["iteration"] == 1


@pytest.mark.parametrize("damage", ["cut", "flipped", "missing"])
def test_a_damaged_checkpoint_leaves_the_one_before_it(tmp_path, damage):
    whole = train_tiny(tmp_path / "whole")
    run = train_tiny(tmp_path / "hurt", watch=lambda status: status.steps == 4 * 64)
    content = bytearray(run.last_checkpoint.read_bytes())
    if damage != "missing":
        weights = next(
            iter(run.stored_progress()["learner"]["algorithm"]["actor_state_dict"].values())
        )
        content[content.index(weights.numpy().tobytes())] ^= 1
        run.last_checkpoint.write_bytes(content[:-100] if damage == "cut" else content)
        with pytest.raises(UserError, match=r"last\.pt is damaged.*from the checkpoint before it"):
            resume(run.folder)
    run.last_checkpoint.unlink()
    starts = []
    assert_same_training(resume(run.folder, watch=lambda s: starts.append(s.steps)).run, whole)
    assert starts[0] == 2 * 64


def test_a_worse_policy_does_not_replace_the_best_after_a_resume(tmp_path):
    run = train_tiny(tmp_path, watch=lambda status: status.steps == 4 * 64)
    files.write_checkpoint(run.best_checkpoint, run.stored_best() | {"validation_success": 0.9})
    assert resume(run.folder).run.best().validation_success == 0.9


def test_a_kill_during_the_first_write_leaves_the_folder_usable(tmp_path):
    (tmp_path / ".writing-abc").mkdir()
    (tmp_path / ".writing-abc" / "run.json").write_text("{")
    assert train_tiny(tmp_path).best() and not (tmp_path / ".writing-abc").exists()


def test_a_disk_that_takes_no_more_gets_one_line_and_the_run_goes_on_later(tmp_path):
    whole = train_tiny(tmp_path / "whole")
    run = train_tiny(tmp_path / "full", watch=lambda status: status.steps == 2 * 64)
    limit = run.last_checkpoint.stat().st_size - 1000
    ended = subprocess.run(
        [*TRAIN, "--resume", run.folder],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    assert f"cannot write {run.last_checkpoint}" in ended.stderr and "--resume" in ended.stderr
    assert_same_training(resume(run.folder).run, whole)


@pytest.fixture
def diverging(monkeypatch):
    """Flings these worlds apart in that step of each of their episodes."""

    def arrange(worlds, step):
        usual = Env.step

        def flung(env, action):
            due = (env.task.episode_steps == step - 1) & (torch.arange(env.num_envs) < worlds)
            env.sim.set_velocity(torch.full_like(env.sim.qvel, 1e6), due)
            return usual(env, action)

        monkeypatch.setattr(Env, "step", flung)

    return arrange


def test_failures_are_counted_in_training_across_a_resume_and_in_evaluation(tmp_path, diverging):
    diverging(worlds=1, step=8)
    run = train_tiny(tmp_path, watch=lambda status: status.steps == 3 * 64)
    assert resume(run.folder).metrics["episode/numerical_failures_so_far"] == 6 * 16 // 8
    cell = evaluate(run, "mujoco", "dev", 5)
    assert cell["episodes"] == 5 and cell["outcomes"]["numerical_failure"] == 1


@pytest.mark.parametrize(("step", "hint"), [(1, "start state"), (20, "smaller physics.timestep")])
def test_an_engine_that_fails_in_most_worlds_stops_the_run(tmp_path, diverging, step, hint):
    diverging(worlds=3, step=step)
    with pytest.raises(
        EngineError, match=rf"in mujoco: .* 3 of 4, typically in step {step}\..*{hint}"
    ):
        train_tiny(tmp_path)
