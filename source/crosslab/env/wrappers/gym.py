"""What `gymnasium.make` and `gymnasium.make_vec` build."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from crosslab.env.env import Env
from crosslab.env.factory import make
from crosslab.env.wrappers import arrays
from crosslab.errors import UserError
from crosslab.sim.buffers import Array


class SingleEnv(gymnasium.Env[Array, Array]):
    """Takes the arguments of `crosslab.make`."""

    def __init__(self, task: str | None = None, **options: Any) -> None:
        self.native = _make(task, 1, options)
        self.observation_space, self.action_space = arrays.spaces(self.native)
        self._is_seeded = "seed" in options

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return _reset(self, seed, options)[0], {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        step = arrays.step(self.native, action)
        ends = bool(step.terminated[0]), bool(step.truncated[0])
        return step.final_observations[0], float(step.rewards[0]), *ends, step.outcome(0)

    def close(self) -> None:
        self.native.close()


class BatchedEnv(VectorEnv[Array, Array, Array]):
    metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}  # noqa: RUF012 - Gymnasium's own

    def __init__(self, num_envs: int = 1, task: str | None = None, **options: Any) -> None:
        self.native, self.num_envs = _make(task, num_envs, options), num_envs
        self.single_observation_space, self.single_action_space = arrays.spaces(self.native)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._is_seeded = "seed" in options

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        return _reset(self, seed, options), {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        step, info = arrays.step(self.native, actions), dict[str, Any]()
        for world in np.flatnonzero(step.terminated | step.truncated).tolist():
            ending = {
                "final_obs": step.final_observations[world],
                "final_info": step.outcome(world),
            }
            info = self._add_info(info, ending, world)
        return step.observations, step.rewards, step.terminated, step.truncated, info

    def close_extras(self, **_: Any) -> None:
        self.native.close()


def _make(task: str | None, num_envs: int, options: dict[str, Any]) -> Env:
    if task is None:
        raise UserError('crosslab/Task-v0 needs a task, as in task="my_task.py:MyTask"')
    if options.pop("render_mode", None):
        raise UserError("these envs do not render; watch a policy with crosslab.play")
    return make(task, num_envs=num_envs, **options)


def _reset(env: SingleEnv | BatchedEnv, seed: int | None, options: dict[str, Any] | None) -> Array:
    if options:
        raise UserError(f"reset takes no options, and was given {', '.join(options)}")
    if seed is None and not env._is_seeded:  # Gymnasium's envs differ unless they are seeded
        seed = int(env.np_random.integers(2**31))
    env._is_seeded = True
    return arrays.reset(env.native, seed)
