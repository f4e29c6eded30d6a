"""Numerical failure, judged by one rule on every engine."""

from collections.abc import Callable

import mujoco
import numpy as np
import warp as wp

from crosslab.sim.buffers import Buffers
from crosslab.sim.graphs import captured

wp.set_module_options({"enable_backward": False})

STATE_BOUND = wp.constant(1e4)
"""No sound position or speed, in SI units, comes near this."""
FINITE_BOUND = wp.constant(1e10)


def bind_health_check(
    model: mujoco.MjModel, buffers: Buffers[wp.array], paused: wp.array
) -> Callable[[], None]:
    """Return the launch that marks unsound worlds as failed, and failed worlds as skipped.

    A failed world's state becomes NaN, since MuJoCo would otherwise go on from a silent reset.
    """
    b, device = buffers, buffers.qpos.device
    is_continuous = (model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)) & ~model.jnt_limited
    qpos_bounds = np.full(model.nq, STATE_BOUND)
    qpos_bounds[model.jnt_qposadr[is_continuous]] = FINITE_BOUND  # a wheel's angle only grows
    inputs = [wp.array(qpos_bounds, dtype=float, device=device), b.command, b.recent_wrench, paused]
    arguments = [*inputs, b.qpos, b.qvel, b.failed, b.skipped]
    return captured(lambda: wp.launch(_check, len(paused), arguments, device=device), device)


@wp.func
def _within(row: wp.array[float], bound: float) -> bool:
    for k in range(row.shape[0]):  # noqa: SIM110 - a kernel has no generators
        if not wp.abs(row[k]) < bound:
            return False
    return True


@wp.kernel
def _check(
    qpos_bounds: wp.array[float],
    command: wp.array2d[float],
    recent_wrench: wp.array4d[float],
    paused: wp.array[wp.bool],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    failed: wp.array[wp.bool],
    skipped: wp.array[wp.bool],
) -> None:
    world = wp.tid()
    for k in range(qpos.shape[1]):
        if not wp.abs(qpos[world, k]) < qpos_bounds[k]:
            failed[world] = True
    if not _within(qvel[world], STATE_BOUND):
        failed[world] = True
    if not _within(command[world], FINITE_BOUND):
        failed[world] = True
    for probe in range(recent_wrench.shape[2]):
        if not _within(recent_wrench[world, recent_wrench.shape[1] - 1, probe], FINITE_BOUND):
            failed[world] = True
    skipped[world] = failed[world] or paused[world]
    if failed[world]:
        for k in range(qpos.shape[1]):
            qpos[world, k] = wp.nan
        for k in range(qvel.shape[1]):
            qvel[world, k] = wp.nan
