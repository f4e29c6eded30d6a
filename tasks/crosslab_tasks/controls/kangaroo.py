"""The Kangaroo without a policy: it stands, and each randomized field has its predicted effect."""

from collections.abc import Iterator
from math import exp

import mujoco
import numpy as np
import torch
from torch import Tensor

from crosslab.conformance.rig import G, Measurement, Rig, near, numbers
from crosslab.env.env import Env
from crosslab.env.layouts import frozen_layouts
from crosslab.env.rollout import evaluation_env
from crosslab.sim import rotations
from crosslab.sim.buffers import Array
from crosslab_tasks.controls.task_setup import create_task
from crosslab_tasks.kangaroo import randomization
from crosslab_tasks.kangaroo.joints import ACTUATED, DEFAULT_POSE, JOINTS
from crosslab_tasks.kangaroo.robot import BASE, FEET
from crosslab_tasks.kangaroo.velocity import Velocity

_LAYOUTS = frozen_layouts(Velocity(Velocity.defaults), "regression")
_MM = 1e-3


def _env(rig: Rig) -> Env:
    """Nine robots that differ as in training, with nothing to disturb them."""

    def build() -> Env:
        task = create_task(Velocity, rig)
        return evaluation_env(task, rig.engine, _LAYOUTS, rig.device, workers=1)

    env = rig.keep(Velocity, build)
    env.reset(layouts=_LAYOUTS)
    return env


def _stand(env: Env, seconds: float) -> dict[str, Tensor]:
    for _ in range(round(seconds / env.config.control_period)):
        info = env.step(env.task.scripted_action())[-1]
    metrics: dict[str, Tensor] = info["metrics"]
    return metrics


def _ground_reaction(env: Env, substeps: slice = slice(None)) -> tuple[Tensor, Tensor]:
    """Return the mean force on both feet, and its torque about the world's origin."""
    feet = env.sim.kinematics.bodies(FEET)
    local = torch.stack([env.sim.wrench(foot)[:, substeps].mean(1) for foot in FEET], 1)
    force, torque = (rotations.rotate(feet.quat, part) for part in local.split(3, -1))
    return force.sum(1), (torque + torch.linalg.cross(feet.pos, force)).sum(1)


def _centres_of_mass(env: Env) -> Array:
    model, worlds = env.sim.model, env.sim.worlds
    data, centres = mujoco.MjData(model), []
    for qpos, mass, ipos in zip(
        numbers(env.sim.qpos), worlds.body_mass, worlds.body_ipos, strict=True
    ):
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        places = data.xpos + (data.xmat.reshape(-1, 3, 3) @ ipos[..., None])[..., 0]
        centres.append(mass @ places / mass.sum())
    return np.array(centres)


def kangaroo_standing(rig: Rig) -> Iterator[Measurement]:
    env = _env(rig)
    gap = _stand(env, 3)["loop_gap"]
    force, torque = map(numbers, _ground_reaction(env))
    centre_of_pressure = np.stack([-torque[:, 1], torque[:, 0]], -1) / force[:, 2:]
    overhang = np.linalg.norm(centre_of_pressure - _centres_of_mass(env)[:, :2], axis=1)
    height = env.sim.kinematics.body(BASE).pos[:, 2].mean()
    yield near("base height", height / _MM, 915, 5, "mm")
    yield near("loop gap", gap / _MM, 0, 1, "mm")
    # The masses differ by up to 2 N, and the centres of mass by up to 9 mm.
    yield near(
        "load less own weight", force[:, 2] - G * env.sim.worlds.body_mass.sum(1), 0, 0.3, "N"
    )
    yield near("centre of pressure from own centre of mass", overhang / _MM, 0, 1, "mm")


def kangaroo_sliding(rig: Rig) -> Iterator[Measurement]:
    """Along x, an edge of every engine's friction pyramid."""
    env = _env(rig)
    env.reset(layouts=_LAYOUTS.changed({"yaw": 0.0}))
    _stand(env, 0.5)
    qvel = env.sim.qvel
    qvel[:, 0] = 3
    env.sim.set_velocity(qvel)
    env.sim.step(env.sim.ctrl)
    force, _ = _ground_reaction(env, slice(0, 3))  # before the light feet hop or come to rest
    drawn = randomization.foot_friction(env.config.randomization, env.task.world_draws)
    ratio = numbers(force[:, :2].norm(dim=-1) / force[:, 2]) / numbers(drawn)
    yield near("friction against own drawn value", 100 * ratio, 100, 5, "%")


def kangaroo_joints(rig: Rig) -> Iterator[Measurement]:
    """In free fall, so that only drives and joint friction act."""
    env = _env(rig)
    sim, config, draws = env.sim, env.config.randomization, env.task.world_draws
    aloft = sim.qpos
    aloft[:, 2] = 10

    def joints_after(seconds: float, action: Tensor) -> Array:
        env.reset(layouts=_LAYOUTS)
        sim.set_state(aloft)
        for _ in range(round(seconds / env.config.control_period)):
            env.step(action)
        return numbers(sim.qpos[:, 7:])

    action = torch.zeros(env.num_actions)
    ankles = [JOINTS.index(f"leg_{side}_5") for side in ("left", "right")]
    offset = (
        joints_after(0.6, action)
        - DEFAULT_POSE
        + numbers(randomization.encoder_bias(config, draws))
    )
    yield near("ankle's rest angle, less its encoder's bias", offset[:, ankles] / _MM, 0, 1, "mrad")

    # An overdamped drive on its way to a target lags by friction / stiffness, in the limit.
    action[[ACTUATED.index(ankle) for ankle in ankles]] = 0.5
    friction = randomization.joint_friction(config, draws)
    with_friction = joints_after(0.2, action)
    sim.set_parameters(joint_friction=0 * friction)
    lag = (joints_after(0.2, action) - with_friction)[:, ankles]
    sim.set_parameters(joint_friction=friction)
    drive = sim.model.actuator("leg_left_5_joint")
    stiffness, damping = -drive.biasprm[1:3]
    expected = (
        numbers(friction[:, 6:][:, ankles]) / stiffness * (1 - exp(-0.2 * stiffness / damping))
    )
    yield near("ankle's lag from joint friction", lag * 1e6, expected * 1e6, 30, "µrad")


RANDOMIZATION_CHECKS = kangaroo_sliding, kangaroo_joints
