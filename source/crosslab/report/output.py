"""A report's folder. Building it again removes only what the last build wrote."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crosslab.errors import UserError
from crosslab.learn import files

_LISTING = ".crosslab-report.json"


class Output:
    def __init__(self, folder: Path) -> None:
        self.folder, self.written = folder, list[str]()

    def path(self, name: str) -> Path:
        """Return where to write a file of the report."""
        self.written.append(name)
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def write(self, name: str, text: str) -> None:
        self.path(name).write_text(text, "utf-8")

    def write_json(self, name: str, value: object) -> None:
        self.write(name, json.dumps(value, indent=1, allow_nan=False) + "\n")


@contextmanager
def report_folder(folder: Path) -> Iterator[Output]:
    listing, output = folder / _LISTING, Output(folder)
    if listing.is_file():
        for name in files.read_json(listing)["files"]:
            # A report that came from someone else must not reach outside its folder.
            if (folder / name).resolve().is_relative_to(folder.resolve()):
                (folder / name).unlink(missing_ok=True)
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is neither empty nor an earlier report; change --out")
    files.write_json(listing, {"files": []})
    try:
        yield output
    finally:
        files.write_json(listing, {"files": output.written})
