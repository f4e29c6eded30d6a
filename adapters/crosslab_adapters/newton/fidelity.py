"""Newton compiles a MuJoCo model of its own. This refuses one that is not the scene's."""

from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Unsupported
from crosslab.sim.portable.scene import PortableScene

_FIELDS = {
    "body": "body_pos body_gravcomp",
    "joint": "jnt_type jnt_stiffness jnt_limited",
    "geom": (
        "geom_type geom_condim geom_priority geom_friction geom_solref geom_solimp "
        "geom_margin geom_gap"
    ),
    "equality": "eq_type eq_solref eq_solimp",
    "tendon": "tendon_limited tendon_range tendon_stiffness tendon_damping",
    "actuator": "actuator_trnid actuator_gear actuator_gainprm actuator_biasprm",
}
_LIMITS = {
    ("joint", "jnt_limited"): "jnt_range jnt_solref jnt_solimp jnt_margin",
    ("tendon", "tendon_limited"): "tendon_solref_lim tendon_solimp_lim",
    ("actuator", "actuator_ctrllimited"): "actuator_ctrllimited actuator_ctrlrange",
    ("actuator", "actuator_forcelimited"): "actuator_forcelimited actuator_forcerange",
}
_OPTIONS = "integrator cone iterations ls_iterations noslip_iterations ccd_iterations"


def require_faithful(
    scene: PortableScene, variant: int, built: Any, world: int, bodies: Array, geoms: Array
) -> None:
    """`built` is a MuJoCo Warp model. `bodies` and `geoms` give the scene's number for its own."""
    model = scene.models[variant]
    for size in "nq", "nv", "nu", "nbody", "ngeom", "neq", "ntendon":
        if getattr(built, size) != getattr(model, size):
            raise Unsupported(f"this model: its importer changes {size}")
    options = {option: getattr(built.opt, option) for option in _OPTIONS.split()}
    options["gravity"] = built.opt.gravity.numpy()
    options["impratio"] = built.opt.impratio_invsqrt.numpy() ** -2
    for option, value in options.items():
        if not np.allclose(value, getattr(model.opt, option)):
            raise Unsupported(f"the option {option}: its importer changes it")
    order = {"body": np.argsort(bodies), "geom": np.argsort(geoms)}
    for kind, field, elements, applies in _comparisons(model):
        wanted, got = getattr(model, field), getattr(built, field).numpy()
        if got.ndim > wanted.ndim:
            got = got[world % len(got)]
        same = np.isclose(got[order.get(kind, slice(None))], wanted, rtol=1e-4, atol=1e-6)
        changed = ~same.all(tuple(range(1, same.ndim))) & applies
        if changed.any():
            name = getattr(model, kind)(elements[changed.argmax()]).name
            raise Unsupported(f"{scene.label(name)}: its importer changes {field}")
    pairs = np.zeros((model.ngeom, model.ngeom), bool)
    pairs[*geoms[built.nxn_geom_pair_filtered.numpy().reshape(-1, 2)].T] = True
    scene.require_same_pairs(pairs)


def _comparisons(m: mujoco.MjModel) -> Iterator[tuple[str, str, Array, Array | bool]]:
    """Yield the kind of element, a field, the element of each row, and the rows that matter."""

    def each(kind: str, fields: str, applies: Array | bool = True, owner: Array | None = None):  # type: ignore[no-untyped-def]
        for field in fields.split():
            rows = np.arange(len(getattr(m, field))) if owner is None else owner
            yield kind, field, rows, applies

    for kind, fields in _FIELDS.items():
        yield from each(kind, fields)
    for (kind, switch), fields in _LIMITS.items():
        yield from each(kind, fields, getattr(m, switch))
    scalar = m.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)
    yield from each("joint", "jnt_pos jnt_axis", scalar)
    yield from each("joint", "dof_armature dof_damping dof_solref dof_solimp", owner=m.dof_jntid)
    joints = np.searchsorted(m.jnt_qposadr, np.arange(m.nq), "right") - 1
    yield from each("joint", "qpos0", scalar[joints], joints)
    yield from each("joint", "qpos_spring", m.jnt_stiffness[joints] != 0, joints)
    yield from each("tendon", "tendon_lengthspring", m.tendon_stiffness != 0)
    primitive = m.geom_type != int(mujoco.mjtGeom.mjGEOM_MESH)
    yield from each("geom", "geom_pos", primitive)
    yield from each("geom", "geom_size", primitive & (m.geom_type != 0))
