"""The software and hardware that a run or a result came from."""

import platform
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from crosslab.sim.workers import usable_cores

_PACKAGES = ("crosslab", "mujoco", "numpy", "rsl-rl-lib", "torch", "warp-lang")


def provenance() -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()} | {p: version(p) for p in _PACKAGES},
        "git_commit": _git_commit(),
        "hardware": {
            "system": platform.platform(),
            "processor": _processor(),
            "cores": usable_cores(),
            "gpus": [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())],
        },
    }


def _git_commit() -> str | None:
    """Return the commit of the checkout that crosslab runs from, if it runs from one."""
    checkout = Path(__file__).parents[3]
    if not (checkout / ".git").exists():
        return None
    command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--abbrev=40"]
    try:
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except FileNotFoundError:
        return None


def _processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
