"""Many worlds of one scene in any engine, as tensors in MuJoCo's conventions."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Self

import mujoco
import numpy as np
import torch
import warp as wp
from torch import Tensor

from crosslab.errors import UserError, unknown_name
from crosslab.sim import registry
from crosslab.sim.buffers import lay_out
from crosslab.sim.compilation import announcing_compilation
from crosslab.sim.controllers import CONTROLLER_PERIOD, Controller
from crosslab.sim.engine import Worlds, naming
from crosslab.sim.force_filter import window_lengths
from crosslab.sim.graphs import start_warp
from crosslab.sim.health import bind_health_check
from crosslab.sim.kinematics import Kinematics
from crosslab.sim.memory import require_memory
from crosslab.sim.physics import Physics
from crosslab.sim.runner import Runner
from crosslab.sim.scene import Scene
from crosslab.sim.shares import Share, share_out
from crosslab.sim.stepper import StepperPlan
from crosslab.sim.streams import use_default_stream, use_torch_stream
from crosslab.sim.tensors import TensorLike, as_rows, assign, resolve_device


@dataclass(frozen=True)
class EnginePath:
    """What really simulated a result."""

    engine: str
    backend: str
    version: str
    device: str
    physics: Physics
    approximations: tuple[str, ...]


class Simulation:
    """Isolated worlds of a scene, or of an MJCF or URDF file. They start at rest at `qpos0`.

    Every tensor has a row per world, and those that are returned are the caller's to keep.
    A world that fails numerically reads NaN, and stays in `failed` until `set_state`.
    """

    def __init__(
        self,
        scene: Scene | mujoco.MjSpec | str | PathLike[str],
        engine: str | Sequence[str] = "mujoco",
        num_worlds: int | Worlds = 1,
        *,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        period: float | None = None,
        controller: Controller | None = None,
        physics: Physics = Physics(),  # noqa: B008 - frozen
    ) -> None:
        """`period` is the time that one `step` covers; by default, as little as is possible.

        With several engines, each takes an even share of the worlds, in the order given.
        """
        engines = registry.require_all_installed(engine)
        self.device = resolve_device(device)
        self.may_look = self.device.type == "cpu"
        """Whether a step may branch on a tensor's values. On a GPU, that would stall it."""
        self.scene = _as_scene(scene).edited(physics.apply)
        self.model, self._friction_scale = self.scene.model, physics.friction_scale
        if not isinstance(num_worlds, Worlds):
            registry.require_room(engines, "num_worlds", num_worlds)
            num_worlds = Worlds.nominal(self.scene, num_worlds)
        self.worlds, self.num_worlds = num_worlds, len(num_worlds)
        shares = share_out(engines, self.num_worlds, self.device, workers)
        self.workers = max(1, sum(share.workers for share in shares))
        self.worlds_of = {share.engine: share.worlds for share in shares}
        """By engine."""

        timestep = self.model.opt.timestep
        self.period = period or (CONTROLLER_PERIOD if controller else timestep)
        substeps = per_torque = _whole_multiple("the step", self.period, timestep)
        if controller:
            per_torque = _whole_multiple("the controller's period", CONTROLLER_PERIOD, timestep)
            _whole_multiple("the step", self.period, CONTROLLER_PERIOD)

        slots, block_size = lay_out(
            self.model,
            self.num_worlds,
            substeps=substeps,
            window=max(window_lengths(timestep)),
            command=controller.command_size(self.model) if controller else self.model.nu,
            wrenches=len(self.scene.wrench_probes),
            touches=len(self.scene.touch_probes),
        )
        require_memory(block_size, f"{self.num_worlds:,} worlds of {substeps:,} substeps a step")
        required_bytes = Counter({self.device: block_size})
        plans: dict[Share, StepperPlan] = {}
        self.paths: list[EnginePath] = []
        for share in shares:
            adapter = registry.adapter(share.engine)
            with naming(share.engine):
                translation = adapter.translate(self.scene, physics, share.device.type)
            required_bytes[share.device] += len(share.worlds) * translation.bytes_per_world
            version = str(registry.installed_version(share.engine))
            approximations = self.scene.approximations + translation.approximations
            found = (version, share.device.type, physics, approximations)
            self.paths.append(EnginePath(share.engine, adapter.backend, *found))
            plans[share] = StepperPlan(
                engine=adapter.engine,
                blueprint=translation.blueprint,
                worlds=self.worlds,
                slots=slots,
                model=self.model,
                controller=controller,
                compensate_floating_base=physics.compensate_floating_base,
                substeps=substeps,
                substeps_per_torque=per_torque,
                worlds_per_batch=adapter.worlds_per_batch if share.device.type == "cpu" else None,
            )
        for memory_device, byte_count in required_bytes.items():
            description = f"{self.num_worlds:,} worlds of this scene in {', '.join(engines)}"
            require_memory(byte_count, description, str(memory_device))
        start_warp()
        with announcing_compilation(engines), use_default_stream(self.device):
            self._runner = Runner(plans, block_size, self.device)
            self._buffers = slots.map(self._runner.view)
            arrays = self._buffers.map(wp.from_torch)
            self._paused = torch.zeros_like(self._buffers.failed)
            self._launch_health_check = bind_health_check(
                self.model, arrays, wp.from_torch(self._paused)
            )
            self.kinematics = Kinematics(self.model, self.worlds, arrays)
            self.reset()

    @property
    def path(self) -> EnginePath:
        if len(self.paths) > 1:
            raise UserError("a simulation with several engines has `paths`, not one `path`")
        return self.paths[0]

    @property
    def qpos(self) -> Tensor:
        return self._buffers.qpos.clone()

    @property
    def qvel(self) -> Tensor:
        return self._buffers.qvel.clone()

    @property
    def ctrl(self) -> Tensor:
        """What the actuators were given in the last substep."""
        return self._buffers.ctrl.clone()

    @property
    def fixture_pose(self) -> Tensor:
        return self._buffers.fixture_pose.clone()

    @property
    def failed(self) -> Tensor:
        return self._buffers.failed.clone()

    def wrench(self, body: str) -> Tensor:
        """Return (worlds, substeps, 6) contact force and torque, in and about the body's frame."""
        probe = _probe_index("wrench probe", body, list(self.scene.wrench_probes))
        return self._buffers.wrench[:, :, probe].clone()

    def peak_wrench(self, body: str) -> Tensor:
        """Return (worlds, 3, 2): for each of `WINDOWS`, the step's largest force and torque."""
        probe = _probe_index("wrench probe", body, list(self.scene.wrench_probes))
        return self._buffers.peak_wrench[:, probe].clone()

    def touch(self, name: str) -> Tensor:
        probe = _probe_index("touch probe", name, [each.name for each in self.scene.touch_probes])
        return self._buffers.touch[:, probe].clone()

    def step(self, ctrl: TensorLike | None = None) -> None:
        """Advance by `period`, holding `ctrl`: the controller's command, if there is one."""
        command = self._buffers.command
        if ctrl is not None:
            command.copy_(as_rows("ctrl", ctrl, command))
        elif command.numel():
            raise UserError(f"step needs a ctrl of shape {tuple(command.shape)}")
        self._check_health()
        self._runner.step()
        self._state_changed()

    def step_bare(self) -> None:
        """Run only the engines' own solvers for `period`, to time them. The state stays."""
        self._runner.step(bare=True)
        self._buffers.moved.fill_(True)

    def set_state(
        self, qpos: TensorLike, qvel: TensorLike | None = None, mask: TensorLike | None = None
    ) -> None:
        """Restart the masked worlds from a state, at rest by default. Their past is forgotten."""
        b, mask = self._buffers, self._mask(mask)
        position = as_rows("qpos", qpos, b.qpos)
        velocity = 0.0 if qvel is None else as_rows("qvel", qvel, b.qvel)
        for buffer in b.qpos, b.qpos_before:
            assign(buffer, mask, position)
        for buffer in b.qvel, b.qvel_before, b.qvel_after:
            assign(buffer, mask, velocity)
        for buffer in b.command, b.ctrl, b.wrench, b.recent_wrench, b.peak_wrench, b.touch:
            assign(buffer, mask, 0.0)
        b.failed.logical_and_(~mask)
        b.cleared.logical_or_(mask)
        b.moved.logical_or_(mask)
        self._state_changed(mask)

    def set_velocity(self, qvel: TensorLike, mask: TensorLike | None = None) -> None:
        """Push the masked worlds. Contacts, force means and accelerometers carry on."""
        b, mask = self._buffers, self._mask(mask)
        assign(b.qvel, mask, as_rows("qvel", qvel, b.qvel))
        b.moved.logical_or_(mask)
        self._state_changed(mask)

    def set_parameters(
        self,
        *,
        geom_friction: TensorLike | None = None,
        contact_time_constant: TensorLike | None = None,
        joint_friction: TensorLike | None = None,
        fixture_pose: TensorLike | None = None,
        gain_scale: TensorLike | None = None,
        mask: TensorLike | None = None,
    ) -> None:
        """Replace the masked worlds' parameters; `Buffers` gives their shapes."""
        given = {
            "geom_friction": geom_friction,
            "contact_time_constant": contact_time_constant,
            "joint_friction": joint_friction,
            "fixture_pose": fixture_pose,
            "gain_scale": gain_scale,
        }
        rows = {
            name: as_rows(name, value, getattr(self._buffers, name))
            for name, value in given.items()
            if value is not None
        }
        if "geom_friction" in rows:
            rows["geom_friction"] = rows["geom_friction"] * self._friction_scale
        mask = self._mask(mask)
        if self.may_look:
            for name, value in rows.items():
                _check_parameter(name, value[mask])
        for name, value in rows.items():
            assign(getattr(self._buffers, name), mask, value)
        self._buffers.retuned.logical_or_(mask)
        self.kinematics.invalidate(mask)

    def pause(self, mask: TensorLike) -> None:
        """Hold these worlds still, and no others. Their forces mean nothing meanwhile."""
        self._paused.copy_(self._mask(mask))

    def forget_history(self) -> None:
        """Clear each solver's memory, which no engine can export. The state stays."""
        for mask in self._buffers.cleared, self._buffers.moved, self._buffers.retuned:
            mask.fill_(True)

    def snapshot(self) -> dict[str, Tensor]:
        """Return the state of all worlds, and go on exactly as `restore` would from it."""
        self.forget_history()
        return {name: buffer.clone() for name, buffer in vars(self._buffers).items()}

    def restore(self, snapshot: dict[str, Tensor]) -> None:
        for name, value in snapshot.items():
            getattr(self._buffers, name).copy_(value)
        self._state_changed()

    def close(self) -> None:
        self._runner.close()

    def reset(self) -> None:
        """Give every world the scene's own parameters, and restart it at rest at `qpos0`."""
        model, models, variant = self.model, self.scene.models, self.worlds.variant
        fixtures = model.body_mocapid >= 0
        self.set_parameters(
            geom_friction=np.stack([each.geom_friction[:, 0] for each in models])[variant],
            contact_time_constant=np.stack([each.geom_solref[:, 0] for each in models])[variant],
            gain_scale=[1, 1],
            joint_friction=np.stack([each.dof_frictionloss for each in models])[variant],
            fixture_pose=np.hstack([model.body_pos[fixtures], model.body_quat[fixtures]]),
        )
        self.set_state(model.qpos0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_health(self) -> None:
        with use_torch_stream(self.device):
            self._launch_health_check()

    def _state_changed(self, worlds: Tensor | None = None) -> None:
        self._check_health()
        self.kinematics.invalidate(worlds)

    def _mask(self, mask: TensorLike | None) -> Tensor:
        if mask is None:
            return torch.ones_like(self._paused)
        if torch.as_tensor(mask).dtype != torch.bool:
            raise UserError("mask must hold True or False for each world, not world numbers")
        return as_rows("mask", mask, self._paused)


def _as_scene(source: Scene | mujoco.MjSpec | str | PathLike[str]) -> Scene:
    if isinstance(source, str | PathLike):
        return Scene.from_file(source)
    return source if isinstance(source, Scene) else Scene((source,))


def _check_parameter(name: str, values: Tensor) -> None:
    if not values.isfinite().all():
        raise UserError(f"{name} must be finite")
    # A negative `solref` is a stiffness.
    if name not in ("fixture_pose", "contact_time_constant") and (values < 0).any():
        raise UserError(f"{name} must not be negative")
    if name == "fixture_pose" and not values[..., 3:].any(-1).all():
        raise UserError("fixture_pose needs a position and then a quaternion that is not zero")


def _whole_multiple(name: str, duration: float, unit: float) -> int:
    count = round(duration / unit)
    if count < 1 or not math.isclose(count * unit, duration):
        raise UserError(f"{name}, {duration:g} s, is not a whole number of {unit:g} s timesteps")
    return count


def _probe_index(kind: str, name: str, names: list[str]) -> int:
    if name not in names:
        raise unknown_name(kind, name, names)
    return names.index(name)
