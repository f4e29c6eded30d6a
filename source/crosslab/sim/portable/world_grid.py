"""Where each world lies when all share one PhysX scene."""

import mujoco
import numpy as np

from crosslab.sim.buffers import Array

MAX_VELOCITY_ERROR = 2.5e-4
"""In m/s: the most that rounding a float32 position may take from one timestep's motion."""


def compute_world_offsets(model: mujoco.MjModel, world_count: int) -> Array:
    """Return (world_count, 3) grid cells in m, nearest to the origin first.

    A collision filter separates the worlds, and distance only spares the broad phase its pairs.
    So the grid ends where float32 gets too coarse, and further worlds share its cells.
    """
    max_ulp = 2 * MAX_VELOCITY_ERROR * model.opt.timestep
    max_coordinate = 2 ** (np.floor(np.log2(max_ulp)) + np.finfo(np.float32).nmant + 1)
    scene_radius = np.abs(model.stat.center).max() + model.stat.extent
    pitch = 2 * model.stat.extent
    precise_half_count = max(0, (max_coordinate - scene_radius) // pitch)
    half_count = min(precise_half_count, np.ceil(np.cbrt(world_count)))
    steps = np.arange(-half_count, half_count + 1)
    cells = np.stack(np.meshgrid(steps, steps, steps), -1).reshape(-1, 3)
    nearest_first = np.argsort(np.abs(cells).max(1), kind="stable")
    return pitch * cells[nearest_first[np.arange(world_count) % len(cells)]]
