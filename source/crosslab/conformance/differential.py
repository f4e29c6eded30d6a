"""The differential test: random mechanisms in an engine, against plain MuJoCo.

A case is one mechanism in one world, with its own inertias, state and `ctrl`. Its tolerance grows
with MuJoCo's own uncertainty, so that chaos and listed approximations are not taken for errors.
"""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from crosslab.conformance.random_mechanisms import (
    Mechanism,
    assemble_spec,
    sample_linkage,
    sample_option,
    sample_slider,
)
from crosslab.conformance.rig import Measurement, Rig, near, numbers
from crosslab.sim import registry
from crosslab.sim.buffers import Array
from crosslab.sim.engine import INERTIAL_FIELDS, Unsupported, Worlds
from crosslab.sim.portable.forces import ForceTable
from crosslab.sim.portable.hulls import MAX_ELLIPSOID_ERROR
from crosslab.sim.portable.scene import RK4_SPLITS
from crosslab.sim.portable.soft_constraints import list_soft_approximations
from crosslab.sim.scene import Scene
from crosslab.sim.simulation import Simulation

WORLD_COUNT = 8
_LINKAGE_COUNT = 5
_SLIDER_COUNT = 1
_SAMPLE_PERIOD = 0.02
_SAMPLE_COUNT = 5
_ABSOLUTE_TOLERANCE = 2e-4
_RELATIVE_TOLERANCE = 2e-3
_PERTURBATION = 1e-5
_PERTURBATION_COUNT = 3
_PERTURBATION_GAIN = 10
_REFINEMENT = 16
_REFINEMENT_GAIN = 2
_SPRING_COUPLING_IMPEDANCE = 0.2
_MAX_SPEED = 300.0
_MAX_ATTEMPTS = 4 * WORLD_COUNT


@dataclass(frozen=True)
class CaseResult:
    """Each figure is the largest over joints and samples, in m or rad."""

    seed: int
    mechanism: str
    world: int
    error: float
    tolerance: float
    displacement: float

    @property
    def passed(self) -> bool:
        return self.error <= self.tolerance

    @property
    def is_sensitive(self) -> bool:
        """Whether an error of a tenth of the motion would fail it."""
        return self.tolerance < 0.1 * self.displacement


@dataclass(frozen=True)
class _Case:
    model: mujoco.MjModel
    qpos: Array
    qvel: Array
    ctrl: Array
    expected: Array
    """(samples, nq)"""
    tolerance: float


def compare_random_scene(rig: Rig, seed: int) -> list[CaseResult]:
    """Run the cases of one seed, side by side in one scene."""
    option, cases_by_mechanism = _sample_cases(rig, seed)
    mechanisms = [mechanism for mechanism, _ in cases_by_mechanism]
    cases_by_world = list(zip(*(cases for _, cases in cases_by_mechanism), strict=True))
    trajectory = _simulate(rig, Scene((assemble_spec(option, mechanisms),)), cases_by_world)
    results = []
    for world, cases in enumerate(cases_by_world):
        qpos_ends = np.cumsum([case.model.nq for case in cases])
        trajectories = np.split(trajectory[:, world], qpos_ends[:-1], axis=1)
        for mechanism, case, actual in zip(mechanisms, cases, trajectories, strict=True):
            error = _measure_distance(case.model, actual, case.expected)
            displacement = _measure_distance(case.model, case.qpos, case.expected)
            results.append(
                CaseResult(seed, mechanism.name, world, error, case.tolerance, displacement)
            )
    return results


def random_mechanisms(rig: Rig) -> Iterator[Measurement]:
    results = compare_random_scene(rig, seed=0)
    failure_count = sum(not result.passed for result in results)
    yield near(f"of {len(results)} cases, beyond their tolerance", failure_count, 0, 0, "")


def _sample_cases(rig: Rig, seed: int) -> tuple[Element, list[tuple[Mechanism, list[_Case]]]]:
    """Draw again where the engine rejects a mechanism, or MuJoCo itself is unstable."""
    rng = np.random.default_rng(seed)
    option = sample_option(rng)
    adapter = registry.adapter(rig.engine)
    sampled: list[tuple[Mechanism, list[_Case]]] = []
    while (index := len(sampled)) < _LINKAGE_COUNT + _SLIDER_COUNT:
        mechanism = (sample_slider if index < _SLIDER_COUNT else sample_linkage)(rng, index)
        scene = Scene((assemble_spec(option, [mechanism]),))
        try:
            translation = adapter.translate(scene, rig.physics, "cpu")
        except Unsupported:
            continue
        is_approximate = {*translation.approximations} != {*list_soft_approximations(scene.model)}
        attempts = (_sample_case(rng, scene.model, is_approximate) for _ in range(_MAX_ATTEMPTS))
        cases = list(islice(filter(None, attempts), WORLD_COUNT))
        if len(cases) == WORLD_COUNT:
            sampled.append((mechanism, cases))
    return option, sampled


def _sample_case(
    rng: np.random.Generator, nominal: mujoco.MjModel, is_approximate: bool
) -> _Case | None:
    model = copy.copy(nominal)
    mass_scale = rng.uniform(0.7, 1.4, model.nbody)
    model.body_mass *= mass_scale
    model.body_inertia *= mass_scale[:, None]
    model.body_ipos[model.body_mass > 0] += rng.uniform(-0.02, 0.02, 3)
    mujoco.mj_setConst(model, mujoco.MjData(model))
    qpos, qvel = _sample_state(rng, model)
    ctrl = rng.uniform(-1, 1, model.nu) * rng.choice([0.1, 1, 5], model.nu)

    expected = _roll_out(model, qpos, qvel, ctrl)
    displacement = _measure_distance(model, qpos, expected)
    tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * displacement
    perturbed_qvels = qvel + _PERTURBATION * rng.normal(size=(_PERTURBATION_COUNT, model.nv))
    perturbed = [_roll_out(model, qpos, velocity, ctrl) for velocity in perturbed_qvels]
    spreads = [_measure_distance(model, trajectory, expected) for trajectory in perturbed]
    tolerance += _PERTURBATION_GAIN * float(np.max(spreads))
    is_floating = model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
    if is_approximate or is_floating or _is_slider(model):
        for variant in _refine_model(model), _approximate_model(model):
            trajectory = _roll_out(variant, qpos, qvel, ctrl)
            tolerance += _REFINEMENT_GAIN * _measure_distance(model, trajectory, expected)
    if is_floating:
        # Engines integrate a free body in different coordinates, each to first order.
        tolerance += model.opt.timestep * float(np.linalg.norm(qvel[3:6])) * displacement / 2
    if is_approximate and mujoco.mjtGeom.mjGEOM_ELLIPSOID in model.geom_type.tolist():
        tolerance += MAX_ELLIPSOID_ERROR * model.geom_size[-1].max()
    return _Case(model, qpos, qvel, ctrl, expected, tolerance) if np.isfinite(tolerance) else None


def _is_slider(model: mujoco.MjModel) -> bool:
    return mujoco.mjtGeom.mjGEOM_PLANE in model.geom_type.tolist()


def _sample_state(rng: np.random.Generator, model: mujoco.MjModel) -> tuple[Array, Array]:
    """Return a state within the joint limits that satisfies every equality and contact."""
    data = mujoco.MjData(model)
    if _is_slider(model):  # lower it onto its plane
        mujoco.mj_kinematics(model, data)
        data.qpos[1] = -mujoco.mj_geomDistance(model, data, 0, 1, 1.0, None)
        return data.qpos, np.array([rng.uniform(0.2, 2), 0])
    qvel = rng.normal(size=model.nv) * rng.choice([0.3, 3, 15])
    if model.neq:
        mujoco.mj_forward(model, data)
        jacobian = data.efc_J.reshape(-1, model.nv)[: data.ne]
        return data.qpos, qvel - np.linalg.pinv(jacobian, rcond=1e-9) @ jacobian @ qvel
    mujoco.mj_integratePos(model, data.qpos, rng.uniform(-0.5, 0.5, model.nv), 1)
    limited = model.jnt_qposadr[model.jnt_limited]
    data.qpos[limited] = np.mean(model.jnt_range[model.jnt_limited], axis=1)
    return data.qpos, qvel


def _refine_model(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return a copy with a finer timestep and nearly rigid constraints."""
    refined = copy.copy(model)
    refined.opt.timestep /= _REFINEMENT
    refined.opt.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    for prefix in "jnt", "dof", "eq", "geom":
        getattr(refined, f"{prefix}_solref")[:] = 4 * refined.opt.timestep, 1
        getattr(refined, f"{prefix}_solimp")[:, :2] = 0.999
    return refined


def _approximate_model(model: mujoco.MjModel) -> mujoco.MjModel:
    """Return a copy with the listed approximations of integrators, tendons and couplings."""
    approximate = copy.copy(model)
    if model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4:
        approximate.opt.timestep /= RK4_SPLITS
    approximate.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if not model.tendon_limited.any() and (table := ForceTable.of(model)).approximations:
        is_tendon = np.count_nonzero(table.moment, axis=1) > 1
        approximate.dof_armature += approximate.opt.timestep * table.row_damping[is_tendon].sum(0)
    is_coupling = model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)
    approximate.eq_solref[is_coupling] = 2 * approximate.opt.timestep, 1
    approximate.eq_solimp[is_coupling, :2] = _SPRING_COUPLING_IMPEDANCE
    return approximate


def _roll_out(model: mujoco.MjModel, qpos: Array, qvel: Array, ctrl: Array) -> Array:
    """Return (samples, nq), or NaN if the motion is unstable."""
    data = mujoco.MjData(model)
    data.qpos, data.qvel, data.ctrl = qpos, qvel, ctrl
    trajectory = np.zeros((_SAMPLE_COUNT, model.nq))
    for sample in trajectory:
        for _ in range(round(_SAMPLE_PERIOD / model.opt.timestep)):
            mujoco.mj_step(model, data)
            if not np.abs(data.qvel).max() < _MAX_SPEED:
                return trajectory * np.nan
        sample[:] = data.qpos
    return trajectory


def _simulate(rig: Rig, scene: Scene, cases_by_world: list[tuple[_Case, ...]]) -> Array:
    """Return (samples, worlds, nq)."""

    def concatenate(name: str) -> Array:
        return np.array([np.hstack([getattr(c, name) for c in cases]) for cases in cases_by_world])

    worlds = Worlds.nominal(scene, WORLD_COUNT)
    for name in INERTIAL_FIELDS:
        for world, cases in enumerate(cases_by_world):
            values = [getattr(case.model, name)[1:] for case in cases]
            getattr(worlds, name)[world, 1:] = np.concatenate(values)
    with Simulation(
        scene,
        rig.engine,
        worlds,
        device=rig.device,
        workers=1,
        period=_SAMPLE_PERIOD,
        physics=rig.physics,
    ) as sim:
        sim.set_state(concatenate("qpos"), concatenate("qvel"))
        samples = []
        for _ in range(_SAMPLE_COUNT):
            sim.step(concatenate("ctrl"))
            samples.append(numbers(sim.qpos))
    return np.array(samples)


def _measure_distance(model: mujoco.MjModel, first: Array, second: Array) -> float:
    """Return the largest difference of a coordinate between two broadcastable `qpos` arrays."""
    first, second = np.broadcast_arrays(first, second)
    differences = np.zeros((len(first), model.nv))
    for difference, start, end in zip(differences, first, second, strict=True):
        mujoco.mj_differentiatePos(model, difference, 1, start.copy(), end.copy())
    return float(np.abs(differences).max())
