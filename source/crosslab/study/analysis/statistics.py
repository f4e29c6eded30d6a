"""Intervals for means over a grid of seeds by starts, in which both are samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

type Floats = NDArray[np.float64]

ALPHA = 0.05


def wilson(share: float, count: float) -> tuple[float, float]:
    pseudo = float(ndtri(1 - ALPHA / 2)) ** 2
    middle = share * count + pseudo / 2
    half = (pseudo * (share * (1 - share) * count + pseudo / 4)) ** 0.5
    low, high = (middle - half) / (count + pseudo), (middle + half) / (count + pseudo)
    return 0.0 if share == 0 else low, 1.0 if share == 1 else high


def share_interval(grid: ArrayLike) -> tuple[float, float]:
    """Return the 95% interval of the share of true values. With one seed it is over starts only.

    It is Wilson's for the starts, which all seeds share, widened by the margin for the seeds.
    """
    values = np.asarray(grid, float)
    share, by_seeds = float(values.mean()), float(_margin(values.mean(1), ALPHA))
    low, high = wilson(share, values.shape[1])
    return max(0.0, share - hypot(share - low, by_seeds)), min(
        1.0, share + hypot(high - share, by_seeds)
    )


@dataclass(frozen=True)
class Contrast:
    """A difference of shares, for each seed and start."""

    grid: Floats
    reach: float = 1.0
    """The largest size that a value can have."""

    @property
    def mean(self) -> float:
        return float(self.grid.mean())

    @property
    def seeds(self) -> int:
        return len(self.grid)

    @property
    def seed_spread(self) -> float | None:
        return float(self.grid.mean(1).std(ddof=1)) if self.seeds > 1 else None

    def bounds(self, alpha: ArrayLike) -> tuple[Floats, Floats]:
        # Starts that behave otherwise may be too rare to have been drawn. That keeps the width
        # above zero when every value is the same.
        unseen = self.reach * (1 - (np.asarray(alpha) / 2) ** (1 / self.grid.shape[1]))
        by_seeds, by_starts = (_margin(self.grid.mean(axis), alpha) for axis in (1, 0))
        margin = np.sqrt(by_seeds**2 + by_starts**2 + unseen**2)
        return (self.mean - margin).clip(-self.reach), (self.mean + margin).clip(max=self.reach)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self.bounds(ALPHA)
        return float(low), float(high)


def holm(p_values: Sequence[float]) -> list[float]:
    """Return the p-values adjusted for their number, in the order given."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    return np.maximum.accumulate(scaled).clip(max=1)[np.argsort(order)].tolist()


def _margin(means: Floats, alpha: ArrayLike) -> Floats:
    """From the spread that resampling these would give their mean, in closed form.

    It is scaled by Student's t, because percentiles from five seeds are far too narrow.
    """
    if (count := len(means)) == 1:
        return np.zeros_like(alpha, float)
    return stdtrit(count - 1, 1 - np.asarray(alpha) / 2) * means.std(ddof=1) / count**0.5
