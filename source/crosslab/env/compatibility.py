"""Tables that keep the settings and hashes of format 1 files valid."""

from collections.abc import Mapping
from typing import Any

NEUTRAL_SETTINGS: Mapping[str, Any] = {
    "physics.friction_cone": None,
    "physics.compensate_floating_base": True,
}
"""Settings that format 1 lacks, each at the value that reproduces its behaviour."""

CHANGED_DEFAULTS = ("physics.rigid_solver", "physics.contact_time_constant", *NEUTRAL_SETTINGS)
"""Settings whose default differs from that of format 1, in some task."""
FORMAT_1_FORCE_PENALTY = 10.0

RELEASED_SOURCE_DIGESTS: Mapping[str, str] = {
    "8bb9c59321ed4573": "60ecba1d7f209cf0",  # reach
    "5e4984dda6bb4ac2": "8f95d9ad1a97b3ca",  # push
    "aba810fb718ce587": "dcb9a78029d43661",  # grasp
    "99bdea7f09af7a91": "228c0ccbd564ede2",  # insertion
    "6ad057012dfdab11": "ca46612374c38c9c",  # kangaroo
}
"""The digest that runs store, by the digest of today's equivalent source of a shipped task.

After an edit that preserves a task's behaviour, replace its key. Otherwise remove its entry.
"""


def add_neutral_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored flat config, with each setting that it predates at its neutral value."""
    return {**config, **{k: v for k, v in NEUTRAL_SETTINGS.items() if k not in config}}


def omit_neutral_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a flat config as it is hashed, so that a new setting changes no stored hash."""
    return {k: v for k, v in config.items() if (k, v) not in NEUTRAL_SETTINGS.items()}
