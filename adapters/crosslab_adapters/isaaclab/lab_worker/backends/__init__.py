"""The little that Isaac Lab does not offer alike on all its physics backends."""

from .base import Backend
from .newton import Newton
from .physx import IsaacSim, OvPhysx

BACKENDS: dict[str, type[Backend]] = {"newton": Newton, "ovphysx": OvPhysx, "isaacsim": IsaacSim}

__all__ = ["BACKENDS", "Backend"]
