"""Genesis, started once and quietly, without its changes to the rest of the program."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from typing import Any

import numpy as np
import warp as wp

from crosslab.errors import UserError
from crosslab.sim.opengl import prepare_for_opengl

prepare_for_opengl()  # Genesis loads it even without a viewer
_excepthook = sys.excepthook
os.environ.setdefault("QD_ENABLE_PYBUF", "0")  # or its compiler announces any wrapped stdout
with redirect_stdout(StringIO()):
    import genesis as gs
    from genesis.utils.misc import qd_to_torch
sys.excepthook = _excepthook

__all__ = ["building", "gs", "live_view"]


@contextmanager
def building(device: wp.Device) -> Iterator[None]:
    backend = gs.cuda if device.is_cuda else gs.cpu
    if device.ordinal > 0:
        raise UserError("genesis runs on the first GPU; choose it with CUDA_VISIBLE_DEVICES")
    if not gs._initialized:
        gs.init(backend=backend, logging_level="error")
    elif gs.backend != backend:
        raise UserError(f"genesis already runs on {gs.backend.name} in this process, not {device}")
    random_state = np.random.get_state()  # building a scene draws from it
    try:
        yield
    finally:
        np.random.set_state(random_state)


def live_view(array: Any) -> wp.array:
    """Return one of the solver's arrays, with the world as its first index."""
    return wp.from_torch(qd_to_torch(array, transpose=True, copy=False))
