"""Refuses a training that cannot be learnt or cannot fit, before anything is built."""

from itertools import pairwise
from typing import Any

from crosslab.env.task import Task
from crosslab.errors import UserError
from crosslab.sim.memory import require_memory

_LEAST_FLOATS_PER_STEP = 32


def require_learnable(task: Task[Any], ranks: int = 1, memory_device: str | None = "cpu") -> None:
    """`memory_device` is None where the training's device may be on another machine."""
    ppo = task.config.ppo
    if ppo.minibatches > (steps := ppo.steps_per_iteration // ranks):
        raise UserError(f"ppo.minibatches exceeds an iteration's {steps} steps")
    if ppo.mirror and not task.mirrors():
        raise UserError(f"ppo.mirror needs a task with a mirror symmetry; {task.name} has none")
    if ppo.mirror and any(width % 2 for width in ppo.hidden):
        raise UserError("ppo.mirror pairs up hidden units, so each of ppo.hidden must be even")
    # Two networks. A weight has a gradient and Adam's two moments; a unit, two activations.
    weights = 2 * 4 * sum(a * b for a, b in pairwise([_LEAST_FLOATS_PER_STEP, *ppo.hidden]))
    activations = 2 * 2 * sum(ppo.hidden) * steps // ppo.minibatches
    if memory_device:
        require_memory(
            4 * (weights + activations + steps * _LEAST_FLOATS_PER_STEP),
            f"ppo.num_envs, ppo.rollout_steps or ppo.hidden is too large: {steps:,} steps an "
            f"iteration through layers of {', '.join(map(str, ppo.hidden))}",
            memory_device,
        )
