"""Every model field must be translated, have no physical effect, or hold its default.

So a field that a later MuJoCo adds is rejected by name, and never dropped.
"""

from collections.abc import Iterator
from functools import cache

import mujoco
import numpy as np

from crosslab.sim.engine import Unsupported
from crosslab.sim.portable.pairs import collides
from crosslab.sim.portable.subset import Refusal, per_joint, refuse

# Field names without their prefix. `subset.py` restricts the values of some translated fields.
TRANSLATED_FIELDS = {
    "opt": (
        "timestep gravity integrator cone impratio solver iterations tolerance ls_iterations "
        "ls_tolerance noslip_iterations ccd_iterations ccd_tolerance disableflags enableflags"
    ),
    "body": "parentid mocapid pos quat ipos iquat mass inertia gravcomp",
    "jnt": (
        "type bodyid pos axis limited range margin solref solimp stiffness actfrclimited "
        "actfrcrange actgravcomp"
    ),
    "dof": "armature damping frictionloss solref solimp",
    "geom": (
        "type bodyid dataid size pos quat contype conaffinity condim priority friction solref "
        "solimp margin"
    ),
    "site": "bodyid pos quat",
    "eq": "type obj1id obj2id objtype active0 solref solimp data",
    "tendon": "type adr num limited range margin solref_lim solimp_lim stiffness damping "
    "lengthspring",
    "wrap": "type objid prm",
    "actuator": (
        "trntype trnid gear dyntype gaintype gainprm biastype biasprm ctrllimited ctrlrange "
        "forcelimited forcerange"
    ),
    "exclude": "signature",
    "qpos": "spring",
    "qpos0": "",
}
# Derived from other fields, visual, or read only by a feature that is rejected.
INERT_FIELDS = {
    "opt": (
        "jacobian magnetic wind noslip_tolerance sleep_tolerance sdf_initpoints sdf_iterations "
        "o_friction o_margin o_solimp o_solref"
    ),
    "body": (
        "rootid weldid treeid jntadr jntnum dofadr dofnum geomadr geomnum bvhadr bvhnum simple "
        "sameframe subtreemass invweight0 margin contype conaffinity user"
    ),
    "jnt": "qposadr dofadr actuatorid plasticadr group user",
    "dof": "bodyid jntid parentid treeid Madr simplenum invweight0 M0 length",
    "geom": "aabb rbound sameframe gap fluid group matid rgba castshadow user",
    "site": "type size dataid sameframe group matid rgba user",
    "tendon": (
        "actuatorid plasticadr treeid treenum length0 invweight0 solref_fri solimp_fri "
        "actfrcrange group matid rgba width user"
    ),
    "actuator": (
        "ctrladr ctrlspec outadr actadr historyadr acc0 length0 lengthrange cranklength dynprm "
        "actearly actlimited actrange group user"
    ),
    "tree": "bodyadr bodynum dofadr dofnum sleep_policy",
}
_INERT_PREFIXES = (
    "B D M mapD2M mapM2D mapM2M ten bvh oct efm0 efmC name names mesh hfield cam light mat tex "
    "skin sensor key numeric text tuple"
)
_ELEMENT_KINDS = {
    "body": "body",
    "jnt": "joint",
    "dof": "joint",
    "geom": "geom",
    "site": "site",
    "eq": "equality",
    "tendon": "tendon",
    "actuator": "actuator",
}
_DEFAULT_ELEMENTS = """<mujoco>
  <worldbody><body><joint name="joint"/><geom size="1"/><site/></body></worldbody>
  <equality><joint joint1="joint"/></equality>
  <tendon><fixed><joint joint="joint" coef="1"/></fixed></tendon>
  <actuator><motor joint="joint"/></actuator>
</mujoco>"""


def check_untranslated_options(model: mujoco.MjModel) -> None:
    """Raise `Unsupported` for the first such option that does not hold its default."""
    defaults = _compile_default_model()
    for name in dir(model.opt):
        if name.startswith("_") or _is_allowed("opt", name):
            continue
        value, default = getattr(model.opt, name), getattr(defaults.opt, name)
        if not np.array_equal(value, default):
            raise Unsupported(f"the option {name}={value}; leave it at its default, {default}")


def check_untranslated_fields(model: mujoco.MjModel) -> None:
    """Raise `Unsupported` for the first element with such a field that is not at its default."""
    refuse(model, _find_changed_fields(model, _compile_default_model()))


@cache
def _compile_default_model() -> mujoco.MjModel:
    return mujoco.MjModel.from_xml_string(_DEFAULT_ELEMENTS)


def _is_allowed(prefix: str, name: str) -> bool:
    if prefix in _INERT_PREFIXES.split() or (prefix in TRANSLATED_FIELDS and not name):
        return True
    return name in f"{TRANSLATED_FIELDS.get(prefix, '')} {INERT_FIELDS.get(prefix, '')}".split()


def _find_changed_fields(model: mujoco.MjModel, defaults: mujoco.MjModel) -> Iterator[Refusal]:
    for field in dir(model):
        prefix, _, name = field.partition("_")
        if not prefix or _is_allowed(prefix, name):
            continue
        values = getattr(model, field)
        if not isinstance(values, np.ndarray) or not values.size:
            continue
        if prefix not in _ELEMENT_KINDS:
            raise Unsupported(f"{prefix} elements; remove them, or use the engine mujoco")
        default = getattr(defaults, field)[-1]
        is_changed = (values != default).reshape(len(values), -1).any(1)
        if prefix == "geom":
            is_changed &= collides(model)
        value = values[is_changed.argmax()].tolist()
        reason = f"{field}={value} is not supported; leave it at its default, {default.tolist()}"
        if prefix == "dof":
            is_changed = per_joint(model, is_changed)
        yield Refusal(_ELEMENT_KINDS[prefix], reason, is_changed)
