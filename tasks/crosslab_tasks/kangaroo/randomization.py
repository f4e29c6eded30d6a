"""How each world's robot differs from the nominal one, and the pushes that it meets."""

from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from crosslab.env.draws import Draws
from crosslab.env.task import Task
from crosslab.env.terms import Timer
from crosslab.sim import rotations
from crosslab.sim.engine import Worlds
from crosslab.sim.simulation import Simulation
from crosslab_tasks.kangaroo.config import Pushes, Randomization
from crosslab_tasks.kangaroo.joints import KINDS
from crosslab_tasks.kangaroo.robot import FEET, TORSO


def vary_torso(
    worlds: Worlds, model: mujoco.MjModel, config: Randomization, draws: Draws
) -> Worlds:
    torso, mass, centre = model.body(TORSO).id, worlds.body_mass.copy(), worlds.body_ipos.copy()
    mass[:, torso] += draws.signed("torso_mass", 1)[:, 0].numpy() * config.torso_mass
    centre[:, torso] += draws.signed("torso_centre", 3).numpy() * config.torso_centre
    return replace(worlds, body_mass=mass, body_ipos=centre)


def foot_friction(config: Randomization, draws: Draws) -> Tensor:
    low, high = config.foot_friction
    return low + (high - low) * draws.unit("foot_friction", 1)[:, 0]


def joint_friction(config: Randomization, draws: Draws) -> Tensor:
    """Return (worlds, nv), with none on the base."""
    drawn = draws.signed("joint_friction", len(KINDS)) * config.joint_friction
    return torch.nn.functional.pad(drawn.clamp(min=0), (6, 0))


def vary_friction(sim: Simulation, config: Randomization, draws: Draws) -> None:
    model = sim.model
    soles = np.isin(model.geom_bodyid, [model.body(foot).id for foot in FEET])
    on_soles = foot_friction(config, draws)[:, None].numpy()
    sim.set_parameters(
        geom_friction=np.where(soles, on_soles, model.geom_friction[:, 0]),
        joint_friction=joint_friction(config, draws),
    )


def encoder_bias(config: Randomization, draws: Draws) -> Tensor:
    """Return (worlds, joints): what each encoder adds to the true position."""
    half_ranges = [
        config.leg_length_encoder_bias if kind == "leg_length" else config.encoder_bias
        for kind in KINDS
    ]
    return draws.signed("encoder_bias", len(KINDS)) * torch.tensor(half_ranges) * config.enabled


class Pusher:
    def __init__(self, task: Task[Any], config: Pushes, draws: Draws, calm: Tensor) -> None:
        self._sim, self._enabled, self._draws, self._calm = task.sim, config.enabled, draws, calm
        self._half_ranges = torch.tensor(config.linear + config.angular, device=task.sim.device)
        self.timer = Timer(task, "push", config.every, draws)

    def push_if_due(self) -> None:
        if not self._enabled:
            return
        due, qvel = self.timer.tick() & (self._calm == 0), self._sim.qvel
        push = self._draws.signed("push", 6, self.timer.rings) * self._half_ranges
        qvel[:, :3] += push[:, :3]
        qvel[:, 3:6] += rotations.rotate(rotations.inverse(self._sim.qpos[:, 3:7]), push[:, 3:])
        self._sim.set_velocity(qvel, due)
