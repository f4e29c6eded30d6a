"""Joint equalities as PhysX fixed tendons that solve one constraint row per iteration.

A tendon applies each joint's force between its link and the tendon's root, not the link's parent.
That equals a joint force only where joints in series are parallel. Any other equality is a spring
that the core computes.
"""

import copy
from dataclasses import dataclass

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.forces import ForceTable
from crosslab.sim.portable.subset import is_one_of, those_that_apply

_POSE_SAMPLE_COUNT = 32
_PARALLEL_TOLERANCE = 1e-6
_MAX_TENDON_JOINTS = 63
_TGS_ERROR_REDUCTION = 0.25
"""At 0.5, a coupled joint rebounds from a limit. At 0.1, a loaded coupling yields 3 times more."""
_PGS_RELAXATION = 0.7
"""PGS does not accumulate a tendon's impulse, and converges only with a gain below 1."""
_SPRING_STIFFNESS = 0.25
"""In effective masses per squared timestep. With the damping, stable for three on one joint."""
_SPRING_DAMPING = 0.5


@dataclass(frozen=True)
class Coupling:
    """Holds `coefficients @ joint positions` at `offset`. Each array has a row per link."""

    bodies: list[int]
    """Parents come before their children."""
    coefficients: Array
    link_forces: Array
    """What to apply to each link, so that the joint forces are `coefficients`."""
    offset: float
    effective_mass: float
    timestep: float
    """Of one solver iteration."""
    error_reduction: float
    """The fraction of the position error that one iteration removes."""


@dataclass(frozen=True)
class JointFrames:
    """PhysX's joint frames, aligned along each tendon. Each array has a row per joint."""

    sign: Array
    """-1 where PhysX's axis is opposite to MuJoCo's."""
    anchor: Array
    """`jnt_pos`, but a tendon's slides lie on one line so that their forces have no moment."""


@dataclass(frozen=True)
class CouplingTranslation:
    tendons: list[Coupling]
    joint_frames: JointFrames
    forces: ForceTable
    """With a spring for each equality that no tendon can hold."""
    approximations: list[str]


def translate_couplings(
    model: mujoco.MjModel,
    part_of_body: Array,
    forces: ForceTable,
    solver_timestep: float,
    uses_tgs: bool,
) -> CouplingTranslation:
    """`solver_timestep` is that of one solver iteration."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    parent_of_part = part_of_body[model.body_parentid]
    equalities = np.flatnonzero(is_one_of(model.eq_type, mujoco.mjtEq.mjEQ_JOINT)).tolist()
    weights = {index: _get_joint_weights(model, index) for index in equalities}
    masses = _sample_effective_masses(model, forces.implicit_joint_damping, weights)
    chains = {index: _find_chain(model, parent_of_part, weights[index]) for index in equalities}
    chains = {k: v for k, v in chains.items() if _fits_tendon(model, data, parent_of_part, v)}
    frames = _align_joint_frames(model, data, parent_of_part, list(chains.values()))

    tendons = []
    for index, bodies in chains.items():
        coefficients = (weights[index] * frames.sign)[model.body_jntadr[bodies]]
        is_child = parent_of_part[bodies] == np.array(bodies)[:, None]
        tendon = Coupling(
            bodies=bodies,
            coefficients=coefficients,
            link_forces=coefficients - is_child @ coefficients,
            offset=model.eq_data[index, 0],
            effective_mass=masses[index] * (1.0 if uses_tgs else _PGS_RELAXATION),
            timestep=solver_timestep,
            error_reduction=_TGS_ERROR_REDUCTION if uses_tgs else 1.0,
        )
        tendons.append(tendon)
    for index in sorted(weights.keys() - chains.keys()):
        stiffness = _SPRING_STIFFNESS * masses[index] / model.opt.timestep**2
        damping = _SPRING_DAMPING * masses[index] / model.opt.timestep
        rest_length = model.eq_data[index, 0] + weights[index] @ model.qpos0[model.jnt_qposadr]
        bias = np.array([stiffness * rest_length, -stiffness, -damping])
        forces = forces.add_explicit_spring(weights[index][model.dof_jntid], bias)

    compliance = "timestep² / 2" if uses_tgs else "1.4 timestep²"
    approximations = {
        f"a joint coupling yields by up to {compliance} × the acceleration that its load alone "
        "would cause, and rebounds at up to half the speed of an impact": tendons,
        "a coupling across joints that are in series and not parallel is a spring, which yields "
        "by 4 timestep² × that acceleration": len(tendons) < len(equalities),
    }
    return CouplingTranslation(tendons, frames, forces, those_that_apply(approximations))


def _get_joint_weights(model: mujoco.MjModel, equality: int) -> Array:
    """Return the (njnt,) gradient of `joint1 - ratio * joint2`."""
    weights = np.zeros(model.njnt)
    weights[model.eq_obj1id[equality]] = 1
    if model.eq_obj2id[equality] >= 0:
        weights[model.eq_obj2id[equality]] -= model.eq_data[equality, 1]
    return weights


def _find_chain(model: mujoco.MjModel, parent_of_part: Array, joint_weights: Array) -> list[int]:
    """Return the parts between the weighted joints and their nearest common parent."""
    paths = []
    for body in model.jnt_bodyid[joint_weights != 0].tolist():
        path = [body]
        while path[-1]:
            path.append(int(parent_of_part[path[-1]]))
        paths.append(path)
    common_ancestors = set.intersection(*(set(path[1:]) for path in paths))
    return sorted(set().union(*paths) - common_ancestors)


def _find_joints_in_series(
    model: mujoco.MjModel, parent_of_part: Array, chain: list[int]
) -> list[tuple[int, int]]:
    """Return each (parent joint, child joint) within a chain."""
    pairs = [(parent_of_part[body], body) for body in chain if parent_of_part[body] in chain]
    return [(model.body_jntadr[parent], model.body_jntadr[child]) for parent, child in pairs]


def _fits_tendon(
    model: mujoco.MjModel, data: mujoco.MjData, parent_of_part: Array, chain: list[int]
) -> bool:
    return len(chain) <= _MAX_TENDON_JOINTS and all(
        model.jnt_type[parent] == model.jnt_type[child]
        and abs(data.xaxis[parent] @ data.xaxis[child]) > 1 - _PARALLEL_TOLERANCE
        for parent, child in _find_joints_in_series(model, parent_of_part, chain)
    )


def _align_joint_frames(
    model: mujoco.MjModel, data: mujoco.MjData, parent_of_part: Array, chains: list[list[int]]
) -> JointFrames:
    sign = np.ones(model.njnt)
    anchor = model.jnt_pos.copy()
    world_anchor = data.xanchor.copy()
    pairs = {p for chain in chains for p in _find_joints_in_series(model, parent_of_part, chain)}
    for parent, child in sorted(pairs):
        sign[child] = sign[parent] * np.sign(data.xaxis[parent] @ data.xaxis[child])
        if model.jnt_type[child] == mujoco.mjtJoint.mjJNT_SLIDE:
            body = model.jnt_bodyid[child]
            world_anchor[child] = world_anchor[parent]
            anchor[child] = (world_anchor[child] - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    return JointFrames(sign, anchor)


def _sample_effective_masses(
    model: mujoco.MjModel, joint_damping: Array, weights: dict[int, Array]
) -> dict[int, float]:
    """Return each equality's smallest `1 / (J M⁻¹ Jᵀ)` over random poses: a stable gain."""
    if not weights:
        return {}
    model = copy.copy(model)
    model.dof_armature += model.opt.timestep * joint_damping
    data = mujoco.MjData(model)
    jacobian = np.zeros((len(weights), model.nv))
    jacobian[:, model.jnt_dofadr] = list(weights.values())
    is_hinge = is_one_of(model.jnt_type, mujoco.mjtJoint.mjJNT_HINGE)
    is_sampled = is_hinge | model.jnt_limited
    low, high = np.where(model.jnt_limited[:, None], model.jnt_range, [-np.pi, np.pi])[is_sampled].T
    rng = np.random.default_rng(0)
    max_mobility = np.zeros(len(weights))
    response = np.zeros_like(jacobian)
    for _ in range(_POSE_SAMPLE_COUNT):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_makeM(model, data)
        mujoco.mj_factorM(model, data)
        mujoco.mj_solveM(model, data, response, jacobian)
        max_mobility = np.maximum(max_mobility, (response * jacobian).sum(1))
        data.qpos[model.jnt_qposadr[is_sampled]] = rng.uniform(low, high)
    return dict(zip(weights, (1 / max_mobility).tolist(), strict=True))
