"""Refuses what cannot fit in memory, from an estimate and not by running out."""

import os
from pathlib import Path

import warp as wp

from crosslab.errors import UserError
from crosslab.sim.graphs import start_warp


def memory_bytes() -> int:
    """The machine's, or the limit of a container or a scheduler's job."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    group = Path(Path("/proc/self/cgroup").read_text().splitlines()[-1].partition("::/")[2])
    for level in group, *group.parents:
        file = "/sys/fs/cgroup" / level / "memory.max"
        if file.is_file() and (text := file.read_text().strip()).isdecimal():
            limits.append(int(text))
    return min(limits)


def require_memory(needed: int, what: str, device: str = "cpu") -> None:
    if device.startswith("cuda"):
        start_warp()
        present, owner = wp.get_device(device).total_memory, device
    else:
        present, owner = memory_bytes(), "this machine"
    if needed > present:
        raise UserError(
            f"{what} need over {needed // 10**9:,} GB of memory, "
            f"and {owner} has {present / 1e9:,.0f}"
        )
