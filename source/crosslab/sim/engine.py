"""What an engine must provide. Everything else is derived in the core, once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
import warp as wp

from crosslab.errors import UserError
from crosslab.sim.buffers import Array, Buffers
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene


@dataclass(frozen=True)
class Worlds:
    """What is fixed about each world when it is built. Each array has a row per world."""

    variant: Array
    body_mass: Array
    body_ipos: Array
    """The centre of mass, in the body's frame."""
    body_inertia: Array
    """Principal moments, about the model's own principal axes."""

    @classmethod
    def nominal(cls, scene: Scene, count: int) -> Worlds:
        """Return worlds that take the scene's variants in turn."""
        variant = np.arange(count) % len(scene.variants)
        return cls.of_variants(scene, variant)

    @classmethod
    def of_variants(cls, scene: Scene, variant: Array) -> Worlds:
        def per_world(field: str) -> Array:
            return np.stack([getattr(model, field) for model in scene.models])[variant]

        return cls(variant, *map(per_world, INERTIAL_FIELDS))

    def __len__(self) -> int:
        return len(self.variant)

    def rows(self, worlds: range | Array) -> Worlds:
        return Worlds(*(getattr(self, field.name)[worlds] for field in fields(self)))


INERTIAL_FIELDS = ("body_mass", "body_ipos", "body_inertia")


class Engine(ABC):
    """Isolated worlds in one physics engine, read and written through `Buffers`.

    One step calls `set_parameters`, `clear_history` and `set_state` with their masks, which are
    often empty, then `step` until all substeps are done, then `report`. In the first step every
    mask is full.
    """

    capturable: ClassVar[bool] = False
    """The methods launch Warp kernels and nothing else, so a step can be replayed as a graph."""

    @abstractmethod
    def __init__(self, blueprint: Any, worlds: Worlds, buffers: Buffers[wp.array]) -> None: ...

    @abstractmethod
    def set_parameters(self, mask: wp.array) -> None:
        """Take `geom_friction`, `contact_time_constant`, `joint_friction` and `fixture_pose`."""

    @abstractmethod
    def clear_history(self, mask: wp.array) -> None:
        """Make the worlds behave like new ones. `set_state` follows for each of them."""

    @abstractmethod
    def set_state(self, mask: wp.array) -> None:
        """Take `qpos` and `qvel`."""

    @abstractmethod
    def step(self, substeps: range) -> None:
        """Hold `ctrl` for these substeps, then give `qpos` and `qvel`."""

    @abstractmethod
    def report(self) -> None:
        """Give `wrench` for every substep, `touch` and `failed`."""

    @abstractmethod
    def step_bare(self, substeps: int) -> None:
        """Call the engine's own step and nothing else. `crosslab bench` measures against this."""

    def close(self) -> None:  # noqa: B027 - few need it
        """Let go of what must not wait for the garbage collector."""


@dataclass(frozen=True)
class Translation:
    """A scene in an engine's terms."""

    blueprint: Any
    """Picklable, because it travels to worker processes and a spec cannot."""
    approximations: tuple[str, ...] = ()
    """Where the engine knowingly departs from the scene."""
    bytes_per_world: int = 0
    """A low estimate for this scene, on the device of the physics."""


@dataclass(frozen=True)
class Elsewhere:
    """For an engine that is installed in an environment of its own."""

    version: Callable[[], str | None]
    """None if it is missing."""
    install_command: tuple[str, ...]


@dataclass(frozen=True)
class Adapter:
    """An engine's entry point. It must import without the engine's own package."""

    summary: str
    package: str
    """The distribution whose version identifies the engine in results."""
    requirement: str
    """What to give `pip install`."""
    backend: str
    devices: tuple[str, ...]
    """Where its physics can run: "cpu", "cuda" or both."""
    bytes_per_world: int
    """The least that a world takes, by which a count that cannot fit is refused at once."""
    translate: Callable[[Scene, Physics, str], Translation]
    """Takes one of `devices` too. Raises `Unsupported` for what the engine cannot honour."""
    engine: str
    """What builds the `Engine`, as "module:name". It is imported only where it runs."""
    relative_cost: float = 2.0
    """About how many times as long as in MuJoCo a training takes on a CPU. For estimates only."""
    worlds_per_process: int | None = None
    """The most that it holds on a CPU. The default number of workers heeds it."""
    worlds_per_batch: int | None = None
    """On a CPU, each so many get an engine of their own, and take their whole step before the next
    begin. That keeps large worlds in the processor's cache between substeps."""
    kernel_cache: str | None = None
    """A folder that gains files while it compiles kernels, if not with Warp."""
    soft_contact: bool = True
    """False if contact is rigid, and so has no time constant."""
    shares_solver_with: tuple[str, ...] = ()
    """Engines that run the same algorithms, so that training in one does not hold out the other."""
    elsewhere: Elsewhere | None = None
    find_cuda_problem: Callable[[], str | None] = lambda: None
    """Returns what this machine lacks for the engine's CUDA path, apart from a GPU."""


class Unsupported(UserError):
    """The scene has an element that an engine cannot simulate."""


@contextmanager
def naming(engine: str) -> Iterator[None]:
    """Complete the message of an adapter's `Unsupported`."""
    try:
        yield
    except Unsupported as error:
        raise Unsupported(f"{engine} cannot simulate {error}") from None
