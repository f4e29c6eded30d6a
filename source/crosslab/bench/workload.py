"""Worlds at every stage of their episodes, under noisy actions."""

from typing import Any

import torch
from torch import Tensor

from crosslab.env.env import Env
from crosslab.env.factory import env_of
from crosslab.sim import registry

ACTION_NOISE = 0.15
_PILOT_WORLDS, _MOST_PILOT_STEPS = 4, 200


class Workload:
    def __init__(self, env: Env, scripted: bool) -> None:
        self._env, self._scripted = env, scripted and env.task.is_scripted
        self._noise = torch.Generator(env.device).manual_seed(0)

    def action(self) -> Tensor:
        env = self._env
        shape, clip = (env.num_envs, env.num_actions), env.config.action_clip
        noise = ACTION_NOISE * torch.randn(shape, generator=self._noise, device=env.device)
        return noise + env.task.scripted_action().clamp(-clip, clip) if self._scripted else noise

    def stagger(self) -> None:
        """Put each world at a random moment of an episode that a small env has played.

        From a common start, a short timing would see no contact and no reset.
        """
        env, task = self._env, self._env.task
        variants = len(task.variants())
        # MuJoCo starts soonest, but its overlaps would be impacts under rigid contact.
        engine = env.sim.path.engine
        engine = "mujoco" if registry.adapter(engine).soft_contact else engine
        with env_of(type(task)(task.config), engine, _PILOT_WORLDS * variants, workers=2) as pilot:
            workload, moments = Workload(pilot, self._scripted), []
            for _ in range(min(pilot.max_episode_steps, _MOST_PILOT_STEPS)):
                pilot.step(workload.action())
                moments.append(pilot.snapshot())
        draws = torch.Generator().manual_seed(0)
        group = torch.randint(len(moments) * _PILOT_WORLDS, [env.num_envs], generator=draws)
        # Both envs take the task's variants in turn.
        rows = group * variants + torch.arange(env.num_envs) % variants

        def picked(part: str) -> dict[str, Any]:
            names = moments[0][part]
            return {name: torch.cat([each[part][name] for each in moments])[rows] for name in names}

        env.restore(env.snapshot() | {"sim": picked("sim"), "memory": picked("memory")})
