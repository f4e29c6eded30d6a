"""Real PPO runs: learning, repeatability, resuming and run folders."""

import json
import shutil
from statistics import mean

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import crosslab
from conftest import on_engines
from crosslab import UserError
from crosslab.learn import files
from crosslab.learn.learner import Learner
from crosslab.learn.networks import as_batch, make_networks
from crosslab.learn.run import Run, sole_writer
from crosslab.learn.training import resume, train
from crosslab.study.evaluation import evaluate, summarize
from crosslab.study.tape import play_nominal_tape

TINY = {
    "time_limit": 0.6,
    "ppo.steps": 6 * 64,
    "ppo.num_envs": 4,
    "ppo.rollout_steps": 16,
    "ppo.hidden": "32",
    "ppo.validate_every": 3,
    "ppo.checkpoint_every": 2,
}


class Killed(Exception):
    pass


def train_tiny(folder, engine="mujoco", steps=None, **options):
    overrides = TINY | ({"ppo.steps": steps} if steps else {})
    return train(
        "insertion", engine, overrides=overrides, out=folder, **{"workers": 1} | options
    ).run


def final_state(run):
    return files.read_checkpoint(run.last_checkpoint)["learner"]["algorithm"]


def assert_same_training(first, second):
    for part in "actor_state_dict", "critic_state_dict":
        torch.testing.assert_close(
            final_state(first)[part], final_state(second)[part], rtol=0, atol=0
        )
    assert first.best().hash == second.best().hash


def logged(run, tag):
    return {
        e.step: e.value for e in EventAccumulator(str(run.folder / "logs")).Reload().Scalars(tag)
    }


def test_a_short_training_learns_to_insert_by_feedback(short_run):
    learnt = evaluate(short_run, "mujoco", "dev")["success"]
    assert learnt > 0.7
    assert learnt - mean(row["success"] for row in play_nominal_tape(short_run, "mujoco")) > 0.3


def test_the_checkpoint_is_the_latest_with_the_best_validation(short_run):
    validations, best = logged(short_run, "validation/success"), short_run.best()
    assert best.steps == max(validations, key=lambda steps: (validations[steps], steps))
    assert evaluate(short_run, "mujoco", "validation")["success"] == best.validation_success


def test_the_same_seed_gives_the_same_initial_weights_on_every_engine(engine):
    def weights(engine, seed):
        actor, critic = make_networks(crosslab.make("insertion", engine, 1), seed)
        return torch.cat([p.flatten() for p in (*actor.parameters(), *critic.parameters())])

    assert torch.equal(weights(engine, 3), weights("mujoco", 3))
    assert not torch.equal(weights(engine, 3), weights(engine, 4))


@on_engines("mujoco", "physx")
def test_the_same_seed_gives_the_same_policy_at_any_worker_count(engine, tmp_path):
    first = train_tiny(tmp_path / "a", engine)
    assert_same_training(first, train_tiny(tmp_path / "b", engine, workers=2))
    assert train_tiny(tmp_path / "c", engine, seed=1).best().hash != first.best().hash


@on_engines("mujoco", "physx")
def test_a_killed_run_resumes_to_the_same_policy_and_logs(engine, tmp_path):
    def kill_between_checkpoints(status):
        if status.steps == 5 * 64:
            raise Killed

    with pytest.raises(Killed):
        train_tiny(tmp_path / "killed", engine, watch=kill_between_checkpoints)
    resumed, whole = resume(tmp_path / "killed").run, train_tiny(tmp_path / "whole", engine)
    assert_same_training(resumed, whole)
    assert logged(resumed, "loss/value") == logged(whole, "loss/value")
    assert list(logged(resumed, "loss/value")) == list(range(64, 385, 64))


def test_a_finished_run_can_be_extended_but_not_shortened(tmp_path):
    run = train_tiny(tmp_path / "short")
    with pytest.raises(UserError, match="only raise"):
        resume(run.folder, steps=64)
    resume(run.folder, steps=12 * 64)
    assert_same_training(Run.open(run.folder), train_tiny(tmp_path / "long", steps=12 * 64))


def test_a_time_out_is_bootstrapped_from_the_state_that_it_ends_in():
    def one_step_episodes():
        return crosslab.make(
            "reach",
            num_envs=3,
            overrides={"time_limit": 0.02, "ppo.rollout_steps": 1, "ppo.minibatches": 1},
        )

    learner, twin = Learner(one_step_episodes(), seed=0), one_step_episodes()
    _, critic = make_networks(twin, seed=0)
    learner.iterate()
    storage = learner._algorithm.storage
    _, reward, _, _, info = twin.step(storage.actions[0])
    expected = reward + twin.config.ppo.gamma * critic(as_batch(info["final_obs"]))[:, 0]
    torch.testing.assert_close(storage.returns[0, :, 0], expected)


def test_a_diverged_world_reaches_neither_weights_nor_normalizer():
    env = crosslab.make("insertion", num_envs=4, overrides={"ppo.rollout_steps": 4})
    learner = Learner(env, seed=0)
    env.sim.set_velocity(torch.full((7,), 1e6), mask=[True, False, False, False])
    assert learner.iterate()["episode/numerical_failure"] == 1
    assert all(each.isfinite().all() for each in learner.actor.state_dict().values())
    assert learner.actor.obs_normalizer.std.max() < 10


@pytest.fixture
def copied_run(short_run, tmp_path):
    return Run.open(shutil.copytree(short_run.folder, tmp_path / "copy"))


def test_training_never_overwrites(copied_run, tmp_path):
    with pytest.raises(UserError, match="already holds a run"):
        train_tiny(copied_run.folder)
    with pytest.raises(UserError, match="not an empty folder"):
        train_tiny(tmp_path)
    with sole_writer(copied_run.folder), pytest.raises(UserError, match="another process"):
        resume(copied_run.folder)


def test_resuming_under_another_recipe_is_refused(copied_run):
    copied_run.record["recipe"]["fields"]["source"] = "edited"
    copied_run.save_record()
    with pytest.raises(UserError, match=r"another recipe.*source was edited"):
        resume(copied_run.folder)


def test_a_failed_write_keeps_the_last_checkpoint(copied_run, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = copied_run.last_checkpoint.read_bytes()
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match=r"cannot write .*last\.pt: No space"):
        files.write_checkpoint(copied_run.last_checkpoint, {})
    assert copied_run.last_checkpoint.read_bytes() == before
    assert {each.name for each in copied_run.last_checkpoint.parent.iterdir()} == {
        "best.pt",
        "last.pt",
        "previous.pt",
    }


def test_a_checkpoint_cannot_run_code(copied_run, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "proof"), "w")

    torch.save({"format": 1, "actor": Payload()}, copied_run.best_checkpoint)
    with pytest.raises(UserError, match="more than tensors"):
        copied_run.best()
    assert not (tmp_path / "proof").exists()


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_truncated_checkpoint_is_named(copied_run, kept):
    copied_run.best_checkpoint.write_bytes(copied_run.best_checkpoint.read_bytes()[:kept])
    with pytest.raises(UserError, match=r"best\.pt is damaged"):
        copied_run.best()


def test_a_newer_format_is_refused(copied_run):
    (copied_run.folder / "run.json").write_text(json.dumps(copied_run.record | {"format": 2}))
    with pytest.raises(UserError, match="has format 2"):
        Run.open(copied_run.folder)


def test_a_result_holds_its_rows_and_is_not_replaced_by_another_condition(copied_run):
    cell = evaluate(copied_run, "physx", "dev", 6)
    stiffer = evaluate(copied_run, "physx", "dev", 6, overrides={"physics.rigid_solver": "pgs"})
    assert stiffer["file"] != cell["file"]
    assert stiffer["overrides"] == {"physics.rigid_solver": "pgs"} and cell["overrides"] == {}
    stored = files.read_json(copied_run.folder / cell["file"])
    assert summarize(stored["episodes"]).items() <= cell.items()
    assert stored["path"]["backend"] == "sapien" and stored["path"]["approximations"]


def test_the_interval_is_wilsons():
    def interval(successes, episodes):
        rules = "success", "success_5ms", "success_10ms", "success_ignoring_overload"
        rows = [dict.fromkeys(rules, i < successes) | {"outcome": ""} for i in range(episodes)]
        return summarize(rows)["interval"]

    assert interval(50, 100) == pytest.approx([0.4038, 0.5962], abs=1e-4)
    assert interval(10, 10) == pytest.approx([0.7225, 1], abs=1e-4)


def test_an_unfinished_run_is_not_taken_for_one_with_its_whole_budget(tmp_path):
    run = train_tiny(tmp_path, watch=lambda status: status.steps > 2 * 64)
    assert evaluate(run, "mujoco", "dev", 2)["budget"] == 3 * 64
    assert evaluate(resume(tmp_path).run, "mujoco", "dev", 2)["budget"] == 6 * 64


@pytest.mark.parametrize("rows", [slice(0, 1), slice(1, 2), slice(None)])
def test_a_result_that_lacks_a_column_is_named(tmp_path, rows):
    file = tmp_path / evaluate(train_tiny(tmp_path), "mujoco", "dev", 3)["file"]
    stored = json.loads(file.read_text())
    for row in stored["episodes"][rows]:
        del row["success"]
    file.write_text(json.dumps(stored))
    with pytest.raises(UserError, match=r"\.json is damaged: KeyError 'success'"):
        crosslab.load_results(tmp_path)
