"""Exported policies: their graph, their metadata, and evaluating them."""

import json
import shlex
import shutil

import numpy as np
import onnx
import pytest
import torch
from numpy.testing import assert_allclose

import crosslab
from crosslab import UserError
from crosslab.cli.main import main
from crosslab.learn.export import export
from crosslab.learn.run import Run
from crosslab.learn.sources import open_trained
from crosslab.learn.training import train
from crosslab.study.evaluation import evaluate
from test_kangaroo_learning import TINY


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def exported(short_run, tmp_path):
    assert main(["export", str(short_run.folder), "--out", "new folder/é.onnx"]) == 0
    assert len(list((tmp_path / "new folder").iterdir())) == 1
    return shutil.move(tmp_path / "new folder/é.onnx", tmp_path / "moved.onnx")


def metadata(file):
    return {each.key: json.loads(each.value) for each in onnx.load(file).metadata_props}


def assert_equals_torch(run, file):
    onnx.checker.check_model(file, full_check=True)
    session = open_trained(file).function._session
    with crosslab.make(
        run.record["task"], num_envs=33, overrides=run.record["config"], workers=1
    ) as env:
        observations = env.step(torch.ones(env.num_actions))[0]
        expected = run.best().policy(env)(observations)
    for batch in 1, 7, 33:
        (actions,) = session.run(None, {"obs": observations["policy"][:batch].numpy()})
        assert_allclose(actions, expected[:batch], atol=1e-4 * float(expected.abs().max()))


def test_the_moved_file_equals_torch_on_raw_inputs_at_any_batch_size(short_run, exported):
    assert_equals_torch(short_run, exported)
    assert str(short_run.folder.parent).encode() not in exported.read_bytes()


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_other_networks_and_the_command_that_made_them(activation, tmp_path, capfd):
    changes = {"ppo.activation": activation, "ppo.normalize_observations": activation == "tanh"}
    run = train("kangaroo", "mujoco", recipe="quick", overrides=TINY | changes, seed=3).run
    export(run, tmp_path / "a.onnx")
    assert_equals_torch(run, tmp_path / "a.onnx")
    command = shlex.split(metadata("a.onnx")["command"])
    assert "quick" in command and main([*command[1:], "--out", "again", "--no-eval"]) == 0
    assert Run.open("again").best().hash == run.best().hash


def test_the_metadata_is_enough_to_drive_the_robot():
    shipped = open_trained("kangaroo")
    about = metadata(shipped.path)
    overrides = {"randomization.enabled": False, "noise.enabled": False}
    env = crosslab.make("kangaroo", num_envs=1, overrides=overrides)
    action = np.linspace(-5, 5, 22)
    policy = env.step(action)[0]["policy"][0]
    pose = dict(zip(about["joint_names"], about["default_pose"], strict=True))
    clipped = action.clip(-about["action_clip"], about["action_clip"])
    targets = [pose[name] for name in about["actuated_joint_names"]] + clipped * about[
        "action_scale"
    ]
    assert_allclose(env.sim.ctrl[0], targets, atol=1e-6)
    seen = policy[slice(*about["obs_layout"]["joint_pos"])].numpy() + about["default_pose"]
    assert_allclose(seen, env.sim.qpos[0, 7:], atol=1e-6)
    assert_allclose(
        [about["gains"][gain][13] for gain in ("stiffness", "damping")], [1600, 101.86], rtol=1e-4
    )
    assert about["contract"]["name"] == "kangaroo-v1" and about["steps"] == shipped.best().steps
    assert about["hardware"]["cores"] and about["command"].startswith("crosslab train")


def test_eval_takes_the_file(short_run, exported, capfd):
    capfd.readouterr()
    assert (
        main(
            [
                "eval",
                str(exported),
                *["--engines", "mujoco", "--split", "dev", "--episodes", "12", "--json"],
            ]
        )
        == 0
    )
    (cell,) = json.loads(capfd.readouterr().out)
    original = evaluate(short_run, "mujoco", "dev", 12)
    for field in "success", "contract", "train_engines", "checkpoint_steps":
        assert cell[field] == original[field]
    assert cell["file"].startswith("runs/moved-")
    with pytest.raises(UserError, match=r"max_step_mm was 1\.0 and is now 0\.5"):
        evaluate(open_trained(exported), "mujoco", "dev", 1, overrides={"max_step_mm": 0.5})


def test_export_replaces_nothing_but_its_own_repeat(short_run, exported):
    export(short_run, exported)
    exported.write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        export(short_run, exported)
    assert exported.read_text() == "mine"


def test_a_damaged_or_foreign_file_is_named(exported):
    model = onnx.load(exported)
    for content in b"", exported.read_bytes()[:-2000]:
        exported.write_bytes(content)
        with pytest.raises(
            UserError, match=r"moved\.onnx is neither a run folder nor a sound ONNX"
        ):
            open_trained(exported)
    del model.metadata_props[:]
    onnx.save(model, exported)
    with pytest.raises(UserError, match="not written by `crosslab export`, so add --task"):
        open_trained(exported)
