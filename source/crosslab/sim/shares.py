"""Which engine steps which worlds, on what device and in how many processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch

from crosslab.errors import UserError, require_count
from crosslab.sim import registry
from crosslab.sim.memory import require_memory
from crosslab.sim.workers import default_workers

_BYTES_PER_WORKER = 100_000_000


@dataclass(frozen=True)
class Share:
    engine: str
    worlds: range
    device: torch.device
    """Of the physics. An engine that cannot use the caller's device uses the CPU."""
    workers: int
    """Zero for this process."""


def split_evenly(worlds: range, parts: int) -> list[range]:
    bounds = [worlds.start + len(worlds) * part // parts for part in range(parts + 1)]
    return [range(*pair) for pair in pairwise(bounds)]


def share_out(
    engines: Sequence[str], worlds: int, device: torch.device, workers: int | None
) -> list[Share]:
    """`workers` counts the processes of all engines on the CPU; each of those needs one."""
    if worlds < len(engines):
        raise UserError(f"{len(engines)} engines need at least as many worlds, not {worlds}")
    adapters = {engine: registry.adapter(engine) for engine in engines}
    on_cpu = [e for e in engines if device.type == "cpu" or "cuda" not in adapters[e].devices]
    allowed: dict[str, int] = {}
    if workers is not None:
        require_count("workers", workers)
        if workers > 1 and not on_cpu:
            raise UserError("physics on a GPU runs in this process; leave `workers` out")
        portions = split_evenly(range(workers), len(on_cpu) or 1)
        allowed = {
            engine: max(1, len(each)) for engine, each in zip(on_cpu, portions, strict=False)
        }

    def share(engine: str, rows: range) -> Share:
        if engine not in on_cpu:
            if problem := adapters[engine].find_cuda_problem():
                raise UserError(problem)
            return Share(engine, rows, device, 0)
        # As many as it would have alone: engines differ in cost, and the system evens that out.
        usual = default_workers(len(rows), adapters[engine].worlds_per_process)
        count = min(allowed.get(engine, usual), len(rows))
        if (most := adapters[engine].worlds_per_process) and len(rows) > most * count:
            raise UserError(
                f"{engine} holds about {most} worlds in one process, and has no room for "
                f"{len(rows):,} in {count}; use more workers"
            )
        in_process = workers == 1 or (count == 1 and len(engines) == 1)
        return Share(engine, rows, torch.device("cpu"), 0 if in_process else count)

    shares = list(map(share, engines, split_evenly(range(worlds), len(engines)), strict=True))
    count = sum(each.workers for each in shares)
    require_memory(count * _BYTES_PER_WORKER, f"workers is too large: {count:,} processes")
    return shares
