"""Peaks of each probe's wrench over one step: raw, and of causal moving means."""

from collections.abc import Callable
from functools import partial

import warp as wp

from crosslab.sim.buffers import Buffers

wp.set_module_options({"enable_backward": False})

WINDOWS = {"raw": 0.0, "5ms": 0.005, "10ms": 0.010}
"""Seconds over which the wrench vector is averaged before its norm is taken."""


def window_lengths(timestep: float) -> list[int]:
    """Return each window in substeps: the nearest whole number, halves rounded up."""
    return [max(1, int(seconds / timestep + 0.501)) for seconds in WINDOWS.values()]


def bind_force_filter(buffers: Buffers[wp.array], timestep: float) -> Callable[[], object]:
    """Return the launch that turns `wrench` into `peak_wrench`."""
    worlds, _, probes, _ = buffers.wrench.shape
    windows = wp.vec3i(*window_lengths(timestep))
    arguments = [buffers.wrench, windows, buffers.recent_wrench, buffers.peak_wrench]
    return partial(wp.launch, _filter, (worlds, probes), arguments, device=buffers.wrench.device)


@wp.func
def _sample(
    wrench: wp.array3d[float], recent: wp.array3d[float], substep: int, probe: int
) -> wp.spatial_vector:
    """A negative substep is one of an earlier step."""
    value = wp.spatial_vector()
    for k in range(6):
        if substep >= 0:
            value[k] = wrench[substep, probe, k]
        else:
            value[k] = recent[recent.shape[0] + substep, probe, k]
    return value


@wp.kernel
def _filter(
    wrench: wp.array4d[float], windows: wp.vec3i, recent: wp.array4d[float], peak: wp.array4d[float]
) -> None:
    world, probe = wp.tid()
    substeps = wrench.shape[1]
    for window in range(3):
        largest = wp.vec2()
        for substep in range(substeps):
            total = wp.spatial_vector()
            for age in range(windows[window]):
                total += _sample(wrench[world], recent[world], substep - age, probe)
            norms = wp.vec2(wp.length(wp.spatial_top(total)), wp.length(wp.spatial_bottom(total)))
            largest = wp.max(largest, norms / float(windows[window]))
        peak[world, probe, window, 0] = largest[0]
        peak[world, probe, window, 1] = largest[1]
    kept = recent.shape[1]
    for slot in range(kept):
        value = _sample(wrench[world], recent[world], substeps - kept + slot, probe)
        for k in range(6):
            recent[world, slot, probe, k] = value[k]
