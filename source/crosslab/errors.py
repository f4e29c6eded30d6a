"""Errors that are reported in one line, without a traceback."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral

SEED_LIMIT = 2**62
"""Torch's own limit, less what is added for each process."""


class UserError(ValueError):
    """A mistake in what was asked for. The message names the cause and the fix."""


class EngineError(RuntimeError):
    """An engine or its worker process broke down."""


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> UserError:
    """Return the error for a name that is not among `valid`, with the nearest one."""
    names = sorted(filter(None, valid))
    if not names:
        return UserError(f"unknown {kind} {name!r}; there are none")
    # A dotted name is also found by its last part: `gamma` suggests `ppo.gamma`.
    spellings = {each.rpartition(".")[2]: each for each in names} | {each: each for each in names}
    nearest = spellings[get_close_matches(name, spellings, n=1, cutoff=0)[0]]
    choices = f" (choose from {', '.join(names)})" if len(names) <= 8 else ""
    return UserError(f"unknown {kind} {name!r}; did you mean {nearest!r}?{choices}")


def differences(first: Mapping[str, object], second: Mapping[str, object], *words: str) -> str:
    """Return each differing key, then the first word, its first value, the second and the other."""
    return "; ".join(
        f"{key} {words[0]} {first.get(key)} {words[1]} {second.get(key)}"
        for key in sorted(first.keys() | second.keys())
        if first.get(key) != second.get(key)
    )


def require_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise UserError(f"{name} must be a whole number of at least {minimum}, not {value!r}")


def require_seed(seed: int) -> None:
    require_count("seed", seed, minimum=0)
    if seed >= SEED_LIMIT:
        raise UserError(f"seed must be below 2**62, not {seed}")
