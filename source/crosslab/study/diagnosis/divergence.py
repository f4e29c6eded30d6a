"""When, and in what, two engines part under the same actions."""

from collections import Counter
from dataclasses import dataclass
from statistics import median
from typing import Any

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.study.recording import Recording

DIVERGED_MM = 5.0
_PARTED_MM, _PARTED_DEG, _PARTED_NEWTONS, _PARTED_FORCE_SHARE = 1.0, 1.0, 0.1, 0.25
_FAILED = "numerical failure"


@dataclass(frozen=True)
class Motion:
    """One episode's moving bodies. Arrays are (samples, bodies or probes, n)."""

    pos: Array
    quat: Array
    force: Array
    failed: bool

    def distances_mm(self, other: Motion) -> Array:
        """(samples, bodies), for as long as both last."""
        shared = min(len(self.pos), len(other.pos))
        return 1000 * np.linalg.norm(self.pos[:shared] - other.pos[:shared], axis=-1)


class Comparer:
    def __init__(self, model: mujoco.MjModel, probes: tuple[str, ...], period: float) -> None:
        self._model, self._period = model, period
        self._bodies = np.flatnonzero(model.body_treeid >= 0)
        self._names = [model.body(body).name or f"body {body}" for body in self._bodies]
        self._quantities = [
            *(f"position of {name}" for name in self._names),
            *(f"orientation of {name}" for name in self._names),
            *(f"contact force on {name}" for name in probes),
        ]

    def motions(self, recording: Recording, most_steps: Array | None = None) -> list[Motion]:
        """`most_steps` cuts each episode where its actions ran out."""
        motions = []
        for start, row in enumerate(recording.rows):
            steps = row["steps"] if most_steps is None else min(row["steps"], most_steps[start])
            poses = [
                (data.xpos[self._bodies], data.xquat[self._bodies])
                for data, _ in zip(
                    recording.posed(self._model, start), range(steps + 1), strict=False
                )
            ]
            pos, quat = map(np.array, zip(*poses, strict=True))
            force = recording.mean_force[: len(pos), start]
            motions.append(Motion(pos, quat, force, failed=len(pos) <= steps))
        return motions

    def compare(self, sources: list[Motion], replays: list[Motion]) -> dict[str, Any]:
        """Times are medians, in seconds, over the episodes in which the thing happens."""
        pairs = list(zip(sources, replays, strict=True))
        diverged = [found for pair in pairs if (found := self._divergence(*pair))]
        parted = [found for pair in pairs if (found := self._parting(*pair))]
        return {
            "episodes": len(pairs),
            "largest_distance_mm": median(float(a.distances_mm(b).max()) for a, b in pairs),
            "diverged": len(diverged),
            "time_to_diverge": median(time for time, _ in diverged) if diverged else None,
            "diverging_body": _commonest(diverged)["name"] if diverged else None,
            "first_to_part": _commonest(parted) if parted else None,
        }

    def _divergence(self, source: Motion, replay: Motion) -> tuple[float, str] | None:
        return self._first(source.distances_mm(replay) / DIVERGED_MM, self._names, source, replay)

    def _parting(self, source: Motion, replay: Motion) -> tuple[float, str] | None:
        apart = source.distances_mm(replay)
        window = slice(len(apart))
        alike = np.abs((source.quat[window] * replay.quat[window]).sum(-1)).clip(max=1)
        forces = source.force[window], replay.force[window]
        larger = np.linalg.norm(forces, axis=-1).max(0)
        allowed = np.maximum(_PARTED_NEWTONS, _PARTED_FORCE_SHARE * larger)
        excess = [
            apart / _PARTED_MM,
            np.degrees(2 * np.arccos(alike)) / _PARTED_DEG,
            np.linalg.norm(forces[0] - forces[1], axis=-1) / allowed,
        ]
        return self._first(np.hstack(excess), self._quantities, source, replay)

    def _first(self, excess: Array, names: list[str], *both: Motion) -> tuple[float, str] | None:
        """Return when a column of `excess` first passes 1, and the one that is then furthest."""
        if (over := np.flatnonzero(excess.max(1) > 1)).size:
            return float(over[0] * self._period), names[excess[over[0]].argmax()]
        if any(each.failed and len(each.pos) == len(excess) for each in both):
            return len(excess) * self._period, _FAILED
        return None


def predictable_samples(own: list[Motion], nudged: list[Motion]) -> list[int]:
    """Return for each episode how long its motion stays that of a start a micrometre away."""
    apart = [a.distances_mm(b).max(1) > _PARTED_MM for a, b in zip(own, nudged, strict=True)]
    return [int(np.append(each, True).argmax()) for each in apart]


def typical_distance_mm(first: list[Motion], second: list[Motion], samples: list[int]) -> float:
    """The median over episodes of the mean over time of the distance of the furthest body."""
    episodes = zip(first, second, samples, strict=True)
    return median(float(a.distances_mm(b)[:count].max(1).mean()) for a, b, count in episodes)


def _commonest(events: list[tuple[float, str]]) -> dict[str, Any]:
    ((name, count),) = Counter(name for _, name in events).most_common(1)
    return {"name": name, "episodes": count, "time": median(t for t, n in events if n == name)}
