"""One task, engine and number of envs, measured in a process of its own."""

import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from multiprocessing import get_context
from typing import Any

from crosslab.errors import EngineError


@dataclass(frozen=True)
class Case:
    task: str
    engine: str
    num_envs: int
    device: str = "cpu"
    workers: int | None = None
    overrides: Mapping[str, object] = field(default_factory=dict)
    seconds: float = 3.0
    """The least time behind each figure."""
    steps: bool = True
    training: bool = True
    scripted: bool = True
    """Without it, the actions are noise alone, which a peer can be given too."""


def measure(case: Case) -> dict[str, Any]:
    """A new process pays for its imports, and its memory owes nothing to earlier cases."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        try:
            return process.submit(_measure_here, case, time.monotonic()).result()
        except BrokenProcessPool:
            raise EngineError(f"{case.engine} crashed, or ran out of memory") from None


def _measure_here(case: Case, launched: float) -> dict[str, Any]:
    from crosslab.bench.timing import time_case  # loads torch

    return time_case(case, launched)
