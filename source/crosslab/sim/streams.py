"""Orders Warp's and the engines' CUDA work with torch's, on whichever stream the caller uses."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import torch
import warp as wp

_convert_stream = cache(wp.stream_from_torch)


def use_torch_stream(device: torch.device) -> AbstractContextManager[object]:
    """Return a context in which Warp launches on torch's current stream."""
    if device.type != "cuda":
        return nullcontext()
    return wp.ScopedStream(_convert_stream(torch.cuda.current_stream(device)), sync_enter=False)


@contextmanager
def use_default_stream(device: torch.device) -> Iterator[None]:
    """Run torch and Warp on the default stream, which Genesis and SAPIEN always use.

    The work is ordered after that of the caller's stream, and before what follows there.
    """
    if device.type != "cuda":
        yield
        return
    caller_stream = torch.cuda.current_stream(device)
    default_stream = torch.cuda.default_stream(device)
    default_stream.wait_stream(caller_stream)
    try:
        with torch.cuda.stream(default_stream), use_torch_stream(device):
            yield
    finally:
        caller_stream.wait_stream(default_stream)
