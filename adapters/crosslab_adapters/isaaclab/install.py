"""Installs Isaac Lab in an environment of its own, where crosslab finds it."""

import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from crosslab.errors import UserError
from crosslab_adapters.isaaclab import environment

# Isaac Lab requires this Omniverse package, but needs it only to download assets.
_LEFT_OUT = "omniverseclient"
_PYTHON = "3.12"
"""The only one that Isaac Lab takes. uv fetches it if there is none on the path."""


def install(folder: Path, omniverse: Sequence[str]) -> None:
    for backend in omniverse:
        environment.require_nvidia(backend)
    is_environment = (folder / "pyvenv.cfg").is_file()
    if folder.exists() and not is_environment and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} holds something else; change --folder")
    if omniverse:
        print(f"NVIDIA's licence covers {' and '.join(omniverse)}: {environment.LICENCE}")
    print(f"Installing Isaac Lab in {folder}. The first time, this takes 8 GB of disk.", flush=True)

    _uv("venv", "--no-project", "--seed", "--allow-existing", "--python", _PYTHON, folder)
    wanted = environment.REQUIREMENT.replace("==", f"[{','.join(omniverse)}]==")
    with tempfile.NamedTemporaryFile("w") as excluded:
        print("" if omniverse else _LEFT_OUT, file=excluded, flush=True)
        options = ["--compile-bytecode", "--excludes", excluded.name]
        _uv("pip", "install", "--python", folder / "bin/python", *options, wanted)


def _uv(*arguments: str | Path) -> None:
    subprocess.run([find_uv_bin(), "--no-config", "--quiet", *arguments], check=True)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(prog="isaaclab.sh", description=__doc__, allow_abbrev=False)
    default = environment.default_folder()
    parser.add_argument("--folder", type=Path, default=default, help=f"default: {default}")
    parser.add_argument(
        "--omniverse",
        nargs="+",
        choices=environment.OMNIVERSE_BACKENDS,
        default=[],
        help="also install these PhysX backends, which NVIDIA licenses for its own processors only",
    )
    options = parser.parse_args(arguments)
    folder = options.folder.expanduser().absolute()
    try:
        install(folder, options.omniverse)
    except UserError as error:
        print(f"crosslab: {error}", file=sys.stderr)
        return 2
    except (subprocess.CalledProcessError, OSError) as error:
        print(f"crosslab: the installation failed: {error}", file=sys.stderr)
        return 1
    if (python := folder / "bin/python") != environment.python():
        print(f"For crosslab to find it, set {environment.VARIABLE} to {python}")
    print("Done. `crosslab doctor` checks it.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
