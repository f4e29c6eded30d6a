"""The substep loop for one share of the worlds, in this process or in a worker."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import mujoco
import warp as wp

from crosslab.sim.buffers import Buffers, Slot
from crosslab.sim.controllers import Controller, find_fixed_base_dofs
from crosslab.sim.engine import Engine, Worlds
from crosslab.sim.force_filter import bind_force_filter
from crosslab.sim.graphs import captured, start_warp


@dataclass(frozen=True)
class StepperPlan:
    """All that is needed to build a stepper, in a form that can travel to a worker."""

    engine: str
    blueprint: Any
    worlds: Worlds
    slots: Buffers[Slot]
    model: mujoco.MjModel
    controller: Controller | None
    compensate_floating_base: bool
    substeps: int
    substeps_per_torque: int
    worlds_per_batch: int | None

    def share(self, worlds: range) -> StepperPlan:
        slots = self.slots.map(lambda slot: slot.rows(worlds))
        return replace(self, worlds=self.worlds.rows(worlds), slots=slots)


def build_steppers(plan: StepperPlan, address: int, device: str) -> list[Stepper]:
    worlds = range(len(plan.worlds))
    size = plan.worlds_per_batch or len(worlds)
    return [Stepper(plan.share(worlds[at : at + size]), address, device) for at in worlds[::size]]


class Stepper:
    """Owns an engine, its controller and its force filter."""

    def __init__(self, plan: StepperPlan, address: int, device: str) -> None:
        start_warp()
        with wp.ScopedDevice(device):  # Warp's own default is a GPU, wherever there is one
            self._build(plan, address, device)

    def _build(self, plan: StepperPlan, address: int, device: str) -> None:
        b = self._buffers = plan.slots.map(lambda slot: slot.view(address, device))
        self._engine: Engine = pkgutil.resolve_name(plan.engine)(plan.blueprint, plan.worlds, b)
        self._torque_at = range(0, plan.substeps, plan.substeps_per_torque)
        # The last substep stands alone, because accelerometers need the state before it.
        bounds = sorted({*self._torque_at, plan.substeps - 1, plan.substeps})
        self._stretches = [range(*pair) for pair in pairwise(bounds)]
        self._filter_forces = bind_force_filter(b, plan.model.opt.timestep)
        self._controller = None
        if plan.controller:
            compensated_dofs = find_fixed_base_dofs(plan.model) | plan.compensate_floating_base
            self._controller = plan.controller.bind(plan.model, b, compensated_dofs)

        parts = [self._control, self._keep_state, self._finish]
        self._step: Callable[[], None]
        self._device, self._substeps = device, plan.substeps
        if self._engine.capturable:
            self._step = captured(lambda: self._advance(*parts), device)
        else:
            graphs = [captured(part, device) for part in parts]
            self._step = lambda: self._advance(*graphs)
        # On a GPU, looking at the mask would stall the step.
        self._skipped = b.skipped.numpy() if device == "cpu" else None

    def step(self, bare: bool = False) -> None:
        if bare:
            self._step_bare()
        elif self._skipped is None or not self._skipped.all():
            self._step()

    def close(self) -> None:
        """Free the engine now. Its graphs refer back to this stepper, which would delay that."""
        self._engine.close()
        vars(self).clear()

    @cached_property
    def _step_bare(self) -> Callable[[], None]:
        step = partial(self._engine.step_bare, self._substeps)
        return captured(step, self._device) if self._engine.capturable else step

    def _advance(
        self,
        control: Callable[[], None],
        keep_state: Callable[[], None],
        finish: Callable[[], None],
    ) -> None:
        engine, b = self._engine, self._buffers
        engine.set_parameters(b.retuned)
        engine.clear_history(b.cleared)
        engine.set_state(b.moved)
        for stretch in self._stretches:
            if stretch.start in self._torque_at:
                control()
            if stretch is self._stretches[-1]:
                keep_state()
            engine.step(stretch)
        engine.report()
        finish()

    def _control(self) -> None:
        if self._controller:
            self._controller()
        else:
            wp.copy(self._buffers.ctrl, self._buffers.command)

    def _keep_state(self) -> None:
        b = self._buffers
        wp.copy(b.qpos_before, b.qpos)
        wp.copy(b.qvel_before, b.qvel)

    def _finish(self) -> None:
        b = self._buffers
        self._filter_forces()
        wp.copy(b.qvel_after, b.qvel)
        for mask in b.retuned, b.cleared, b.moved:
            mask.zero_()
