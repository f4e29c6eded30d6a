"""The per-world arrays that a simulation, its steppers and their engines share."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import warp as wp
from numpy.typing import NDArray

type Array = NDArray[Any]


@dataclass(frozen=True)
class Buffers[T]:
    """Each array has a row per world, is float32 or bool, and follows MuJoCo's conventions.

    Checkpoints store these arrays by name.
    """

    # Masks that the core sets and an engine reads.
    retuned: T
    """The parameters below changed."""
    cleared: T
    """The world must forget its past: warm starts, cached contacts, failures."""
    moved: T
    """`qpos` and `qvel` were overwritten."""
    skipped: T
    """Nobody needs this world's next step. Its `qpos` and `qvel` must stay as they are."""

    geom_friction: T
    """(ngeom,) sliding friction, combined between geoms by MuJoCo's rule."""
    contact_time_constant: T
    """(ngeom,) the first value of MuJoCo's `solref`. Rigid contact ignores it."""
    joint_friction: T
    """(nv,) MuJoCo's `frictionloss`."""
    fixture_pose: T
    """(nmocap, 7) position and wxyz quaternion of each mocap body."""
    ctrl: T

    # Written by the engine.
    qpos: T
    qvel: T
    wrench: T
    """(substeps, probes, 6) force and torque on a body, in its axes and about its origin."""
    touch: T
    """(probes,) normal force during the last substep."""
    failed: T
    """Set, never cleared, by an engine that diverged or dropped contacts."""

    # The core's own.
    command: T
    gain_scale: T
    """(2,) factors on the controller's stiffnesses and dampings."""
    qpos_before: T
    """State before the last substep, and velocity after it, for accelerometers."""
    qvel_before: T
    qvel_after: T
    recent_wrench: T
    """(window, probes, 6) the last substeps, oldest first, for means that span steps."""
    peak_wrench: T
    """(probes, 3, 2) largest force and torque norm of the step: raw, and of each mean."""

    def map[U](self, convert: Callable[[T], U]) -> Buffers[U]:
        return Buffers(**{f.name: convert(getattr(self, f.name)) for f in fields(self)})


class Slot(NamedTuple):
    """Where one array lies in the block that holds them all."""

    offset: int
    shape: tuple[int, ...]
    is_mask: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * (1 if self.is_mask else 4)

    def rows(self, worlds: range) -> Slot:
        row_bytes = self.nbytes // self.shape[0]
        offset = self.offset + worlds.start * row_bytes
        return Slot(offset, (len(worlds), *self.shape[1:]), self.is_mask)

    def view(self, address: int, device: str) -> wp.array:
        """Return this array of the block at `address`, which the caller keeps alive."""
        dtype = wp.bool if self.is_mask else wp.float32
        return wp.array(ptr=address + self.offset, dtype=dtype, shape=self.shape, device=device)


def lay_out(
    model: Any,
    worlds: int,
    *,
    substeps: int,
    window: int,
    command: int,
    wrenches: int,
    touches: int,
) -> tuple[Buffers[Slot], int]:
    """Return each array's slot, and the size of the block in bytes."""
    row_shapes = Buffers[tuple[int, ...]](
        retuned=(),
        cleared=(),
        moved=(),
        skipped=(),
        geom_friction=(model.ngeom,),
        contact_time_constant=(model.ngeom,),
        joint_friction=(model.nv,),
        fixture_pose=(model.nmocap, 7),
        ctrl=(model.nu,),
        qpos=(model.nq,),
        qvel=(model.nv,),
        wrench=(substeps, wrenches, 6),
        touch=(touches,),
        failed=(),
        command=(command,),
        gain_scale=(2,),
        qpos_before=(model.nq,),
        qvel_before=(model.nv,),
        qvel_after=(model.nv,),
        recent_wrench=(window, wrenches, 6),
        peak_wrench=(wrenches, 3, 2),
    )
    size = 0

    def place(row_shape: tuple[int, ...]) -> Slot:
        nonlocal size
        slot = Slot(size, (worlds, *row_shape), is_mask=not row_shape)
        size += math.ceil(slot.nbytes / 64) * 64
        return slot

    return row_shapes.map(place), size


def on_host(buffers: Buffers[wp.array]) -> Buffers[Array]:
    """Return live NumPy views, for an engine that runs on the CPU."""
    return buffers.map(lambda array: array.numpy())
