"""What a check runs on, and what it gives back."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, cast

import mujoco
import numpy as np
import torch

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Worlds
from crosslab.sim.physics import Physics
from crosslab.sim.scene import Scene
from crosslab.sim.simulation import EnginePath, Simulation
from crosslab.sim.tensors import TensorLike

G = 9.81
PERIOD = 0.01


@dataclass(frozen=True)
class Measurement:
    quantity: str
    unit: str
    measured: float
    expected: float | None = None
    """None for a figure that is only reported, because engines may rightly differ in it."""
    tolerance: float = 0.0
    """Also how near another profile or device must come."""

    @property
    def passed(self) -> bool:
        if self.expected is None:
            return bool(np.isfinite(self.measured))
        return bool(abs(self.measured - self.expected) <= self.tolerance)


type Check = Callable[[Rig], Iterator[Measurement]]


def near(quantity: str, measured: Any, expected: Any, tolerance: float, unit: str) -> Measurement:
    """Compare numbers or arrays. Of an array, the element that is furthest off is kept."""
    got, wanted = np.broadcast_arrays(numbers(measured), numbers(expected))
    worst = np.abs(got - wanted).argmax()  # the first NaN, if there is one
    return Measurement(quantity, unit, float(got.flat[worst]), float(wanted.flat[worst]), tolerance)


def numbers(values: Any) -> Array:
    return np.asarray(values.cpu() if isinstance(values, torch.Tensor) else values, float)


@dataclass
class _Kept:
    figures: dict[object, list[Measurement]] = field(default_factory=dict)
    paths: list[EnginePath] = field(default_factory=list)
    built: dict[object, Any] = field(default_factory=dict)
    """What the running check has asked for."""
    spare: dict[object, Any] = field(default_factory=dict)
    """What the check before it asked for."""

    def end_check(self) -> None:
        unwanted = bool(self.spare)
        self.built, self.spare = {}, self.built
        if unwanted:
            gc.collect()  # a simulation has cycles, and may hold a process


@dataclass(frozen=True)
class Rig:
    """One engine. A scene is slow to build and large, so it is kept for the next check only."""

    engine: str
    device: str = "cpu"
    physics: Physics = field(default_factory=Physics)
    _kept: _Kept = field(default_factory=_Kept, repr=False)

    @property
    def repeat_floor(self) -> float:
        """How far, in m or rad, two equal runs may part. A GPU sums in no fixed order."""
        return 1e-5 if self.device == "cpu" else 5e-3

    @property
    def approximations(self) -> list[str]:
        """Those in force in any scene that this engine has run so far."""
        own = [path for path in self._kept.paths if path.engine == self.engine]
        return list(dict.fromkeys(text for path in own for text in path.approximations))

    def but(self, **changes: Any) -> Rig:
        """Return a rig with another engine, device or physics that shares what this one keeps."""
        return replace(self, **changes)

    def keep[Built](self, key: object, build: Callable[[], Built]) -> Built:
        key, kept = self._own(key), self._kept
        if key in kept.spare:
            kept.built[key] = kept.spare.pop(key)
        elif key not in kept.built:
            made = kept.built[key] = build()
            if isinstance(sim := getattr(made, "sim", made), Simulation):  # an env has one
                kept.paths.append(sim.path)
        return cast(Built, kept.built[key])

    def simulate(
        self, scene: Callable[[], Scene], worlds: int | Callable[[Scene], Worlds] = 1
    ) -> Simulation:
        """Return a simulation in its nominal state, which steps by `PERIOD`."""

        def build() -> Simulation:
            made = scene()
            return Simulation(
                made,
                self.engine,
                worlds if isinstance(worlds, int) else worlds(made),
                device=self.device,
                workers=1,
                period=PERIOD,
                physics=self.physics,
            )

        sim = self.keep((scene, worlds), build)
        sim.reset()
        return sim

    def measure(self, check: Check) -> list[Measurement]:
        key, kept = self._own(check), self._kept
        if key not in kept.figures:
            kept.figures[key] = list(check(self))
            kept.end_check()
        return kept.figures[key]

    def require(self, check: Check) -> None:
        if missed := [each for each in self.measure(check) if not each.passed]:
            raise AssertionError("\n".join(f"{self.engine}: {each}" for each in missed))

    def _own(self, key: object) -> object:
        return self.engine, self.device, self.physics, key


def spec(bodies: str, rest: str = "") -> mujoco.MjSpec:
    return mujoco.MjSpec.from_string(
        f"""<mujoco><compiler angle="radian"/>
        <option timestep="0.001" integrator="implicitfast" gravity="0 0 -{G}"/>
        <worldbody>{bodies}</worldbody>{rest}</mujoco>"""
    )


def advance(sim: Simulation, seconds: float, ctrl: TensorLike | None = None) -> None:
    for _ in range(round(seconds / sim.period)):
        sim.step(np.zeros(sim.model.nu) if ctrl is None else ctrl)


def state(model: mujoco.MjModel, **by_joint: tuple[Any, Any]) -> tuple[Array, Array]:
    """Return `qpos0` at rest, but for these joints' positions (None keeps it) and velocities."""
    data = mujoco.MjData(model)
    for name, (position, velocity) in by_joint.items():
        data.joint(name).qvel = velocity
        if position is not None:
            data.joint(name).qpos = position
    return data.qpos, data.qvel


def controls(model: mujoco.MjModel, **by_actuator: float) -> Array:
    ctrl = np.zeros(model.nu)
    ctrl[[model.actuator(name).id for name in by_actuator]] = list(by_actuator.values())
    return ctrl


def positions(sim: Simulation, *joints: str) -> Array:
    """Return (worlds, joints): each joint's first coordinate."""
    return numbers(sim.qpos)[:, [sim.model.joint(name).qposadr[0] for name in joints]]


def speeds(sim: Simulation, *joints: str) -> Array:
    return numbers(sim.qvel)[:, [sim.model.joint(name).dofadr[0] for name in joints]]


def wrench(sim: Simulation, body: str) -> Array:
    """Return (worlds, 6), averaged over the last step."""
    return numbers(sim.wrench(body)).mean(1)
