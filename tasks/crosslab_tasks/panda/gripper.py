"""The Panda with working fingers, over a table on which one box lies."""

import mujoco

from crosslab.sim.scene import Shapes, TouchProbe
from crosslab_tasks.panda.robot import ARMATURE, JOINT_DAMPING, Vector, panda

FINGERS = ("left_finger", "right_finger")
PADS = ("left_pad", "right_pad")
FINGER_TRAVEL, FINGER_FORCE = 0.04, 4.0
"""Of each finger."""
PAD_HALF_SIZE = (0.0085, 0.004, 0.0085)
PAD_FRICTION, TABLE_FRICTION = 1.0, 0.5
PAD_TOUCHES = tuple(TouchProbe(pad, Shapes("geom", pad), Shapes("geom", "box")) for pad in PADS)


def tabletop(half_size: Vector, mass: float) -> mujoco.MjSpec:
    """The table is the plane z = 0. The box's coordinates come last in `qpos`."""
    spec = panda()
    add_box(spec.body("hand"), "palm", (0.032, 0.102, 0.033), (0, 0, 0.033), PAD_FRICTION).group = 3
    for name, pad in zip(FINGERS, PADS, strict=True):
        _add_finger(spec, name, pad)
    # As in the real hand, one drive moves both. Otherwise a held object would drift sideways.
    spec.add_equality(
        type=mujoco.mjtEq.mjEQ_JOINT,
        objtype=mujoco.mjtObj.mjOBJ_JOINT,
        name1=FINGERS[0],
        name2=FINGERS[1],
        data=[0, 1] + [0] * (mujoco.mjNEQDATA - 2),
        solref=[0.005, 1],
    )
    spec.add_exclude(bodyname1=FINGERS[0], bodyname2=FINGERS[1])

    table = spec.worldbody.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    table.friction[0] = TABLE_FRICTION
    box = spec.worldbody.add_body(name="box", pos=[0.45, 0, half_size[2]])
    box.add_freejoint(name="box")
    add_box(box, "box", half_size, (0, 0, 0), TABLE_FRICTION).mass = mass
    return spec


def add_box(
    body: mujoco.MjsBody, name: str, half_size: Vector, place: Vector, friction: float
) -> mujoco.MjsGeom:
    geom = body.add_geom(name=name, type=mujoco.mjtGeom.mjGEOM_BOX, size=half_size, pos=place)
    geom.friction[0] = friction
    return geom


def _add_finger(spec: mujoco.MjSpec, name: str, pad: str) -> None:
    finger = spec.body(name)
    finger.add_joint(
        name=name,
        type=mujoco.mjtJoint.mjJNT_SLIDE,
        axis=[0, 1, 0],
        range=[0, FINGER_TRAVEL],
        armature=ARMATURE,
        damping=JOINT_DAMPING,
    )
    spec.add_actuator(
        name=name,
        target=name,
        trntype=mujoco.mjtTrn.mjTRN_JOINT,
        forcerange=[-FINGER_FORCE, FINGER_FORCE],
    )
    # The pads meet at the site `grip`.
    width, thickness, _ = PAD_HALF_SIZE
    add_box(finger, pad, PAD_HALF_SIZE, (0, thickness, 0.045), PAD_FRICTION).group = 3
    look = add_box(finger, f"{name}_look", (width, thickness, 0.0268), (0, thickness, 0.0267), 0)
    look.contype = look.conaffinity = 0
