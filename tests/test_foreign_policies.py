"""Policies that were trained elsewhere: ONNX files without our metadata, and functions."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from crosslab import UserError, diagnose, evaluate, load_results, make, play

FEW = {"split": "dev", "episodes": 4}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def gains():
    """A linear policy that centres the rod, holds it upright and presses it down."""
    with make("insertion", num_envs=1) as env:
        at, weights = (
            env.obs_layout["policy"],
            np.zeros((env.observe()["policy"].shape[1], 6), "f4"),
        )
    for axis in 0, 1:
        weights[at["tip_from_socket_mm"].start + axis, axis] = -0.5
        weights[at["target_from_tip_mm"].start + axis, axis] = -0.5
        weights[at["tilt_deg"].start + axis, 3 + axis] = -2
        weights[at["target_from_tip_deg"].start + axis, 3 + axis] = -2
    return weights, np.array([0, 0, -0.2, 0, 0, 0], "f4")


def save(name, weights, bias, shape=None, more_inputs=(), **options):
    def value(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"]),
        helper.make_node("Add", ["h", "b"], ["y"]),
    ]
    constants = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(bias, "b")]
    inputs = [
        value("x", shape or [1, len(weights)]),
        *(value(each, [1, 4]) for each in more_inputs),
    ]
    graph = helper.make_graph(nodes, "theirs", inputs, [value("y", None)], constants)
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), name, **options)


def test_a_function_and_its_onnx_forms_score_alike(crosslab, gains):
    (cell,) = evaluate(lambda obs: obs.numpy() @ gains[0] + gains[1], "insertion", "MuJoCo", **FEW)
    assert cell["success"] == 1 and cell["train_engines"] == [] and not cell["held_out"]
    # As rsl_rl exports: a batch of one, and the weights in a second file.
    save("two files.onnx", *gains, save_as_external_data=True, location="w.data", size_threshold=0)
    save("flat.onnx", *gains, shape=[len(gains[0])])
    words = "eval --task insertion --engine mujoco --split dev --episodes 4"
    status, out, _ = crosslab(words, "two files.onnx", "flat.onnx")
    assert status == 0 and out.count("insertion, trained elsewhere: 4 dev starts") == 2
    steps = load_results("runs").groupby("trained")["steps"].sum()
    assert len(steps) == 3 and steps.nunique() == 1
    assert crosslab("report runs")[0] == 0
    assert "elsewhere (flat-" in Path("runs/report/index.html").read_text()
    Path("w.data").unlink()
    assert "needs a file of weights beside it" in crosslab(words, "two files.onnx")[2]


def test_settings_define_a_foreign_policys_contract(gains):
    def still(obs):
        return torch.zeros(len(obs), 6)

    contracts = [
        evaluate(still, "insertion", "mujoco", overrides={"time_limit": limit}, **FEW)[0][
            "contract"
        ]
        for limit in (0.1, 0.2)
    ]
    assert contracts[0] != contracts[1]


def test_diagnose_and_play_take_a_file_or_a_function(crosslab, gains):
    save("theirs.onnx", *gains)
    words = "diagnose theirs.onnx --task insertion --engine mujoco --episodes 2 --json"
    assert json.loads(crosslab(words)[1])["engines"][0]["success"] == 1
    assert crosslab("play theirs.onnx --task insertion --video a.mp4 --seconds 0.1")[0] == 0

    def still(obs):
        return np.zeros((len(obs), 7))

    brief = {"time_limit": 0.1}
    found = diagnose(still, "reach", "mujoco", episodes=2, overrides=brief)
    assert found["engines"][0]["outcomes"] == {"timeout": 2}
    assert play(still, "reach", overrides=brief, video="b.mp4")["mujoco"]["outcome"] == "timeout"
    assert Path("a.mp4").stat().st_size and Path("b.mp4").stat().st_size


def test_a_policy_that_does_not_fit_is_named(gains):
    save("theirs.onnx", *gains)
    save("recurrent.onnx", *gains, more_inputs=["hidden"])
    for policy, task, message in [
        ("theirs.onnx", None, "add --task"),
        ("theirs.onnx", "reach", "takes 35 observations, and the task gives"),
        ("recurrent.onnx", "insertion", "must take one row"),
        (lambda obs: torch.zeros(6), "insertion", r"shape \(6,\), and insertion needs \(4, 6\)"),
        (lambda obs: torch.full((4, 6), torch.nan), "insertion", "not finite"),
        (lambda obs: obs, None, "give `task`"),
        ("kangaroo", "reach", "trained on kangaroo, not on reach"),
    ]:
        with pytest.raises(UserError, match=message):
            evaluate(policy, task, "mujoco", **FEW)
    assert not Path("runs").exists()
