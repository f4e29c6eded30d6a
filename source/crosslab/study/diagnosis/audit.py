"""What a policy may exploit: overlap, force, and passing through walls.

Overlap is found by MuJoCo's collider on each engine's own positions, so it is measured alike.
"""

from collections.abc import Iterator
from math import ceil
from statistics import median
from typing import Any, NamedTuple

import mujoco
import numpy as np

from crosslab.study.recording import Recording

_THINNEST_WALL, _MOST_SAMPLES = 0.002, 50
"""In m: a wall made of slivers is as thick as several of them."""


class _Overlap(NamedTuple):
    depth: float
    geoms: tuple[int, int] | None
    tunnels: bool


def audit(recording: Recording, models: list[mujoco.MjModel]) -> dict[str, Any]:
    """`models` holds the model of each start."""
    rows = recording.rows
    episodes = [list(_overlaps(recording, start, model)) for start, model in enumerate(models)]
    depths = [max(each, key=lambda overlap: overlap.depth) for each in episodes]
    deepest, model = max(depths, key=lambda overlap: overlap.depth), models[0]
    return {
        "penetration_mm": 1000 * median(each.depth for each in depths),
        "max_penetration_mm": 1000 * deepest.depth,
        "deepest_pair": [model.geom(g).name or f"geom {g}" for g in deepest.geoms or ()],
        "peak_force": median(row["peak_force"] for row in rows),
        "max_peak_force": max(row["peak_force"] for row in rows),
        "max_peak_force_10ms": max(row["peak_force_10ms"] for row in rows),
        "overloads": sum(row.get("load", 0) > 1 for row in rows),
        "tunnelled": [at for at, each in enumerate(episodes) if any(o.tunnels for o in each)],
    }


def _overlaps(recording: Recording, start: int, model: mujoco.MjModel) -> Iterator[_Overlap]:
    """Yield each sample's, and without a depth those on the straight way between two samples.

    A shape tunnels if it is ever past the middle of a fixed one, which would then push it through.
    """
    fixed = model.body_treeid[model.geom_bodyid] < 0
    is_wall = fixed & (model.geom_type != mujoco.mjtGeom.mjGEOM_PLANE)
    middle = np.where(is_wall, model.geom_aabb[:, 3:].min(1).clip(_THINNEST_WALL / 2), np.inf)
    between, change, before = mujoco.MjData(model), np.zeros(model.nv), None

    def collide(data: mujoco.MjData) -> _Overlap:
        mujoco.mj_collision(model, data)
        depths, geoms = -data.contact.dist, data.contact.geom
        if not (depths > 0).any():
            return _Overlap(0.0, None, False)
        tunnels = bool((depths > middle[geoms].min(1)).any())
        return _Overlap(float(depths.max()), tuple(geoms[depths.argmax()].tolist()), tunnels)

    for data in recording.posed(model, start):
        yield collide(data)
        if before is not None:
            travel = np.linalg.norm(data.geom_xpos - before[1], axis=-1)[~fixed].max(initial=0)
            samples = min(ceil(travel / middle.min(initial=np.inf)), _MOST_SAMPLES)
            mujoco.mj_differentiatePos(model, change, 1, before[0], data.qpos)
            between.mocap_pos, between.mocap_quat = data.mocap_pos, data.mocap_quat
            for sample in range(1, samples):
                between.qpos = before[0]
                mujoco.mj_integratePos(model, between.qpos, change, sample / samples)
                mujoco.mj_kinematics(model, between)
                yield _Overlap(0.0, None, collide(between).tunnels)
        before = data.qpos.copy(), data.geom_xpos.copy()
