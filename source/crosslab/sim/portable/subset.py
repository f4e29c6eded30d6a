"""The part of MJCF that carries over to other engines. Anything else is refused by name."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Unsupported
from crosslab.sim.portable.pairs import collides

Geom, Joint, Disable = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtDisableBit

# These flags tune MuJoCo's numerics, or are honoured. Any other changes the physics itself.
_HARMLESS_DISABLED = sum(
    int(getattr(Disable, f"mjDSBL_{name}"))
    for name in (
        *("GRAVITY", "CONTACT", "WARMSTART", "REFSAFE", "SENSOR", "MIDPHASE", "EULERDAMP"),
        *("AUTORESET", "NATIVECCD", "ISLAND", "MULTICCD"),
    )
)
_HARMLESS_ENABLED = int(mujoco.mjtEnableBit.mjENBL_ENERGY) | int(mujoco.mjtEnableBit.mjENBL_FWDINV)
_INTEGRATORS = [
    getattr(mujoco.mjtIntegrator, f"mjINT_{name}")
    for name in ("EULER", "RK4", "IMPLICIT", "IMPLICITFAST")
]
_GEOM_TYPES = [
    getattr(Geom, f"mjGEOM_{name}")
    for name in ("PLANE", "SPHERE", "CAPSULE", "ELLIPSOID", "CYLINDER", "BOX", "MESH")
]


class Refusal(NamedTuple):
    kind: str
    """The `MjModel` method that finds such an element, as in `model.joint(3)`."""
    reason: str
    found: Array
    """A mask over the elements of that kind."""


def label(model: mujoco.MjModel, kind: str, index: int) -> str:
    name = getattr(model, kind)(index).name
    return f"{kind} {name!r}" if name else f"{kind} number {index}"


def refuse(model: mujoco.MjModel, refusals: Iterable[Refusal]) -> None:
    for kind, reason, found in refusals:
        if found.any():
            raise Unsupported(f"{label(model, kind, int(found.argmax()))}: {reason}")


def those_that_apply(statements: Mapping[str, object]) -> list[str]:
    return [text for text, applies in statements.items() if applies]


def is_one_of(values: Array, *members: object) -> Array:
    """Compare a model's array with members of MuJoCo's enumerations."""
    return np.isin(values, [int(member) for member in members])  # type: ignore[call-overload]


def per_joint(model: mujoco.MjModel, of_dofs: Array) -> Array:
    return np.isin(np.arange(model.njnt), model.dof_jntid[of_dofs])


def acting_tendons(model: mujoco.MjModel) -> Array:
    """Return the mask of tendons that exert a force. The others only measure a length."""
    on_tendon = is_one_of(model.actuator_trntype, mujoco.mjtTrn.mjTRN_TENDON)
    driven = np.isin(np.arange(model.ntendon), model.actuator_trnid[on_tendon, 0])
    return driven | model.tendon_limited | (model.tendon_stiffness + model.tendon_damping != 0)


def require_portable(model: mujoco.MjModel) -> None:
    option = model.opt
    integrator = mujoco.mjtIntegrator(option.integrator)
    whole_model = {
        "a model without joints": not model.njnt,
        "flexes": model.nflex,
        "plugins": model.nplugin,
        f"the integrator {integrator.name.removeprefix('mjINT_').lower()}; use implicitfast": (
            integrator not in _INTEGRATORS
        ),
        **{
            f"the flag {name.partition('_')[2].lower()}": int(bit) & flags & ~harmless
            for bits, flags, harmless in (
                (Disable, option.disableflags, _HARMLESS_DISABLED),
                (mujoco.mjtEnableBit, option.enableflags, _HARMLESS_ENABLED),
            )
            for name, bit in bits.__members__.items()
            if "_" in name
        },
    }
    for what in those_that_apply(whole_model):
        raise Unsupported(what)
    for refusals in _structure, _tendons, _actuators:
        refuse(model, refusals(model))


def planes_on_fixtures(m: mujoco.MjModel) -> Refusal:
    planes = collides(m) & is_one_of(m.geom_type, Geom.mjGEOM_PLANE)
    on_fixture = m.body_mocapid[m.body_rootid[m.geom_bodyid]] >= 0
    return Refusal("geom", "a plane cannot be on a mocap body", planes & on_fixture)


def _structure(m: mujoco.MjModel) -> Iterator[Refusal]:
    yield Refusal("pair", "explicit contact pairs are not supported", np.ones(m.npair, bool))
    on_fixture = m.body_mocapid[m.body_rootid] >= 0
    yield Refusal("body", "it is jointed to a mocap body", on_fixture & (m.body_jntnum > 0))

    free = is_one_of(m.jnt_type, Joint.mjJNT_FREE)
    passive = per_joint(m, (m.dof_damping + m.dof_armature + m.dof_frictionloss) > 0)
    yield Refusal("joint", "a free joint has passive forces", free & passive)
    turns_freely = is_one_of(m.jnt_type, Joint.mjJNT_FREE, Joint.mjJNT_BALL)
    held = (m.jnt_stiffness != 0) | m.jnt_limited
    yield Refusal("joint", "a ball or free joint has a spring or a limit", turns_freely & held)
    compensated = m.jnt_actgravcomp & m.jnt_actfrclimited
    yield Refusal("joint", "its actuatorgravcomp counts towards a force limit", compensated)

    solid, moves = collides(m), m.body_treeid[m.geom_bodyid] >= 0
    is_known = is_one_of(m.geom_type, *_GEOM_TYPES)
    yield Refusal("geom", "height fields and SDFs are not supported", solid & ~is_known)
    plane = is_one_of(m.geom_type, Geom.mjGEOM_PLANE)
    yield Refusal("geom", "a plane cannot move", solid & moves & plane)

    Eq = mujoco.mjtEq
    known = is_one_of(m.eq_type, Eq.mjEQ_CONNECT, Eq.mjEQ_WELD, Eq.mjEQ_JOINT)
    yield Refusal("equality", "only connect, weld and joint are supported", m.eq_active0 & ~known)


def _tendons(m: mujoco.MjModel) -> Iterator[Refusal]:
    fixed = is_one_of(m.wrap_type[m.tendon_adr], mujoco.mjtWrap.mjWRAP_JOINT)
    yield Refusal("tendon", "a spatial tendon exerts a force", acting_tendons(m) & ~fixed)
    slack = (m.tendon_stiffness != 0) & (np.ptp(m.tendon_lengthspring, axis=1) != 0)
    yield Refusal("tendon", "its springlength has a dead band", slack)


def _actuators(m: mujoco.MjModel) -> Iterator[Refusal]:
    Trn = mujoco.mjtTrn
    scalar = np.flatnonzero(is_one_of(m.jnt_type, Joint.mjJNT_HINGE, Joint.mjJNT_SLIDE))
    on_joint = is_one_of(m.actuator_trntype, Trn.mjTRN_JOINT, Trn.mjTRN_JOINTINPARENT)
    known = on_joint & np.isin(m.actuator_trnid[:, 0], scalar)
    known |= is_one_of(m.actuator_trntype, Trn.mjTRN_TENDON)
    yield Refusal("actuator", "it acts on neither a hinge, a slide nor a tendon", ~known)
    yield Refusal("actuator", "it has dynamics of its own", m.actuator_dyntype != 0)
    affine = (m.actuator_gaintype == 0) & (m.actuator_biastype <= 1)
    yield Refusal("actuator", "it is not a motor, or a position or velocity servo", ~affine)
