"""Moves state to and from an engine that cannot leave a world out of its batch."""

from functools import partial

import mujoco
import numpy as np
import warp as wp

from crosslab.sim.buffers import Array, Buffers

wp.set_module_options({"enable_backward": False})


class Parking:
    """A skipped world runs from `qpos0` without forces, and its state in the buffers is kept.

    Left as NaN, a failed world would hold the whole batch at the solver's iteration limit.
    """

    def __init__(self, model: mujoco.MjModel, rows: Array, buffers: Buffers[wp.array]) -> None:
        """`rows` gives the buffers' row for each of the engine's worlds."""
        device, self._buffers = buffers.qpos.device, buffers
        self._selection = [wp.array(rows, dtype=int, device=device), buffers.skipped]
        self._launch = partial(wp.launch, dim=len(rows), device=device)
        self._home = wp.array(model.qpos0, dtype=float, device=device)
        self._zero = wp.array(np.zeros(max(model.nv, model.nu)), dtype=float, device=device)

    def load_state(self, qpos: wp.array, qvel: wp.array) -> None:
        self._launch(_load, inputs=[*self._selection, self._buffers.qpos, self._home, qpos])
        self._launch(_load, inputs=[*self._selection, self._buffers.qvel, self._zero, qvel])

    def load_forces(self, forces: wp.array, out: wp.array) -> None:
        self._launch(_load, inputs=[*self._selection, forces, self._zero, out])

    def store_state(self, qpos: wp.array, qvel: wp.array) -> None:
        self._launch(_store, inputs=[*self._selection, qpos, self._buffers.qpos])
        self._launch(_store, inputs=[*self._selection, qvel, self._buffers.qvel])


@wp.kernel
def _load(
    rows: wp.array[int],
    skipped: wp.array[wp.bool],
    source: wp.array2d[float],
    parked: wp.array[float],
    out: wp.array2d[float],
) -> None:
    world = wp.tid()
    for k in range(source.shape[1]):
        out[world, k] = wp.where(skipped[rows[world]], parked[k], source[rows[world], k])


@wp.kernel
def _store(
    rows: wp.array[int],
    skipped: wp.array[wp.bool],
    source: wp.array2d[float],
    out: wp.array2d[float],
) -> None:
    world = wp.tid()
    if not skipped[rows[world]]:
        for k in range(out.shape[1]):
            out[rows[world], k] = source[world, k]
