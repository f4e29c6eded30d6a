"""Replays Warp launches without Isaac Lab's Python, which costs many times a small batch's step."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import warp as wp

wp.set_module_options({"enable_backward": False})


def captured(launches: Callable[[], None], device: wp.Device) -> Callable[[], None]:
    with patch.object(wp, "copy", partial(_copy, wp.copy)), wp.ScopedCapture(device) as capture:
        launches()
    return partial(wp.capture_launch, capture.graph)


def _copy(
    plain: Callable[..., None], to: wp.array, source: wp.array, *rest: Any, **more: Any
) -> None:
    """This Warp cannot capture a strided copy on a CPU, and articulations pass commands by one."""
    if to.is_contiguous or rest or more or to.ndim != 2 or to.dtype != wp.float32:
        plain(to, source, *rest, **more)
    else:
        wp.launch(_copy_rows, to.shape, [to, source], device=to.device)


@wp.kernel
def _copy_rows(to: wp.array2d[float], source: wp.array2d[float]) -> None:
    row, column = wp.tid()
    to[row, column] = source[row, column]
