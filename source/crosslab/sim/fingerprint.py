"""Hashes of what is physical in a scene. Names, colours and visual geoms do not count."""

import mujoco
import numpy as np

from crosslab.digest import digest
from crosslab.sim.buffers import Array
from crosslab.sim.scene import Scene

# Compiled fields, not XML text, whose spelling changes between MuJoCo releases.
_FIELDS = {
    "bodies": "body_parentid body_mocapid body_pos body_quat body_mass body_ipos body_gravcomp",
    "sites": "site_bodyid site_pos site_quat",
    "joints": (
        "jnt_bodyid jnt_type jnt_pos jnt_axis jnt_limited jnt_range jnt_stiffness jnt_actfrcrange "
        "qpos0 qpos_spring dof_armature dof_damping dof_frictionloss"
    ),
    "actuators": (
        "actuator_trnid actuator_gear actuator_gainprm actuator_biasprm actuator_dynprm "
        "actuator_ctrlrange actuator_forcerange"
    ),
    "constraints": (
        "eq_type eq_obj1id eq_obj2id eq_data eq_solref exclude_signature pair_friction "
        "wrap_prm tendon_range tendon_stiffness tendon_damping"
    ),
}
_OPTIONS = (
    "timestep gravity density viscosity wind integrator cone impratio fricmix solmix disableflags"
)
_CONTACT_FIELDS = "bodyid type contype conaffinity condim priority friction margin solref solimp"


def scene_fingerprint(scene: Scene) -> dict[str, str]:
    variants = [_parts(model) for model in scene.models]
    return {part: digest([each[part] for each in variants]) for part in variants[0]}


def _parts(model: mujoco.MjModel) -> dict[str, list[object]]:
    parts = {
        part: [_rounded(getattr(model, field)) for field in fields.split()]
        for part, fields in _FIELDS.items()
    }
    parts["options"] = [_rounded(getattr(model.opt, option)) for option in _OPTIONS.split()]
    # Tensors, because principal axes come in any order and sign.
    for quat, moments in zip(model.body_iquat, model.body_inertia, strict=True):
        parts["bodies"].append(_rounded(_matrix(quat) * moments @ _matrix(quat).T))
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    parts["geoms"] = [_rounded(getattr(model, f"geom_{f}")[solid]) for f in _CONTACT_FIELDS.split()]
    parts["geoms"] += [_form(model, geom) for geom in solid.tolist()]
    return parts


def _form(model: mujoco.MjModel, geom: int) -> object:
    position, axes = model.geom_pos[geom], _matrix(model.geom_quat[geom])
    if model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_MESH:
        return _rounded([position, model.geom_size[geom], *axes])
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return _rounded(position + vertices @ axes.T, decimals=6)  # meshes are float32


def _matrix(quat: Array) -> Array:
    matrix = np.zeros(9)
    mujoco.mju_quat2Mat(matrix, quat)
    return matrix.reshape(3, 3)


def _rounded(values: object, decimals: int = 9) -> object:
    return (np.asarray(values, float).round(decimals) + 0.0).tolist()  # + 0.0 turns -0.0 into 0.0
