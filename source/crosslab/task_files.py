"""Tasks that are named as `path/to/file.py:Name`.

A run stores that name. So that opening a downloaded run cannot run code, a stored name is followed
only to a file that this user has named before.
"""

import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from crosslab.digest import digest
from crosslab.errors import UserError, unknown_name

FOLDERS: set[Path] = set()
"""Those of the files loaded so far. A task's helpers there count as its source."""
_named_here: set[Path] = set()


def is_reference(text: str) -> bool:
    return ".py:" in text or text.strip().endswith(".py")


def resolve(typed: str, folder: Path = Path()) -> str:
    """Return the reference with its absolute path. A relative one starts from `folder`."""
    path, name = _split(typed.strip())
    path = (folder / path.expanduser()).resolve()
    if not path.is_file():
        raise UserError(f"there is no task file at {path}")
    if not name:
        raise UserError(f"name the task's class too, as in {path.name}:MyTask")
    return f"{path}:{name}"


def load(typed: str) -> Any:
    """Import the file under its own name, beside its helpers, so that workers can import it too."""
    path, name = _split(resolve(typed))
    if path.parent not in FOLDERS:
        FOLDERS.add(path.parent)
        sys.path.append(str(path.parent))  # last, so that it hides no installed package
    found = None if "." in path.stem else find_spec(path.stem)
    if not (found and found.origin and Path(found.origin).resolve() == path):
        raise UserError(f"`import {path.stem}` would not find {path}; rename the file")
    module = import_module(path.stem)
    classes = [key for key, value in vars(module).items() if isinstance(value, type)]
    if name not in classes:
        own = [key for key in classes if getattr(module, key).__module__ == module.__name__]
        raise UserError(f"{path}: {unknown_name('class', name, own)}")
    if path not in _named_here:
        _named_here.add(path)
        with suppress(OSError):  # without a home folder, each command needs `--task`
            _mark(path).parent.mkdir(parents=True, exist_ok=True)
            _mark(path).write_text(f"{path}\n")
    return getattr(module, name)


def was_named_before(reference: str) -> bool:
    path = _split(reference)[0]
    return path in _named_here or _mark(path).is_file()


def _split(reference: str) -> tuple[Path, str]:
    stem, found, name = reference.rpartition(".py:")
    return (Path(f"{stem}.py"), name) if found else (Path(reference), "")


def _mark(path: Path) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "crosslab" / "task-files" / digest(str(path))
