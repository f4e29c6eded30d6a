"""Frozen sets of starts: the same on every engine and machine, at any number of worlds."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from crosslab.digest import digest
from crosslab.env.task import Layouts, Task
from crosslab.errors import UserError, require_count, unknown_name

DRAWN_SPLITS = {"validation": 24, "dev": 200, "test": 200}
SPLITS = (*DRAWN_SPLITS, "regression")


@dataclass(frozen=True)
class LayoutSet:
    """Each row holds a layout's columns, and the scene `variant` that it needs."""

    rows: tuple[dict[str, float], ...]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def variants(self) -> list[int]:
        return [int(row["variant"]) for row in self.rows]

    @property
    def hash(self) -> str:
        return digest(self.rows)

    @property
    def world_seeds(self) -> list[int]:
        """Each layout has a world of its own, whichever set it is in."""
        return [int(digest(row)[:8], 16) for row in self.rows]

    def changed(self, columns: Mapping[str, float]) -> LayoutSet:
        return LayoutSet(tuple(row | dict(columns) for row in self.rows))

    def columns(self, device: torch.device) -> Layouts:
        names = [name for name in self.rows[0] if name != "variant"]
        return {
            name: torch.tensor([row[name] for row in self.rows], dtype=torch.float32, device=device)
            for name in names
        }


def frozen_layouts(task: Task[Any], split: str, episodes: int | None = None) -> LayoutSet:
    """Return a split, or its first `episodes` layouts."""
    if split not in SPLITS:
        raise unknown_name("split", split, SPLITS)
    rows = task.regression_cases() if split == "regression" else _drawn(task, split)
    if episodes is not None:
        require_count("episodes", episodes)
        if episodes > len(rows):
            raise UserError(f"the {split} split has {len(rows)} starts, not {episodes}")
    return LayoutSet(tuple(rows[:episodes]))


def _drawn(task: Task[Any], split: str) -> list[dict[str, float]]:
    size, draws = DRAWN_SPLITS[split], count()

    def uniform(low: float, high: float) -> Tensor:
        # A hash, because no library promises that its random streams will never change.
        stream = hashlib.shake_128(f"{task.name}/{split}/{next(draws)}".encode()).digest(4 * size)
        words = np.frombuffer(stream, "<u4").astype(float)  # whole bounds would overflow them
        return torch.from_numpy(low + (high - low) * words / 2**32)

    columns, variants = task.draw_layouts(uniform), task.variants()
    # Rounding hides the last bits, in which processors' sines and roots differ.
    return [
        {name: round(float(column[row]), 6) for name, column in columns.items()}
        | {"variant": variants[row % len(variants)]}
        for row in range(size)
    ]
