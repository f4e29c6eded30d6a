"""Contact forces, friction, collision filters and per-world values, in one scene."""

from collections.abc import Iterator
from math import cos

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
    wrench,
)
from crosslab.sim import registry, rotations
from crosslab.sim.engine import Worlds
from crosslab.sim.scene import Scene, Shapes, TouchProbe
from crosslab.sim.simulation import Simulation

_SLOPE = 0.25
_SLAB = 'type="box" size=".1 .1 .02"'
_ON_FLOOR = 'contype="0" conaffinity="1"'
_LIGHT = '<inertial pos="0 0 0" mass=".1" diaginertia=".001 .001 .001"/>'


def _apart(group: int) -> str:
    """Geoms of one group collide with each other only."""
    return f'contype="{1 << group}" conaffinity="{1 << group}"'


def _ball(name: str, pos: str, geom: str, joint: str = 'type="slide"') -> str:
    return f'<body name="{name}" pos="{pos}"><joint {joint}/><geom size=".05" {geom}/></body>'


def _finger(name: str, side: int) -> str:
    return f"""<body name="{name}" pos="0 {side * 0.03} 0">
        <joint name="{name}" type="slide" axis="0 {side} 0" damping="2"/>
        <geom type="box" size=".015 .01 .015" mass=".1" {_apart(4)}/></body>"""


def _variant(table_half_height: float) -> Scene:
    bodies = f"""
      <geom name="floor" type="plane" size="5 5 1" friction=".2" conaffinity="0"/>
      <body name="box" pos="0 0 .02"><freejoint name="box"/>
        <geom name="box" {_SLAB} mass="2" friction=".5" {_ON_FLOOR}/></body>
      <body name="slippery" pos="0 .5 .02"><freejoint name="slippery"/>
        <geom {_SLAB} mass="2" friction=".15" priority="1" {_ON_FLOOR}/></body>
      <frame pos="0 1 .5" euler="0 {_SLOPE} 0">
        <geom name="slope" type="box" size=".3 .3 .05" pos="0 0 -.05" {_apart(1)}/>
        <body name="parked" pos="0 0 .02" euler="0 0 .6"><freejoint/>
          <geom {_SLAB} pos=".05 0 0" mass="2" {_apart(1)}/></body></frame>
      <body pos="0 -.5 .02"><joint name="push" type="slide" axis="1 0 0"/>{_LIGHT}
        <body><joint type="slide"/>{_LIGHT}
          <body name="runner" euler="0 0 1.5707963">
            <geom {_SLAB} mass="1.9" friction="1" {_ON_FLOOR}/></body></body></body>
      <body name="table" mocap="true" pos="0 -1.5 0">
        <geom type="box" size=".5 .2 {table_half_height}" {_apart(2)}/></body>
      {_ball("landed", "-.3 -1.5 .42", _apart(2))}
      {_ball("excluded", "0 -1.5 .42", _apart(2))}
      {_ball("masked", ".3 -1.5 .42", _apart(3))}
      {_ball("padded", "0 1.5 .06", f'margin=".005" {_ON_FLOOR}')}
      <body name="upper" pos="1 2 1"><joint/><geom size=".1" pos=".1 0 0" {_apart(5)}/>
        <body name="lower" pos=".2 0 0"><joint/><geom size=".1" pos=".02 .02 0" {_apart(5)}/></body>
      </body>
      <body pos="2 2 1"><geom size=".1" {_apart(6)}/>{_ball("child", "0 0 .16", _apart(6))}</body>
      <body pos="1 -1 1">{_finger("left", 1)}{_finger("right", -1)}</body>
      <body name="cube" pos="1 -1 1"><freejoint/>
        <geom type="box" size=".02 .02 .02" mass=".05" {_apart(4)}/></body>"""
    rest = """
      <contact><exclude body1="excluded" body2="table"/></contact>
      <equality><joint joint1="left" joint2="right"/></equality>
      <tendon><fixed name="grip"><joint joint="left" coef=".5"/><joint joint="right" coef=".5"/>
      </fixed></tendon>
      <actuator><motor name="push" joint="push"/>
        <general name="grip" tendon="grip" biastype="affine" biasprm="-20 -100 -10"
                 forcerange="-8 8"/></actuator>"""
    parked, slope = Shapes("body", "parked"), Shapes("geom", "slope")
    touches = (
        TouchProbe("down", parked, slope),
        TouchProbe("up", slope, parked),
        TouchProbe("pad", Shapes("body", "left"), Shapes("body", "cube")),
    )
    return Scene((spec(bodies, rest),), ("box", "parked", "runner", "lower"), touches)


def scene() -> Scene:
    low, high = _variant(0.1), _variant(0.2)
    return Scene(low.variants + high.variants, low.wrench_probes, low.touch_probes)


def _varied(scene: Scene) -> Worlds:
    """The box is heavier in world 1, and off balance in world 3. Worlds 0 and 2 are nominal."""
    worlds, box = Worlds.nominal(scene, 4), scene.model.body("box").id
    worlds.body_mass[1, box], worlds.body_ipos[3, box] = 3.0, [0.04, 0, 0]
    return worlds


def four_worlds(rig: Rig) -> Simulation:
    return rig.simulate(scene, _varied)


def contact_forces(rig: Rig) -> Iterator[Measurement]:
    sim = four_worlds(rig)
    ctrl = controls(sim.model, push=5)
    advance(sim, 0.3, ctrl)
    touch_samples = []
    for _ in range(20):  # under TGS, one substep's force jitters
        sim.step(ctrl)
        touch_samples.append([numbers(sim.touch(name)) for name in ("down", "up", "pad")])
    *both_ways, pad_force = np.mean(touch_samples, 0)
    quat, on_slope = sim.kinematics.body("parked").quat, sim.wrench("parked").mean(1)
    upward = rotations.rotate(quat, on_slope[:, :3])
    yield near("force on a box on a slope", upward, [0, 0, 2 * G], 0.05, "N")
    # The support passes through the centre of mass, and the torque is about the body's origin.
    torque = np.cross([0.05, 0, 0], numbers(on_slope[:, :3]))
    yield near("torque about its origin", on_slope[:, 3:], torque, 0.005, "Nm")
    yield near("its touch, both ways", both_ways, 2 * G * cos(_SLOPE), 0.2, "N")
    yield near("friction against a push", wrench(sim, "runner")[:, 1:3], [5, 2 * G], 0.05, "N")
    yield near("pad force at a 4 N cap", pad_force, 4, 0.1, "N")
    yield near("height of the held cube", sim.kinematics.body("cube").pos[:, 2], 1, 0.005, "m")


def collision_filters(rig: Rig) -> Iterator[Measurement]:
    sim = four_worlds(rig)
    advance(sim, 0.4)
    heights = [numbers(sim.kinematics.body(name).pos[:, 2]) for name in ("excluded", "masked")]
    yield near("excluded and masked balls fall", heights, 0.42 - G * 0.4**2 / 2, 3e-3, "m")
    yield near("force from a link's parent", wrench(sim, "lower")[:, :3], 0, 0.01, "N")
    on_base = sim.kinematics.body("child").pos[:, 2]
    yield near("height of a link on its fixed base", on_base, 1.15, 1e-3, "m")
    yield near("height on a margin", sim.kinematics.body("padded").pos[:, 2], 0.055, 5e-4, "m")


def solid_floor(rig: Rig) -> Iterator[Measurement]:
    """A plane is a half-space. A foot that stamps on soft ground can sink wholly below its face."""
    sim, flat = four_worlds(rig), [1, 0, 0, 0]
    sunk, outside = ([0, 0, -0.03, *flat], 0), ([7, 0, 0.02, *flat], 0)
    sim.set_state(*state(sim.model, box=sunk, slippery=outside))
    advance(sim, 0.1)
    heights = [numbers(sim.kinematics.body(name).pos[:, 2]) for name in ("box", "slippery")]
    yield near("a sunken box comes up", heights[0] > 0, True, 0, "")
    yield near("height beyond its drawn edge", heights[1], 0.02, 1e-3, "m")


def _stopping_distances(sim: Simulation) -> tuple[np.ndarray, np.ndarray]:
    advance(sim, 0.1)
    launched = None, [1, 0, 0, 0, 0, 0]
    sim.set_velocity(state(sim.model, box=launched, slippery=launched)[1])
    advance(sim, 0.8)
    box, slippery = (numbers(sim.kinematics.body(name).pos[:, 0]) for name in ("box", "slippery"))
    return box, slippery


def _stops_at(quantity: str, distance: np.ndarray, friction: object) -> Measurement:
    return near(quantity, 100 * distance * 2 * np.array(friction) * G, 100, 3, "% of v²/2μg")


def pair_friction(rig: Rig) -> Iterator[Measurement]:
    box, slippery = _stopping_distances(four_worlds(rig))
    yield _stops_at("the larger of two", box[:3], 0.5)
    yield _stops_at("that of higher priority", slippery, 0.15)


def friction_by_world(rig: Rig) -> Iterator[Measurement]:
    sim = four_worlds(rig)
    friction = np.tile(sim.model.geom_friction[:, 0], (4, 1))
    friction[:, sim.model.geom("box").id] = 0.3, 9, 0.4, 9
    advance(sim, 0.05)
    sim.set_parameters(geom_friction=friction, mask=[True, False, True, False])
    yield _stops_at("on an existing contact", _stopping_distances(sim)[0][:3], [0.3, 0.5, 0.4])
    for _ in range(1000):
        sim.set_state(sim.model.qpos0)
    yield _stops_at("after 1,000 resets", _stopping_distances(sim)[0][:3], [0.3, 0.5, 0.4])


def softness_by_world(rig: Rig) -> Iterator[Measurement]:
    """A resting body sinks in by the square of the time constant. In rigid contact it does not."""
    sim = four_worlds(rig)
    constants = np.tile(sim.model.geom_solref[:, 0], (4, 1))
    constants[2] = 0.01
    sim.set_parameters(contact_time_constant=constants)
    advance(sim, 0.5)
    nominal, _, stiffer, _ = (0.02 - numbers(sim.kinematics.body("box").pos[:, 2])) * 1e6
    soft = registry.adapter(rig.engine).soft_contact
    yield near("overlap at half the time constant", stiffer, nominal / 4 if soft else 0, 1, "µm")
    yield Measurement("overlap", "µm", nominal)


def inertia_by_world(rig: Rig) -> Iterator[Measurement]:
    sim = four_worlds(rig)
    advance(sim, 0.4)
    support = wrench(sim, "box")
    yield near("weight", support[:, 2], G * np.array([2, 3, 2, 2]), 0.1, "N")
    yield near("torque from the centre", support[:, 4], [0, 0, 0, -0.04 * 2 * G], 0.005, "Nm")
    yield near("speed at rest", speeds(sim, "box"), 0, 1e-3, "m/s")


def geometry_by_world(rig: Rig) -> Iterator[Measurement]:
    """A ball lands on a table that is thicker in one variant, and raised in two worlds."""
    sim = four_worlds(rig)
    sim.set_parameters(fixture_pose=[[0, -1.5, 0.15, 1, 0, 0, 0]], mask=[False, False, True, True])
    for occasion in "height of rest", "the same after a reset":
        sim.set_state(sim.model.qpos0)
        advance(sim, 0.6)
        heights = sim.kinematics.body("landed").pos[:, 2]
        yield near(occasion, heights, [0.15, 0.25, 0.3, 0.4], 1e-3, "m")


CHECKS = (
    contact_forces,
    collision_filters,
    solid_floor,
    pair_friction,
    friction_by_world,
    softness_by_world,
    inertia_by_world,
    geometry_by_world,
)
