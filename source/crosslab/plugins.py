"""Engines, tasks and suites of checks, found through entry points. A task may also be a file."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from crosslab import task_files
from crosslab.errors import UserError, unknown_name

type Kind = Literal["check", "engine", "task"]


@cache
def _entries(kind: Kind) -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group=f"crosslab.{kind}s")}


def names(kind: Kind) -> list[str]:
    return sorted(_entries(kind))


def resolve(kind: Kind, typed: str) -> str:
    """Return the registered spelling of a name as someone typed it, such as ' PhysX'."""
    if not isinstance(typed, str):
        raise UserError(f"the {kind} must be one name, not {typed!r}")
    if kind == "task" and task_files.is_reference(typed):
        return task_files.resolve(typed)
    by_lower_case = {name.lower(): name for name in _entries(kind)}
    wanted = typed.strip().lower()
    if wanted not in by_lower_case:
        raise unknown_name(kind, wanted, names(kind))
    return by_lower_case[wanted]


def load(kind: Kind, name: str) -> Any:
    found = resolve(kind, name)
    return _entries(kind)[found].load() if found in _entries(kind) else task_files.load(found)
