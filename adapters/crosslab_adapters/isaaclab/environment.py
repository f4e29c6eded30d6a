"""Where Isaac Lab is installed, and with which backends."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from crosslab.errors import UserError

REQUIREMENT = "isaaclab==3.0.0"
OMNIVERSE_BACKENDS = ("ovphysx", "isaacsim")
VARIABLE = "CROSSLAB_ISAACLAB_PYTHON"
LICENCE = "https://docs.omniverse.nvidia.com/dev-overview/latest/common/NVIDIA_Omniverse_License_Agreement.html"
WORKER_PATH = Path(__file__).parent
"""All that Isaac Lab's Python is shown of this environment."""


def default_folder() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share"
    return Path(data, "crosslab/isaaclab")


def python() -> Path:
    return Path(os.environ.get(VARIABLE) or default_folder() / "bin/python").expanduser().absolute()


def worker_command(module: str) -> tuple[list[str], dict[str, str]]:
    """Return the command line, and what to add to its environment."""
    command = [str(python()), "-P", "-s", "-m", f"lab_worker.{module}"]
    return command, {"PYTHONPATH": str(WORKER_PATH)}


def installed_version(backend: str) -> str | None:
    """As in `3.0.0+newton.1.6.1`, since the backend decides the physics."""
    found = _versions(python())
    both = "isaaclab" in found and backend in found
    return f"{found['isaaclab']}+{backend}.{found[backend]}" if both else None


def install_command(backend: str) -> tuple[str, ...]:
    extra = ("--omniverse", backend) if backend in OMNIVERSE_BACKENDS else ()
    return sys.executable, "-m", "crosslab_adapters.isaaclab.install", *extra


def require_nvidia(backend: str) -> None:
    # The driver's files, and WSL's, show the processor even where CUDA is hidden from a process.
    present = any(map(os.path.exists, ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"]))
    if backend in OMNIVERSE_BACKENDS and not present:
        raise UserError(
            f"{backend} is licensed only for machines with an NVIDIA processor, and this one "
            f"shows none; use the engine isaaclab or physx. See {LICENCE}"
        )


@cache
def _versions(interpreter: Path) -> dict[str, str]:
    if not (interpreter.is_file() and os.access(interpreter, os.X_OK)):
        return {}
    command, variables = worker_command("versions")
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return {} if done.returncode else json.loads(done.stdout.splitlines()[-1])
