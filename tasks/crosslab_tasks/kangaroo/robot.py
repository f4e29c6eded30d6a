"""The Kangaroo on a flat floor."""

from collections.abc import Mapping

import mujoco

from crosslab_tasks.kangaroo import figures
from crosslab_tasks.kangaroo.figures import SIDES, Link
from crosslab_tasks.kangaroo.joints import KINDS
from crosslab_tasks.kangaroo.motors import Motor

BASE, TORSO = "base_link", "pelvis_2_link"
FEET = tuple(f"leg_{side}_foot_link" for side in SIDES)
FOOT_SITES = tuple(f"{side}_foot" for side in SIDES)
SHIN_ENDS = tuple(f"{side}_shin_end" for side in SIDES)
ANKLES = tuple(f"leg_{side}_4_link" for side in SIDES)
"""A `connect` holds the origin of each on its shin's end."""

_FOOT_FRICTION = 0.6
_CAPSULE = mujoco.mjtGeom.mjGEOM_CAPSULE


def kangaroo(motors: Mapping[str, Motor], *, full_feet: bool) -> mujoco.MjSpec:
    """Without `full_feet`, a sole has only the outer two of the vendor's six capsules."""
    spec = mujoco.MjSpec()
    spec.modelname = "kangaroo"
    spec.compiler.degree = False
    spec.option.timestep = 0.002
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.iterations, spec.option.ls_iterations = 10, 20
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1])

    _add_link(spec.worldbody, figures.BASE).add_freejoint(name="origin")
    for link, kind in zip(figures.LINKS, KINDS, strict=True):
        body = _add_link(spec.body(f"{link.parent}_link"), link)
        joint = body.add_joint(name=f"{link.name}_joint", axis=link.axis, range=link.limits)
        if kind == "leg_length":
            joint.type = mujoco.mjtJoint.mjJNT_SLIDE
        if kind in motors:
            _add_drive(spec, joint, motors[kind])
    spec.body(TORSO).add_site(name="imu", pos=figures.IMU_POSITION, quat=figures.IMU_QUAT)
    for side in SIDES:
        _add_foot(spec, side, figures.SOLE_RAILS if full_feet else figures.SOLE_RAILS[:1])
        _close_loop(spec, side)
    for name, link_name, radius, ends in figures.CAPSULES:
        spec.body(f"{link_name}_link").add_geom(
            name=name, type=_CAPSULE, size=[radius, 0, 0], fromto=ends, condim=1, group=3
        )
    return spec


def _add_link(parent: mujoco.MjsBody, link: Link) -> mujoco.MjsBody:
    body = parent.add_body(name=f"{link.name}_link", pos=link.position, quat=link.quat)
    body.explicitinertial = True
    body.mass, body.ipos = link.mass, link.centre
    body.iquat, body.inertia = link.principal_axes, link.moments
    return body


def _add_drive(spec: mujoco.MjSpec, joint: mujoco.MjsJoint, motor: Motor) -> None:
    joint.armature = motor.armature
    drive = spec.add_actuator(
        name=joint.name,
        target=joint.name,
        trntype=mujoco.mjtTrn.mjTRN_JOINT,
        forcerange=[-motor.effort, motor.effort],
    )
    drive.set_to_position(kp=motor.stiffness, kv=motor.damping)


def _add_foot(spec: mujoco.MjSpec, side: str, rails: tuple[figures.Vector, ...]) -> None:
    roll_link = spec.body(f"leg_{side}_5_link")
    roll_link.add_site(name=f"{side}_foot", pos=figures.FOOT_SITE)
    foot = roll_link.add_body(
        name=f"leg_{side}_foot_link", pos=figures.FOOT_POSITION, quat=figures.FOOT_QUAT
    )
    foot.add_body(name=f"leg_{side}_ankle_link")  # takes its mass from its capsules
    for number, (heel_x, heel_y, toe_x, toe_y) in enumerate(rails):
        for edge, y in zip(SIDES, (1, -1), strict=True):
            rail = foot.add_geom(
                name=f"{side}_sole_{edge}_{number}",
                type=_CAPSULE,
                size=[figures.SOLE_RADIUS, 0, 0],
                fromto=[heel_x, y * heel_y, 0, toe_x, y * toe_y, 0],
                density=0,
                priority=1,
            )
            rail.friction[0] = _FOOT_FRICTION


def _close_loop(spec: mujoco.MjSpec, side: str) -> None:
    leg = f"leg_{side}"
    # At `qpos0` the leg is folded flat, and the shin ends where the femur starts.
    x, _, z = figures.KNEE_POSITION
    spec.body(f"{leg}_knee_link").add_site(name=f"{side}_shin_end", pos=[-x, 0, z])
    spec.add_equality(
        name=f"{leg}_loop",
        type=mujoco.mjtEq.mjEQ_CONNECT,
        objtype=mujoco.mjtObj.mjOBJ_BODY,
        name1=f"{leg}_4_link",
        name2=f"{leg}_knee_link",
        data=[0] * mujoco.mjNEQDATA,
        solref=[0.004, 1],
    )
    spec.add_exclude(bodyname1=f"{leg}_1_link", bodyname2=f"{leg}_femur_link")
    spec.add_exclude(bodyname1=f"{leg}_ankle_link", bodyname2=f"{leg}_knee_link")
