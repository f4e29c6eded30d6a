"""An env as Stable-Baselines3's `VecEnv`."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from crosslab.env.env import Env
from crosslab.env.wrappers import arrays
from crosslab.errors import UserError
from crosslab.sim.buffers import Array


class Sb3VecEnv(VecEnv):
    def __init__(self, env: Env) -> None:
        self.native, self.render_mode = env, None
        super().__init__(env.num_envs, *arrays.spaces(env))

    def reset(self) -> Array:
        seed = self._seeds[0]
        self._reset_seeds()
        return arrays.reset(self.native, seed)

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        step = arrays.step(self.native, self._actions)
        done = step.terminated | step.truncated
        infos: list[dict[str, Any]] = [{} for _ in done]
        for world in np.flatnonzero(done).tolist():
            infos[world] = step.outcome(world)
            infos[world]["terminal_observation"] = step.final_observations[world]
            infos[world]["TimeLimit.truncated"] = bool(step.truncated[world])
        return step.observations, step.rewards, done, infos

    def close(self) -> None:
        self.native.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """The worlds share one env, so each gives the same."""
        owner = self if attr_name == "render_mode" else self.native
        return [getattr(owner, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise UserError("the worlds share one env; change it through `native`")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> list[Any]:
        raise UserError("the worlds share one env; call it through `native`")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
