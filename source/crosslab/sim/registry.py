"""Which engines exist, and which of them can run here."""

import shlex
import sys
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from crosslab import plugins
from crosslab.errors import UserError, require_count
from crosslab.settings import typed_names
from crosslab.sim.engine import Adapter
from crosslab.sim.memory import require_memory


def adapter(engine: str) -> Adapter:
    found: Adapter = plugins.load("engine", engine)
    return found


def installed_version(engine: str) -> str | None:
    if elsewhere := adapter(engine).elsewhere:
        return elsewhere.version()
    try:
        return version(adapter(engine).package)
    except PackageNotFoundError:
        return None


def installed_engines() -> list[str]:
    return [engine for engine in plugins.names("engine") if installed_version(engine)]


def install_command(engine: str) -> str:
    if elsewhere := adapter(engine).elsewhere:
        return shlex.join(elsewhere.install_command)
    return shlex.join([sys.executable, "-m", "pip", "install", adapter(engine).requirement])


def require_installed(typed: str) -> str:
    """Return the engine's registered name, or raise with what is wrong and how to fix it."""
    engine = plugins.resolve("engine", typed)
    if not installed_version(engine):
        raise UserError(f"the engine {engine!r} is not installed; run: {install_command(engine)}")
    return engine


def require_all_installed(typed: str | Sequence[str]) -> list[str]:
    """Return the registered names of one engine, or of a list of different ones."""
    names: Sequence[Any] = typed if isinstance(typed, list | tuple) else [typed]
    names = typed_names(names) if all(isinstance(name, str) for name in names) else names
    engines = [require_installed(name) for name in names]
    if not engines or len(set(engines)) < len(engines):
        raise UserError(f"name one engine, or several different ones, not {typed!r}")
    return engines


def chosen_engines(typed: str | Sequence[str]) -> list[str]:
    """Return the engines of a list as people type it. `all` is each installed one."""
    names = typed_names([typed] if isinstance(typed, str) else typed)
    if not names:
        raise UserError("--engines needs a name, or `all`")
    if [name.lower() for name in names] == ["all"]:
        return installed_engines()
    return list(dict.fromkeys(map(require_installed, names)))


def share_a_solver(first: str, second: str) -> bool:
    """An engine that is no longer registered can only be named by the other."""
    known = set(plugins.names("engine"))
    pairs = (first, second), (second, first)
    return any(one in known and other in adapter(one).shares_solver_with for one, other in pairs)


def require_room(engines: Sequence[str], name: str, worlds: int) -> None:
    require_count(name, worlds)
    needed = worlds * sum(adapter(engine).bytes_per_world for engine in engines) // len(engines)
    require_memory(needed, f"{name} is too large: {worlds:,} worlds in {', '.join(engines)}")
