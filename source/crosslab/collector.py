"""Garbage collection in the processes that are crosslab's own."""

import gc


def collect_rarely() -> None:
    """By default, a fifth of the time to import torch goes on looking for garbage in it."""
    gc.set_threshold(100_000)
