"""How an episode differs from the one with the same start in another recording."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from crosslab.env.rollout import Row
from crosslab.learn import files
from crosslab.sim.buffers import Array
from crosslab.study.recording import Recording


@dataclass(frozen=True)
class Behaviour:
    """What a recording is compared by. Arrays are as in `Recording`."""

    steps: Array
    hand: Array
    effort: Array

    @classmethod
    def of(cls, recording: Recording) -> Behaviour:
        return cls(recording.steps, recording.hand, recording.effort)

    @classmethod
    def load(cls, path: Path) -> Behaviour:
        with np.load(path) as stored:
            return cls(stored["steps"], stored["hand"], stored["effort"])

    def save(self, path: Path) -> None:
        content = io.BytesIO()
        np.savez_compressed(content, format=files.FORMAT, **vars(self))
        files.write_atomically(path, content.getvalue())

    def mean_effort(self, start: int, steps: int) -> float | None:
        return _finite_mean(self.effort[1 : steps + 1, start])

    def deviation_mm(self, other: Behaviour, start: int) -> float | None:
        """The mean distance between the hands, for as long as both episodes last."""
        window = slice(1, self.shared_steps(other, start) + 1)
        apart = self.hand[window, start] - other.hand[window, start]
        return _finite_mean(1000 * np.linalg.norm(apart, axis=-1))

    def shared_steps(self, other: Behaviour, start: int) -> int:
        return int(min(self.steps[start], other.steps[start]))


def against_home(own: Behaviour, home: Behaviour | None, start: int) -> Row:
    row = {"effort": own.mean_effort(start, own.steps[start])}
    if home is None:
        return row
    shared = own.shared_steps(home, start)
    return row | {
        "path_deviation_mm": own.deviation_mm(home, start),
        "window_effort": own.mean_effort(start, shared),
        "home_window_effort": home.mean_effort(start, shared),
    }


def against_rerun(own: Behaviour, name: str, rerun: Recording) -> list[Row]:
    again = Behaviour.of(rerun)
    return [
        {
            f"{name}_success": row["success"],
            f"{name}_peak_force": row["peak_force"],
            f"{name}_deviation_mm": own.deviation_mm(again, row["start"]),
        }
        for row in rerun.rows
    ]


def _finite_mean(values: Array) -> float | None:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if finite.size else None
