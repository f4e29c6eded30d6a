"""No world feels another world, its own past, or a failure that was reset."""

from collections.abc import Iterator

import numpy as np

from crosslab.conformance import contacts, mechanisms
from crosslab.conformance.rig import (
    G,
    Measurement,
    Rig,
    advance,
    controls,
    near,
    numbers,
    spec,
    speeds,
    state,
    wrench,
)
from crosslab.sim.buffers import Array
from crosslab.sim.scene import Scene
from crosslab.sim.simulation import Simulation

_FIRST = [True, False, False, False]


def _toss(sim: Simulation) -> tuple[Array, Array]:
    quat = np.array([1, 0.2, 0.3, 0.1])
    tossed = [0, 0, 0.15, *quat / np.linalg.norm(quat)], [0.5, 0.2, 0, 1, 2, 3]
    return state(sim.model, box=tossed)


def _path_alone(rig: Rig) -> tuple[Array, Array]:
    """Return `qpos` at 0.2 and 0.4 s of a toss, in a simulation of one world."""
    sim = rig.simulate(contacts.scene)
    sim.set_state(*_toss(sim))
    advance(sim, 0.2)
    halfway = numbers(sim.qpos[0])
    advance(sim, 0.2)
    return halfway, numbers(sim.qpos[0])


def resets(rig: Rig) -> Iterator[Measurement]:
    (halfway, end), sim = _path_alone(rig), contacts.four_worlds(rig)
    sim.set_state(*_toss(sim))
    advance(sim, 0.2)
    yield near("world 2 of 4 less 0 of 1", numbers(sim.qpos[2]) - halfway, 0, rig.repeat_floor, "m")
    sim.set_state(*_toss(sim), mask=_FIRST)
    yield near("force right after a reset", wrench(sim, "parked")[0], 0, 0, "N")
    advance(sim, 0.2)
    qpos = numbers(sim.qpos)
    yield near("a reset world less a new one", qpos[0] - halfway, 0, rig.repeat_floor, "m")
    yield near("its neighbour less one alone", qpos[2] - end, 0, rig.repeat_floor, "m")


def bad_state(rig: Rig) -> Iterator[Measurement]:
    """NaN, infinity and a finite 1e6, each as one world's speed."""
    halfway, failed, others, recovered = _path_alone(rig)[0], [], [], []
    sim = contacts.four_worlds(rig)
    for poison in np.nan, np.inf, 1e6:
        qpos, qvel = _toss(sim)
        sim.set_state(qpos, qvel)
        sim.set_velocity(np.full_like(qvel, poison), mask=_FIRST)
        advance(sim, 0.2)
        failed.append(numbers(sim.failed))
        others.append(numbers(sim.qpos[2]) - halfway)
        sim.set_state(qpos, qvel, mask=_FIRST)
        advance(sim, 0.2)
        recovered.append(numbers(sim.qpos[0]) - halfway)
    yield near("only that world fails", failed, _FIRST, 0, "")
    yield near("its neighbour less one alone", others, 0, rig.repeat_floor, "m")
    yield near("it, once reset, less a new one", recovered, 0, rig.repeat_floor, "m")


def divergence(rig: Rig) -> Iterator[Measurement]:
    """A torque of NaN or 1e9 in one world."""
    sim, failed, recovered = rig.simulate(mechanisms.scene, 2), [], []
    for torque in np.nan, 1e9:
        sim.step(np.stack([controls(sim.model, a=each) for each in (torque, 1.0)]))
        failed.append(numbers(sim.failed))
        sim.reset()
        advance(sim, 0.1, controls(sim.model, motor=1))
        recovered.append(speeds(sim, "motor"))
    yield near("only that world fails", failed, [True, False], 0, "")
    yield near("a wheel's speed once reset", recovered, 0.2, 1e-4, "rad/s")


def pausing(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(mechanisms.scene, 2)
    advance(sim, 0.02)
    sim.pause([True, False])
    sim.set_state(*state(sim.model, motor=(0, 1)))
    advance(sim, 0.1, controls(sim.model, motor=1))
    sim.pause([False, False])
    advance(sim, 0.1, controls(sim.model, motor=1))
    yield near("a wheel's speed afterwards", speeds(sim, "motor")[:, 0], [1.2, 1.4], 1e-4, "rad/s")


def _crowded() -> Scene:
    balls = "".join(
        f'<geom size=".02" pos="{x / 20} {y} 0"/>' for x in range(-2, 3) for y in (-0.05, 0.05)
    )
    bodies = f"""<geom type="plane" size="5 5 1"/>
        <body name="comb" pos="0 0 .03"><freejoint/>{balls}</body>"""
    return Scene((spec(bodies),), max_contacts=2)


def contact_overflow(rig: Rig) -> Iterator[Measurement]:
    """Ten contacts where there is room for two: the room grows, or the world fails."""
    sim = rig.simulate(_crowded, 2)
    advance(sim, 0.4)
    sunk = ~sim.failed & (sim.kinematics.body("comb").pos[:, 2] < 0.0195)
    yield near("worlds that sink unreported", sunk.sum(), 0, 0, "")


def overflow_isolation(rig: Rig) -> Iterator[Measurement]:
    """One world lands on ten contacts, while the other is still falling."""
    sim = rig.simulate(_crowded, 2)
    sim.set_state([[0, 0, height, 1, 0, 0, 0] for height in (0.03, 2)])
    advance(sim, 0.2)
    yield near("height of the other world", numbers(sim.qpos)[1, 2], 2 - G * 0.2**2 / 2, 2e-3, "m")


CHECKS = resets, bad_state, divergence, pausing, contact_overflow, overflow_isolation
