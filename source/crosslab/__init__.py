"""Train a robot policy in one physics engine and measure how it does in the others."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from crosslab import gym_ids
from crosslab.errors import UserError

if TYPE_CHECKING:
    from crosslab.api import diagnose, evaluate, play
    from crosslab.env.factory import make
    from crosslab.env.wrappers.sb3 import Sb3VecEnv as Sb3VecEnv
    from crosslab.sim.simulation import Simulation
    from crosslab.study.analysis.frames import load_results

__all__ = [
    "Simulation",
    "UserError",
    "diagnose",
    "evaluate",
    "load_results",
    "make",
    "play",
]

gym_ids.register()

# Resolved on first use, so that `import crosslab` loads neither torch nor an engine.
_HOMES = {
    **dict.fromkeys(["diagnose", "evaluate", "play"], "crosslab.api"),
    "Sb3VecEnv": "crosslab.env.wrappers.sb3",
    "load_results": "crosslab.study.analysis.frames",
    "make": "crosslab.env.factory",
    "Simulation": "crosslab.sim.simulation",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crosslab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
