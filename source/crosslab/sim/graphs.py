"""Starting Warp, and replaying its launches without Python."""

import gc
import os
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import warp as wp


@cache
def start_warp() -> None:
    wp.config.log_level = max(wp.config.log_level, wp.LOG_WARNING)
    # Warp's native code warns on stderr wherever there is no CUDA driver, at any log level.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
            wp.init()
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def on_device[Struct](kind: type[Struct], arrays: Mapping[str, object], device: Any) -> Struct:
    """Return a Warp struct with each of its array fields filled from the array of that name."""
    struct = kind()
    for name, variable in kind.vars.items():  # type: ignore[attr-defined]
        if name in arrays:
            setattr(struct, name, wp.array(arrays[name], dtype=variable.type.dtype, device=device))
    return struct


def captured(launches: Callable[[], object], device: str) -> Callable[[], None]:
    """Record the Warp launches of a function. Its Python runs now, and never again."""
    # The default stream cannot be captured, and a collection could free device memory meanwhile.
    stream = wp.Stream(device) if wp.get_device(device).is_cuda else None
    gc_was_enabled = gc.isenabled()
    gc.disable()
    try:
        with wp.ScopedStream(stream), wp.ScopedCapture(device=device) as capture:
            launches()
    finally:
        if gc_was_enabled:
            gc.enable()
    capture.graph.launches = launches  # keeps alive the arrays that the graph points into
    return partial(wp.capture_launch, capture.graph)
