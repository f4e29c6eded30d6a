"""Steps MuJoCo worlds with `mujoco.batch`, one batch for each geometry variant."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import mujoco
import numpy as np
import warp as wp
from mujoco.batch import Batch, SimulationError

from crosslab.sim.buffers import Array, Buffers, on_host
from crosslab.sim.engine import INERTIAL_FIELDS, Engine, Worlds
from crosslab.sim.graphs import captured
from crosslab.sim.portable.culling import Culling, Socket
from crosslab_adapters.mujoco.blueprint import TOUCH_SLOT_SIZE, WRENCH_SIZE, Blueprint

_KEEPS_STATE_IN_DATA = int(mujoco.mjtEnableBit.mjENBL_SLEEP) | int(mujoco.mjtEnableBit.mjENBL_IPC)


class _Variant:
    """The worlds that share one model."""

    def __init__(self, model: mujoco.MjModel, rows: Array, worlds: Worlds) -> None:
        self.rows = rows
        persistent = bool(model.opt.enableflags & _KEEPS_STATE_IN_DATA)
        batch = self.batch = Batch(model, len(rows), nthread=1, persistent=persistent)
        self.qpos, self.qvel, self.ctrl = batch.qpos, batch.qvel, batch.ctrl
        self.sensors = batch.sensordata if model.nsensor else np.zeros((len(rows), 0))
        self.running: Array | None = None
        self._histories: dict[int, Array] = {}
        for field in INERTIAL_FIELDS:
            values = getattr(worlds, field)[rows]
            if (values != getattr(model, field)).any():
                batch.expand(field)[:] = values
        if any(batch.expanded(field) is not None for field in INERTIAL_FIELDS):
            batch.set_const()

    def step(self, recorded: Array, substeps: range) -> None:
        """`recorded` takes the first sensor values of each substep, for every variant's worlds."""
        batch, width = self.batch, recorded.shape[2]
        if len(substeps) == 1 or not width:
            batch.step(self.running, len(substeps))
            recorded[self.rows, substeps.start] = self.sensors[:, :width]
            return
        rows = self.rows if self.running is None else self.rows[self.running]
        # Unlike a loop of steps, this loads and stores each world's state once.
        history = self._histories.get(len(substeps))
        if history is None:
            history = np.zeros((len(self.rows), len(substeps), batch.model.nsensordata))
            self._histories[len(substeps)] = history
        try:
            out = {"sensordata": history[: len(rows)]}
            batch.rollout(len(substeps), record=out, ids=self.running, out=out)
        finally:  # an error in one world leaves the others' records sound
            recorded[rows, substeps.start : substeps.stop] = history[: len(rows), :, :width]

    def collide_only(self, geoms: Array | int) -> None:
        """`geoms` has a 1 for each that may collide, and a 0 for the others."""
        for mask, own in self._masks:
            np.multiply(geoms, own, out=mask)

    @cached_property
    def _masks(self) -> list[tuple[Array, Array]]:
        names = "geom_contype", "geom_conaffinity"
        return [(self.batch.expand(name), getattr(self.batch.model, name)) for name in names]

    def write(self, field: str, column: tuple[int, ...], values: Array) -> None:
        """Set a model field per world. One that never changes stays shared, which is faster."""
        index = (..., *column)
        nominal = getattr(self.batch.model, field)[index].astype(np.float32)
        if self.batch.expanded(field) is not None or (values != nominal).any():
            self.batch.expand(field)[index] = values


class MujocoEngine(Engine):
    def __init__(self, blueprint: Blueprint, worlds: Worlds, buffers: Buffers[wp.array]) -> None:
        self._buffers = on_host(buffers)
        self._touch_slots = blueprint.touch_slots
        self._variants = [
            _Variant(blueprint.models[index], np.flatnonzero(worlds.variant == index), worlds)
            for index in np.unique(worlds.variant)
        ]
        count, substeps, probes, _ = buffers.wrench.shape
        self._wrench_sensors = np.zeros((count, substeps, probes * WRENCH_SIZE))
        self._cull: Callable[[], None] | None = None
        if socket := Socket.find(blueprint.models):
            near = wp.ones((count, blueprint.models[0].ngeom), int, "cpu")
            cullings = [
                Culling(socket, v.batch.model, v.rows, buffers, near) for v in self._variants
            ]
            self._cull = captured(lambda: [each.update() for each in cullings], "cpu")
            self._near = near.numpy()

    def set_parameters(self, mask: wp.array) -> None:
        b = self._buffers
        for variant, _ in self._selected(mask):
            variant.write("geom_friction", (0,), b.geom_friction[variant.rows])
            variant.write("geom_solref", (0,), b.contact_time_constant[variant.rows])
            variant.write("dof_frictionloss", (), b.joint_friction[variant.rows])
            self._place_fixtures(variant)

    def clear_history(self, mask: wp.array) -> None:
        for variant, chosen in self._selected(mask):
            variant.batch.reset(chosen, stage=mujoco.mjtStage.mjSTAGE_NONE)
            self._place_fixtures(variant)

    def set_state(self, mask: wp.array) -> None:
        for variant, chosen in self._selected(mask):
            variant.qpos[chosen] = self._buffers.qpos[variant.rows[chosen]]
            variant.qvel[chosen] = self._buffers.qvel[variant.rows[chosen]]

    def step(self, substeps: range) -> None:
        with _no_log():
            if not self._cull:
                return self._step(substeps)
            for substep in substeps:
                self._cull()
                for variant in self._variants:
                    variant.collide_only(self._near[variant.rows])
                self._step(range(substep, substep + 1))

    def _step(self, substeps: range) -> None:
        b, recorded = self._buffers, self._wrench_sensors
        for variant in self._variants:
            rows = variant.rows
            if substeps.start == 0:
                skipped = b.skipped[rows]
                variant.running = np.flatnonzero(~skipped) if skipped.any() else None
            variant.ctrl[:] = b.ctrl[rows]
            try:
                variant.step(recorded, substeps)
            except SimulationError as error:
                b.failed[rows[error.ids]] = True
            b.qpos[rows], b.qvel[rows] = variant.qpos, variant.qvel

    def report(self) -> None:
        b = self._buffers
        if b.wrench.size:
            sensors = self._wrench_sensors.reshape(*b.wrench.shape[:3], WRENCH_SIZE // 3, 3)
            force, torque, point, origin = np.moveaxis(sensors[..., :4, :], -2, 0)
            in_world = np.stack([force, torque + np.cross(point - origin, force)], -2)
            b.wrench[:] = (in_world @ sensors[..., 4:, :].mT).reshape(b.wrench.shape)
        for variant in self._variants:
            # MuJoCo restarts a diverged world by itself, and only these counters tell.
            b.failed[variant.rows] |= variant.batch.warning[:, :, 1].any(1)
            start = self._wrench_sensors.shape[2]
            for probe, slots in enumerate(self._touch_slots):
                contacts = variant.sensors[:, start : start + slots * TOUCH_SLOT_SIZE]
                b.touch[variant.rows, probe] = contacts[:, 1::TOUCH_SLOT_SIZE].sum(1)
                b.failed[variant.rows] |= contacts[:, 0] > slots
                start += slots * TOUCH_SLOT_SIZE

    def step_bare(self, substeps: int) -> None:
        with _no_log():
            for variant in self._variants:
                if self._cull:
                    variant.collide_only(1)
                variant.batch.step(nstep=substeps)

    def _selected(self, mask: wp.array) -> list[tuple[_Variant, Array]]:
        chosen = mask.numpy()
        return [(each, chosen[each.rows]) for each in self._variants if chosen[each.rows].any()]

    def _place_fixtures(self, variant: _Variant) -> None:
        if variant.batch.model.nmocap:
            poses = self._buffers.fixture_pose[variant.rows]
            variant.batch.mocap_pos, variant.batch.mocap_quat = poses[..., :3], poses[..., 3:]


@contextmanager
def _no_log() -> Iterator[None]:
    """MuJoCo prints a warning and writes a log file for a world that `failed` already reports."""
    config = mujoco.MjLogConfig.get()
    before = config.logto_console, config.logto_file
    config.logto_console = config.logto_file = False
    config.set()
    try:
        yield
    finally:
        config.logto_console, config.logto_file = before
        config.set()
