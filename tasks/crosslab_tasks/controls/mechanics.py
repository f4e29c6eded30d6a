"""Sliding, a drop, a hinge and a collision chain, side by side in one scene."""

from collections.abc import Iterator
from math import pi, sqrt

import numpy as np
from scipy.special import ellipk

from crosslab.conformance.rig import (
    G,
    Measurement,
    Rig,
    advance,
    near,
    numbers,
    positions,
    spec,
    speeds,
    state,
    wrench,
)
from crosslab.sim.scene import Scene

_FRICTION, _RADIUS, _DROP, _ARM, _GAP = 0.4, 0.05, 0.2, 0.25, 1e-4
_CHAIN = "first", "second", "third"


def scene() -> Scene:
    def on_rail(name: str, x: float, y: float, group: int) -> str:
        return f"""<body name="{name}" pos="{x} {y} 1">
            <joint name="{name}" type="slide" axis="1 0 0"/>
            <geom size="{_RADIUS}" mass="1" contype="{group}" conaffinity="{group}"/></body>"""

    on_floor = f'friction="{_FRICTION}" contype="0"'
    bodies = f"""
      <geom type="plane" size="5 5 1" friction="{_FRICTION}" conaffinity="0"/>
      <body name="box" pos="0 0 .02"><freejoint name="box"/>
        <geom type="box" size=".1 .1 .02" mass="2" {on_floor}/></body>
      <body name="ball" pos="0 1 {_RADIUS + _DROP}"><freejoint/>
        <geom size="{_RADIUS}" mass="1" {on_floor}/></body>
      <body pos="0 2 1"><joint name="hinge" axis="0 1 0"/>
        <inertial pos="0 0 -{_ARM}" mass="1" diaginertia=".01 .01 .01"/></body>
      {"".join(on_rail(name, 0.12 * k, 3, 2) for k, name in enumerate(_CHAIN))}
      <geom pos="{2 * _RADIUS + _GAP} 4 1" size="{_RADIUS}" contype="4" conaffinity="4"/>
      {on_rail("near", 0, 4, 4)}"""
    return Scene((spec(bodies),), wrench_probes=("box", "ball", "near"))


def sliding(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(scene)
    advance(sim, 0.1)
    sim.set_velocity(state(sim.model, box=(None, [1, 0, 0, 0, 0, 0]))[1])
    advance(sim, 0.5)
    ideal = 1e3 / (2 * _FRICTION * G)
    yield near("distance from 1 m/s", 1e3 * positions(sim, "box"), ideal, 0.03 * ideal, "mm")


def drop(rig: Rig) -> Iterator[Measurement]:
    sim, forces = rig.simulate(scene), []
    for _ in range(80):
        advance(sim, sim.period)
        forces += numbers(sim.wrench("ball")[0, :, 2]).tolist()
    timestep = sim.model.opt.timestep
    landing = np.argmax(np.array(forces) > 0.01) * timestep
    yield near("time to land", 1e3 * landing, 1e3 * sqrt(2 * _DROP / G), 2, "ms")
    yield near("impulse until at rest", sum(forces) * timestep, G * 0.8, 0.05, "Ns")
    yield Measurement("peak force", "N", max(forces))


def hinge(rig: Rig) -> Iterator[Measurement]:
    """A pendulum released at one radian."""
    sim, angles = rig.simulate(scene), []
    sim.set_state(*state(sim.model, hinge=(1.0, 0)))
    for _ in range(90):
        advance(sim, sim.period)
        angles.append(positions(sim, "hinge")[0, 0])
    swing = np.array(angles)
    before = np.flatnonzero(np.diff(np.sign(swing)))
    crossings = (before + swing[before] / (swing[before] - swing[before + 1])) * sim.period
    period = 2 * sqrt((_ARM**2 + 0.01) / (G * _ARM)) * 2 * ellipk(np.sin(0.5) ** 2)
    yield near("period", 2e3 * np.diff(crossings)[:1].sum(), 1e3 * period, 2, "ms")
    yield near("far turning point", -swing.min() * 180 / pi, 180 / pi, 0.2, "°")


def collision_chain(rig: Rig) -> Iterator[Measurement]:
    """One ball at 0.5 m/s meets two more. How much they rebound is up to the contact model."""
    sim = rig.simulate(scene)
    sim.set_state(*state(sim.model, first=(0, 0.5)))
    advance(sim, 0.5)
    after = speeds(sim, *_CHAIN)[0]
    yield near("momentum", after.sum(), 0.5, 1e-3, "Ns")
    yield near("speed of the last ball", after[2], 0.5 / 3, 0.04, "m/s")


def floor(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(scene)
    advance(sim, 0.3)
    height = 1e3 * numbers(sim.kinematics.body("box").pos[:, 2])
    yield near("resting height", height, 20, 0.2, "mm")
    yield near("support", wrench(sim, "box")[:, 2], 2 * G, 0.02, "N")


def contact_offset(rig: Rig) -> Iterator[Measurement]:
    """A ball creeps for half of a 0.1 mm gap, which lies within PhysX's contact offset."""
    sim = rig.simulate(scene)
    sim.set_state(*state(sim.model, near=(0, _GAP / 2 / 0.1)))
    advance(sim, 0.1)
    yield near("free travel", 1e3 * positions(sim, "near"), 1e3 * _GAP / 2, 1e-3, "mm")
    yield near("force across the gap", wrench(sim, "near")[:, :3], 0, 1e-3, "N")


CHECKS = sliding, drop, hinge, collision_chain, floor, contact_offset
