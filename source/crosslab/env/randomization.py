"""The `dr` condition of a run: randomized masses, friction, softness, gains and latency."""

from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from crosslab.env.config import DomainRandomization
from crosslab.env.draws import Draws
from crosslab.env.task import Task, Uniform
from crosslab.errors import UserError
from crosslab.sim.engine import Worlds
from crosslab.sim.tensors import assign


def require_randomizable(task: Task[Any], timestep: float) -> None:
    dr: DomainRandomization = task.config.dr
    if task.own_randomization:
        raise UserError(
            f"{task.name} is always randomized, so leave out --dr; "
            f"its ranges are the settings under {task.own_randomization}"
        )
    if task.controller() is None and dr.gains != (1, 1):
        raise UserError(f"{task.name} has no controller whose gains could vary; set dr.gains=1,1")
    if dr.contact_time_constant[0] < 2 * timestep:
        raise UserError(
            f"dr.contact_time_constant must be at least two timesteps, {2 * timestep:g} s"
        )
    if task.config.physics.contact_time_constant is not None:
        raise UserError("--dr would overrule physics.contact_time_constant; set dr's own range")


def vary_masses(
    worlds: Worlds, model: mujoco.MjModel, dr: DomainRandomization, draws: Draws
) -> Worlds:
    """Scale each body's mass and inertia. A link belongs to a tree that has an actuator."""
    on_joints = model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT
    robots = model.body_rootid[model.jnt_bodyid[model.actuator_trnid[on_joints, 0]]]
    is_link = np.isin(model.body_rootid, robots)
    low, high = np.where(is_link[:, None], dr.link_mass, dr.object_mass).T
    factor = low + (high - low) * draws.unit("dr_mass", model.nbody).numpy()
    factor[:, model.body_treeid < 0] = 1
    return replace(
        worlds,
        body_mass=worlds.body_mass * factor,
        body_inertia=worlds.body_inertia * factor[..., None],
    )


class EpisodeRandomizer:
    """Draws what can change between episodes, always from the scene's own values."""

    def __init__(self, task: Task[Any]) -> None:
        sim = self._sim = task.sim
        self._dr: DomainRandomization = task.config.dr
        friction = np.stack([each.geom_friction[:, 0] for each in sim.scene.models])
        self._friction = torch.tensor(friction[sim.worlds.variant], device=sim.device).float()
        self._lags = task.remember("dr_lags")
        self._last_action = task.remember("dr_last_action", task.num_actions)

    def begin(self, mask: Tensor, uniform: Uniform) -> None:
        dr = self._dr
        self._sim.set_parameters(
            geom_friction=self._friction * uniform(*dr.friction)[:, None],
            contact_time_constant=uniform(*dr.contact_time_constant)[:, None].expand_as(
                self._friction
            ),
            gain_scale=torch.stack([uniform(*dr.gains), uniform(*dr.gains)], -1),
            mask=mask,
        )
        assign(self._lags, mask, (uniform(0, 1) < dr.latency_share).float())

    def delayed(self, action: Tensor) -> Tensor:
        """In an episode with latency, the first action to arrive is zero."""
        arriving = torch.where(self._lags[:, None] > 0, self._last_action, action)
        self._last_action.copy_(action)
        return arriving
