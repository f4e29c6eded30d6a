"""What the two environments say to each other. Both import it.

The parent sends a `Plan`, and then the names of `Lab`'s methods with their arguments. Each gets one
reply. Paths are those of the USD file, and arrays follow MuJoCo's conventions.
"""

from collections.abc import Buffer
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

type Arrays = dict[str, NDArray[Any]]


class Joint(TypedDict):
    at: int
    """In `qpos`."""
    dof: int
    zero: float
    """The `qpos` at which USD's position is zero."""
    inside: float
    """A position within its limits."""


class Inertia(TypedDict):
    """Each has a row per world."""

    mass: list[float]
    centre: list[list[float]]
    tensor: list[list[float]]


class AssetPlan(TypedDict):
    path: str
    articulated: bool
    free_joint: Joint | None
    has_root_wrench: bool
    """Whether `effort` can be nonzero on its free joint."""
    fixture: int
    """Its row of `fixture_pose`, or -1."""
    joints: dict[str, Joint]
    links: dict[str, Inertia]
    """Those that move, from the root."""


class SensorPlan(TypedDict):
    link: str
    rows: list[str]
    """The link's shapes, or the link alone."""
    columns: list[str]
    wrench_probe: int
    """Or -1."""
    touch_probes: list[list[list[bool]]]
    """(probes, rows, columns) the pairs that each one sums."""


class Plan(TypedDict):
    backend: str
    device: str
    usd: str
    timestep: float
    gravity: list[float]
    solver: dict[str, Any]
    assets: list[AssetPlan]
    shapes: list[str]
    sensors: list[SensorPlan]
    sizes: dict[str, int]


def record(sizes: dict[str, int]) -> np.dtype[np.void]:
    """Return the layout of the shared memory."""
    worlds, nv, shapes = sizes["worlds"], sizes["nv"], sizes["ngeom"]
    rows = {
        "friction": [shapes],
        "time_constant": [shapes],
        "joint_friction": [nv],
        "fixture_pose": [sizes["nmocap"], 7],
        "target": [nv],
        "target_velocity": [nv],
        "effort": [nv],
        "drive_damping": [nv],
        "qpos": [sizes["nq"]],
        "qvel": [nv],
        "wrench": [sizes["wrenches"], 6],
        "touch": [sizes["touches"]],
    }
    numbers = [(name, np.float32, (worlds, *row)) for name, row in rows.items()]
    return np.dtype([*numbers, ("mask", bool, (worlds,)), ("failed", bool, (worlds,))])


def views(layout: np.dtype[np.void], memory: Buffer) -> Arrays:
    block = np.ndarray((), layout, memory)
    return {name: block[name] for name in layout.names or ()}


def leaf(path: str) -> str:
    """Return the name by which Isaac Lab knows a prim."""
    return path.rpartition("/")[2]


def in_each_world(path: str) -> str:
    return "{ENV_REGEX_NS}" + path
