"""Prints the versions of Isaac Lab and its backends, without importing any of them."""

import json
import os
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path


def main() -> None:
    found = {}
    # Isaac Sim's own Python knows it by this folder, not as a package.
    if folder := os.environ.get("ISAAC_PATH"):
        with suppress(OSError):
            found["isaacsim"] = Path(folder, "VERSION").read_text().partition("+")[0].strip()
    for package in "isaaclab", "newton", "ovphysx", "isaacsim":
        with suppress(PackageNotFoundError):
            found[package] = version(package)
    print(json.dumps(found))


if __name__ == "__main__":
    main()
