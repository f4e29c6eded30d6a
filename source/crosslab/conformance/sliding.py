"""Sliding at every heading and spin, and rolling, against Coulomb friction."""

from collections.abc import Iterator
from functools import partial

import numpy as np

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
)
from crosslab.sim.buffers import Array
from crosslab.sim.portable.friction import PATCH_FRICTION
from crosslab.sim.portable.soft_constraints import PYRAMIDAL_CONE, SINGLE_POINT_CYLINDER
from crosslab.sim.scene import Scene

_FRICTION = 0.4
_HALF_SIDE = 0.1
_HEADINGS = np.radians(np.arange(16) * 22.5)
_SPINS = np.resize([2.0, -2.0, 6.0, -6.0], len(_HEADINGS))
_STOPPING_DISTANCE = 1 / (2 * _FRICTION * G)
_HALF_HEIGHT = 0.002
"""So thin that its four corners bear nearly equal loads while it brakes."""


def _create_sliding_scene(cone: str) -> Scene:
    bodies = f"""<geom type="plane" size="5 5 1" friction="{_FRICTION}"/>
      <body name="box" pos="0 0 {_HALF_HEIGHT}"><freejoint/>
        <geom type="box" size="{_HALF_SIDE} {_HALF_SIDE} {_HALF_HEIGHT}" mass="1"
              friction="{_FRICTION}"/></body>"""
    return Scene((spec(bodies, f'<option cone="{cone}"/>'),))


_create_elliptic_scene = partial(_create_sliding_scene, "elliptic")
_create_pyramidal_scene = partial(_create_sliding_scene, "pyramidal")


def _throw_box(rig: Rig, cone: str, spins: Array) -> tuple[Array, Array, set[str]]:
    """Throw it at 1 m/s. Return each heading's distance and yaw, and the approximations."""
    create_scene = _create_elliptic_scene if cone == "elliptic" else _create_pyramidal_scene
    sim = rig.simulate(create_scene, len(_HEADINGS))
    advance(sim, 0.1)
    qvel = np.zeros((len(_HEADINGS), 6))
    qvel[:, 0], qvel[:, 1], qvel[:, 5] = np.cos(_HEADINGS), np.sin(_HEADINGS), spins
    sim.set_velocity(qvel)
    advance(sim, 0.6)
    qpos = numbers(sim.qpos)
    yaw = 2 * np.arctan2(qpos[:, 6], qpos[:, 3])
    return np.hypot(qpos[:, 0], qpos[:, 1]), yaw, set(sim.path.approximations)


def _integrate_coulomb_corners(spins: Array) -> tuple[Array, Array]:
    """Return the distance and yaw of a square on four equally loaded corners, by heading."""
    timestep = 1e-4
    corners = _HALF_SIDE * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    inertia_per_mass = 2 / 3 * _HALF_SIDE**2
    position = np.zeros(len(spins), complex)
    velocity = np.exp(1j * _HEADINGS)
    yaw = np.zeros(len(spins))
    yaw_rate = spins.copy()
    for _ in range(round(0.6 / timestep)):
        arms = np.exp(1j * yaw)[:, None] * corners
        slip = velocity[:, None] + 1j * yaw_rate[:, None] * arms
        friction = -_FRICTION * G / 4 * slip / np.abs(slip).clip(min=2e-3)
        velocity += timestep * friction.sum(1)
        yaw_rate += timestep * (arms.conj() * friction).imag.sum(1) / inertia_per_mass
        position += timestep * velocity
        yaw += timestep * yaw_rate
    return np.abs(position), yaw


def sliding_by_heading(rig: Rig) -> Iterator[Measurement]:
    distance, _, _ = _throw_box(rig, "elliptic", 0 * _SPINS)
    percent = 100 * distance / _STOPPING_DISTANCE
    yield near("distance at 16 headings", percent, 100, 1, "% of v²/2μg")


def sliding_with_spin(rig: Rig) -> Iterator[Measurement]:
    distance, yaw, approximations = _throw_box(rig, "elliptic", _SPINS)
    expected_distance, expected_yaw = _integrate_coulomb_corners(_SPINS)
    has_patch_friction = not approximations.isdisjoint(PATCH_FRICTION.values())
    distance_tolerance, yaw_tolerance = (12, 90) if has_patch_friction else (3, 10)
    unit = "% of Coulomb's"
    yield near("distance", 100 * distance / expected_distance, 100, distance_tolerance, unit)
    yield near("yaw", 100 * yaw / expected_yaw, 100, yaw_tolerance, unit)


def sliding_in_pyramid(rig: Rig) -> Iterator[Measurement]:
    """An engine either lists the pyramid, with its known size, or has none."""
    distance, _, approximations = _throw_box(rig, "pyramidal", 0 * _SPINS)
    expected = 100 * (2**0.5 if PYRAMIDAL_CONE in approximations else 1)
    percent = 100 * distance.max() / _STOPPING_DISTANCE
    yield near("longest slide", percent, expected, 2, "% of v²/2μg")


def _create_rolling_scene() -> Scene:
    def make_cart(name: str, y: float, half_width: float, camber_joint: str = "") -> str:
        return f"""<body name="{name}" pos="0 {y} .1">
          <joint name="{name}" type="slide" axis="1 0 0"/><joint type="slide"/>{camber_joint}
          <inertial pos="0 0 0" mass="2" diaginertia=".1 .1 .1"/>
          <body><joint name="{name}_axle" axis="0 1 0"/>
            <geom type="cylinder" size=".1 {half_width}" zaxis="0 1 0" mass=".5"/></body></body>"""

    bodies = f"""<geom type="plane" size="5 5 1"/>
      <geom type="box" pos="0 -2 .02" size=".4 .4 .02"/>
      <body name="can" pos="0 -2 .073"><freejoint/>
        <geom type="cylinder" size=".033 .06" zaxis="0 1 0" mass=".35"/></body>
      {make_cart("narrow", 0, 0.02)}
      {make_cart("braked", -1, 0.02)}
      {make_cart("driven", 3, 0.02)}
      {make_cart("wide", 1, 0.15)}
      {make_cart("fallen", 2, 0.02, '<joint name="camber" axis="1 0 0" damping="1"/>')}"""
    rest = """<option cone="elliptic"/><actuator>
      <velocity joint="braked_axle" kv="2000" forcerange="-400 400"/>
      <velocity name="driven" joint="driven_axle" kv="20" forcerange="-.2 .2"/></actuator>"""
    return Scene((spec(bodies, rest),))


def rolling(rig: Rig) -> Iterator[Measurement]:
    sim = rig.simulate(_create_rolling_scene)
    coasting = dict.fromkeys(["narrow", "wide"], (0, 1))
    coasting |= dict.fromkeys(["narrow_axle", "wide_axle"], (0, 10))
    sim.set_state(*state(sim.model, camber=(np.pi / 2, 0), **coasting))
    advance(sim, 2, controls(sim.model, driven=5))
    yield near("wheel held by a stiff velocity servo", speeds(sim, "braked_axle"), 0, 0.01, "rad/s")
    yield near("cart driven by one", speeds(sim, "driven"), 0.5, 0.01, "m/s")
    yield near("wheels after coasting 2 m", speeds(sim, "narrow", "wide"), 1, 0.01, "m/s")
    can, fallen = (numbers(sim.kinematics.body(name).pos) for name in ("can", "fallen"))
    yield near("travel of a can at rest on a box", 1e3 * can[:, 0], 0, 3, "mm")
    tolerance = 7 if SINGLE_POINT_CYLINDER in sim.path.approximations else 1
    yield near("height of that can", 1e3 * can[:, 2], 73, tolerance, "mm")
    yield near("height of a wheel on its side", 1e3 * fallen[:, 2], 20, 1, "mm")


CHECKS = sliding_by_heading, sliding_with_spin, sliding_in_pyramid, rolling
