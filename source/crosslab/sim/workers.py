"""Worker processes that each step a share of the worlds, in memory shared with the parent."""

import os
import sys
from collections.abc import Callable, Sequence

from crosslab.errors import UserError
from crosslab.sim.children import Child, Children, shared_memory
from crosslab.sim.stepper import StepperPlan

WORLDS_PER_WORKER = 8
"""With fewer, waking a worker costs more than it saves."""


def usable_cores() -> int:
    """`CROSSLAB_CORES` lowers it, for a process that shares the machine."""
    allowed = len(os.sched_getaffinity(0))
    wanted = os.environ.get("CROSSLAB_CORES") or str(allowed)
    if not wanted.isdecimal() or int(wanted) < 1:
        raise UserError(f"CROSSLAB_CORES must be a whole number of at least 1, not {wanted!r}")
    return min(allowed, int(wanted))


def default_workers(worlds: int, most_per_worker: int | None) -> int:
    fewest = -(-worlds // (most_per_worker or worlds))
    return max(fewest, min(usable_cores(), worlds // WORLDS_PER_WORKER))


class WorkerPool:
    def __init__(self, jobs: Sequence[tuple[str, range, StepperPlan]], block_size: int) -> None:
        """A job is one worker's engine, worlds and plan."""
        self._workers = Children()
        self.close = self._workers.close
        # A new interpreter, not multiprocessing's spawn, which would run the user's script again.
        command = [sys.executable, "-P", "-m", "crosslab.sim.worker_main"]
        environment = {"PYTHONPATH": os.pathsep.join(sys.path), "CUDA_VISIBLE_DEVICES": ""}
        requests = {}
        with shared_memory(block_size) as (self.block, memory):
            for engine, worlds, plan in jobs:
                name = f"the {engine} worker for worlds {worlds[0]} to {worlds[-1]}"
                worker = self._workers.add(Child(name, command, environment, memory))
                requests[worker] = engine, plan
        self._workers.exchange(requests)

    def step(self, bare: bool, meanwhile: Callable[[], None]) -> None:
        self._workers.exchange(dict.fromkeys(self._workers.started, bare), meanwhile)
