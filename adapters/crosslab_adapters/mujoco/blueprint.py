"""The scene for MuJoCo: the profile's solver settings, and a sensor for each probe."""

from dataclasses import dataclass
from itertools import product

import mujoco
import numpy as np

from crosslab.sim.engine import Translation
from crosslab.sim.physics import Physics
from crosslab.sim.portable.soft_constraints import list_soft_approximations
from crosslab.sim.scene import Scene, TouchProbe

Sensor, Object, Field = mujoco.mjtSensor, mujoco.mjtObj, mujoco.mjtConDataField

WRENCH_SIZE = 21
"""Net force, torque and their point; the body's position and three axes. All in world axes."""
TOUCH_SLOT_SIZE = 4
"""The number of matching contacts, then one contact's force, normal part first."""

_FRAME_SENSORS = (
    Sensor.mjSENS_FRAMEPOS,
    Sensor.mjSENS_FRAMEXAXIS,
    Sensor.mjSENS_FRAMEYAXIS,
    Sensor.mjSENS_FRAMEZAXIS,
)
_OBJECTS = {"geom": Object.mjOBJ_GEOM, "body": Object.mjOBJ_BODY, "subtree": Object.mjOBJ_XBODY}
_EACH_CONTACT, _NET_FORCE = 0, 3
_MOST_TOUCH_SLOTS = 256


@dataclass(frozen=True)
class Blueprint:
    """Sensor data holds the wrench probes, then the touch probes."""

    models: tuple[mujoco.MjModel, ...]
    touch_slots: tuple[int, ...]


def translate(scene: Scene, physics: Physics, device: str) -> Translation:
    tightened = (
        scene.edited(lambda spec: physics.tighten(spec.option)) if scene.touch_probes else scene
    )
    touch_slots = tuple(
        max(_most_contacts(model, probe) for model in tightened.models)
        for probe in scene.touch_probes
    )

    def edit(spec: mujoco.MjSpec) -> None:
        physics.tighten(spec.option)
        for body in spec.bodies:
            body.simple = False  # a simple body's centre of mass could not differ by world
        # The core derives these from the state, so computing them here would only cost time.
        for sensor in list(spec.sensors):
            spec.delete(sensor)
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        for body in scene.wrench_probes:
            _add_wrench_sensors(spec, body)
        for probe, slots in zip(scene.touch_probes, touch_slots, strict=True):
            spec.add_sensor(
                type=Sensor.mjSENS_CONTACT,
                objtype=_OBJECTS[probe.first.kind],
                objname=probe.first.name,
                reftype=_OBJECTS[probe.second.kind],
                refname=probe.second.name,
                intprm=[_bits(Field.mjCONDATA_FOUND, Field.mjCONDATA_FORCE), _EACH_CONTACT, slots],
            )

    blueprint = Blueprint(scene.edited(edit).models, touch_slots)
    return Translation(blueprint, tuple(list_soft_approximations(scene.model)))


def _most_contacts(model: mujoco.MjModel, probe: TouchProbe) -> int:
    sides = (np.flatnonzero(side.mask(model)) for side in (probe.first, probe.second))
    possible = sum(mujoco.mj_maxContact(model, *pair, has_margin=-1) for pair in product(*sides))
    return min(max(possible, 1), _MOST_TOUCH_SLOTS)


def _add_wrench_sensors(spec: mujoco.MjSpec, body: str) -> None:
    fields = _bits(Field.mjCONDATA_FORCE, Field.mjCONDATA_TORQUE, Field.mjCONDATA_POS)
    # The force is that on the second, or reference, object.
    spec.add_sensor(
        type=Sensor.mjSENS_CONTACT,
        reftype=Object.mjOBJ_BODY,
        refname=body,
        intprm=[fields, _NET_FORCE, 1],
    )
    for kind in _FRAME_SENSORS:
        spec.add_sensor(type=kind, objtype=Object.mjOBJ_XBODY, objname=body)


def _bits(*fields: mujoco.mjtConDataField) -> int:
    return sum(1 << int(field) for field in fields)
