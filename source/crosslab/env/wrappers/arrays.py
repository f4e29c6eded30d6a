"""What the wrappers share: spaces, and a step in NumPy arrays."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from torch import Tensor

from crosslab.env.env import Env
from crosslab.sim.buffers import Array
from crosslab.sim.tensors import TensorLike


class Step(NamedTuple):
    """Of the policy's observations only. An episode that ended has already restarted."""

    observations: Array
    rewards: Array
    terminated: Array
    truncated: Array
    final_observations: Array
    outcomes: dict[str, Array]
    """They describe an episode in the step that ends it."""

    def outcome(self, world: int) -> dict[str, Any]:
        return {name: values[world].item() for name, values in self.outcomes.items()}


def spaces(env: Env) -> tuple[Box, Box]:
    """Return one world's observation space and action space."""
    width, clip = env.observe()["policy"].shape[1], env.config.action_clip
    return Box(-np.inf, np.inf, (width,)), Box(-clip, clip, (env.num_actions,))


def reset(env: Env, seed: int | None) -> Array:
    return _array(env.reset(seed=seed)[0]["policy"])


def step(env: Env, actions: TensorLike) -> Step:
    observations, rewards, terminated, truncated, info = env.step(actions)
    outcomes = {
        "is_success": info["success"],
        "overloaded": info["overloaded"][:, 0],
        "numerical_failure": info["numerical_failure"],
        **info["metrics"],
    }
    tensors = observations["policy"], rewards, terminated, truncated, info["final_obs"]["policy"]
    now, reward, ended, timed_out, final = map(_array, tensors)
    return Step(now, reward, ended, timed_out, final, {k: _array(v) for k, v in outcomes.items()})


def _array(tensor: Tensor) -> Array:
    return tensor.cpu().numpy()
