"""The learning-rate rules that rsl_rl lacks."""

from typing import Any

from rsl_rl.algorithms import PPO
from torch import Tensor

from crosslab.env.config import Ppo
from crosslab.learn.ranks import Ranks

_LOWEST_RATE = 1e-5


def decay(algorithm: PPO, ppo: Ppo) -> None:
    """Call it after each iteration. Unlike a linear decay, it lets a run be extended."""
    decayed = algorithm.learning_rate * 0.5 ** (ppo.steps_per_iteration / ppo.half_life)
    _set_rate(algorithm, _bounded(decayed, ppo))


def install_halve_or_double(algorithm: PPO, ppo: Ppo, ranks: Ranks) -> None:
    """Overrule rsl_rl's adaptive rule, whose factor and bounds are fixed.

    For each minibatch, rsl_rl measures the KL divergence, sets its rate and steps the optimizer.
    This reads the first and replaces the second just before the third.
    """
    measure, rate = algorithm.actor.get_kl_divergence, ppo.learning_rate

    def measure_and_choose(*distributions: Any) -> Tensor:
        nonlocal rate
        divergences: Tensor = measure(*distributions)
        ratio = float(ranks.mean(divergences.mean())) / ppo.desired_kl
        factor = 0.5 if ratio > 2 else 2 if ratio < 0.5 else 1
        rate = _bounded(algorithm.learning_rate * factor, ppo)
        return divergences

    algorithm.actor.get_kl_divergence = measure_and_choose
    algorithm.optimizer.register_step_pre_hook(lambda *_: _set_rate(algorithm, rate))


def _bounded(rate: float, ppo: Ppo) -> float:
    return min(max(rate, _LOWEST_RATE), ppo.learning_rate)


def _set_rate(algorithm: PPO, rate: float) -> None:
    algorithm.learning_rate = algorithm.optimizer.param_groups[0]["lr"] = rate
