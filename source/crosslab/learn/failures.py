"""Counts a training's numerical failures, and stops one whose engine mostly fails."""

from collections import Counter
from collections.abc import Mapping

import torch
from torch import Tensor

from crosslab.env.env import Env
from crosslab.errors import EngineError

_FEWEST_TO_STOP = 4
"""Among one or two worlds, a single failure would be a majority."""


class FailureWatch:
    def __init__(self, env: Env) -> None:
        self._env, self.counts = env, Counter(dict.fromkeys(env.sim.worlds_of, 0))
        self._failed_after = torch.zeros(env.num_envs, dtype=torch.long, device=env.device)
        """The steps of each world's latest episode if that failed, and else zero."""

    def note(self, steps: Mapping[str, Tensor]) -> None:
        """Each of `steps` is (steps, worlds)."""
        failed = steps["episode/numerical_failure"]
        for ended, after in zip(steps["done"], failed * steps["episode/steps"], strict=True):
            self._failed_after = torch.where(ended, after, self._failed_after)
        for engine, worlds in self._env.sim.worlds_of.items():
            own = slice(worlds.start, worlds.stop)
            self.counts[engine] += int(failed[:, own].sum())
            lengths = self._failed_after[own][self._failed_after[own] > 0]
            if 2 * len(lengths) > len(worlds) and self.counts[engine] >= _FEWEST_TO_STOP:
                raise EngineError(self._diagnosis(engine, lengths, len(worlds)))

    def _diagnosis(self, engine: str, lengths: Tensor, worlds: int) -> str:
        step, timestep = int(lengths.median()), self._env.sim.model.opt.timestep
        hint = (
            "So soon, suspect the start state: shapes that overlap, or values that are not finite"
            if step == 1
            else f"Suspect gains or speeds too high for a timestep of {timestep:g} s, "
            "and try a smaller physics.timestep"
        )
        return (
            f"most worlds fail numerically in {engine}: the latest episode of {len(lengths)} of "
            f"{worlds}, typically in step {step}. {hint}. A world also fails if its contacts "
            "exceed Scene.max_contacts, or MuJoCo's memory"
        )
