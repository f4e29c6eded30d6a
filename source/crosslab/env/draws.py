"""Random numbers that depend only on a world's seed, a name and a counter.

A generator's stream would tie each episode to the others in its batch. These let a frozen start
meet the same noise and events on every engine, at any number of worlds.
"""

import zlib
from collections.abc import Callable

import torch
import warp as wp
from torch import Tensor

from crosslab.sim.graphs import start_warp
from crosslab.sim.streams import use_torch_stream

wp.set_module_options({"enable_backward": False})

_SEEDS = 2**24  # the most that float32 memory holds exactly
# SplitMix64's constants (Steele, Lea and Flood, 2014).
_GAMMA = wp.constant(wp.uint64(0x9E3779B97F4A7C15))
_FIRST_FACTOR = wp.constant(wp.uint64(0xBF58476D1CE4E5B9))
_SECOND_FACTOR = wp.constant(wp.uint64(0x94D049BB133111EB))


def draw_seeds(uniform: Callable[[float, float], Tensor]) -> Tensor:
    """Return a layout column that can seed an episode's `Draws`."""
    return uniform(0, _SEEDS).floor()


class Draws:
    def __init__(self, seeds: Tensor) -> None:
        """`seeds` has a whole number per world, and may change in place."""
        self._seeds = seeds
        start_warp()

    def unit(self, name: str, size: int, counter: Tensor | None = None) -> Tensor:
        """Return (worlds, size) values in [0, 1). Equal arguments give equal values."""
        keys = self._seeds.long() << 32
        if counter is not None:
            keys += counter.long()
        out = torch.empty(len(keys), size, dtype=torch.float32, device=keys.device)
        arguments = [keys, zlib.crc32(name.encode()), out]
        with use_torch_stream(keys.device):
            wp.launch(_draw, tuple(out.shape), arguments, device=str(keys.device))
        return out

    def signed(self, name: str, size: int, counter: Tensor | None = None) -> Tensor:
        """Return (worlds, size) values in [−1, 1)."""
        return 2 * self.unit(name, size, counter) - 1


@wp.func
def _mixed(bits: wp.uint64) -> wp.uint64:
    bits = (bits ^ (bits >> wp.uint64(30))) * _FIRST_FACTOR
    return (bits ^ (bits >> wp.uint64(27))) * _SECOND_FACTOR


@wp.kernel
def _draw(keys: wp.array[wp.int64], name: wp.uint64, out: wp.array2d[float]) -> None:
    world, column = wp.tid()
    key = _mixed(wp.uint64(keys[world]) * _GAMMA + name)
    out[world, column] = (
        float(_mixed(key + wp.uint64(column) * _GAMMA) >> wp.uint64(40)) / 2.0**24.0
    )
