"""Writes a run's best policy as one ONNX file, with all that is needed to use it."""

import json
import shlex
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from crosslab import settings
from crosslab.env.env import Env
from crosslab.env.layouts import frozen_layouts
from crosslab.env.rollout import evaluation_env
from crosslab.learn import files
from crosslab.learn.actor import Actor
from crosslab.learn.exported import INPUT, OUTPUT, RECORD_KEY
from crosslab.learn.run import Run

_OPSET, _IR_VERSION = 17, 8  # old enough for the runtimes on robots


def export(run: Run, out: Path) -> None:
    """The file maps raw observations to the mean action, before the action clip."""
    stored, task = run.stored_best(), run.evaluated_task()
    with evaluation_env(task, "mujoco", frozen_layouts(task, "validation", 1), workers=1) as env:
        model = _graph(run.load_actor(stored, env), env)
        metadata = _description(env)
    checkpoint = run.as_checkpoint(stored)
    metadata |= {
        "command": _training_command(run, checkpoint.steps),
        "steps": checkpoint.steps,
        "hardware": run.record["hardware"],
        "contract": run.record["contract"],
        RECORD_KEY: {"format": files.FORMAT}
        | run.record
        | {
            "checkpoint": checkpoint.hash,
            "checkpoint_steps": checkpoint.steps,
            "trained_steps": run.trained_steps,
            "validation_success": checkpoint.validation_success,
        },
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    files.write_new(out, model.SerializeToString())


def _graph(actor: Actor, env: Env) -> onnx.ModelProto:
    nodes: list[onnx.NodeProto] = []
    constants: list[TensorProto] = []

    def apply(operator: str, *operands: torch.Tensor, **attributes: Any) -> None:
        name, source = f"{operator}_{len(nodes)}", nodes[-1].output[0] if nodes else INPUT
        named = {f"{name}_{at}": each.float().numpy() for at, each in enumerate(operands)}
        constants.extend(numpy_helper.from_array(each, key) for key, each in named.items())
        nodes.append(helper.make_node(operator, [source, *named], [name], name, **attributes))

    if actor.normalizer:
        apply("Sub", actor.normalizer[0])
        apply("Div", actor.normalizer[1])
    for index, layer in enumerate(actor.layers):
        if index:
            apply(actor.activation.capitalize())
        apply("Gemm", *layer, transB=1)
    nodes[-1].output[0] = OUTPUT

    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width])]
        for name, width in ((INPUT, actor.layers[0][0].shape[1]), (OUTPUT, env.num_actions))
    )
    return helper.make_model(
        helper.make_graph(nodes, env.task.name, inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="crosslab",
        producer_version=version("crosslab"),
    )


def _description(env: Env) -> dict[str, Any]:
    model, controller = env.sim.model, env.task.controller()

    def names(joints: Iterable[int]) -> list[str]:
        return [model.joint(joint).name for joint in joints]

    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    drives = {"stiffness": -model.actuator_biasprm[:, 1], "damping": -model.actuator_biasprm[:, 2]}
    return {
        "obs_layout": {term: [at.start, at.stop] for term, at in env.obs_layout["policy"].items()},
        "joint_names": names(np.flatnonzero(model.jnt_type != mujoco.mjtJoint.mjJNT_FREE)),
        "actuated_joint_names": names(model.actuator_trnid[on_joints, 0]),
        "gains": settings.flatten(controller)
        if controller
        else {name: values.tolist() for name, values in drives.items()},
        "effort_limits": model.actuator_forcerange.tolist(),
        "control_period": env.config.control_period,
        "action_clip": env.config.action_clip,
        **env.task.action_description(),
    }


def _training_command(run: Run, steps: int) -> str:
    """Return the shortest command that trains with the run's settings, up to this checkpoint."""
    record, task = run.record, run.task()
    config = record["config"] | {"ppo.steps": steps}
    machine_made = task.cpu_settings(1) if record["device"] == "cpu" else {}

    def options(recipe: str | None) -> list[str]:
        preset = task.recipes[recipe] if recipe else {}
        implied = settings.flatten(settings.override(task.defaults, preset))
        changes = [
            f"{key}={settings.as_typed(value)}"
            for key, value in config.items()
            if value != implied[key] or (key in machine_made and key not in preset)
        ]
        return (["--recipe", recipe] if recipe else []) + (["--set", *changes] if changes else [])

    fixed = ["--task", run.task_name, "--engines", ",".join(run.engines)]
    fixed += ["--seed", str(record["seed"]), "--device", record["device"]]
    shortest = min(map(options, [None, *task.recipes]), key=len)
    return shlex.join(["crosslab", "train", *fixed, *shortest])
