"""Drives a user's model alike in each engine, and finds where it first departs from MuJoCo."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.engine import Unsupported
from crosslab.sim.portable.subset import is_one_of, label
from crosslab.sim.scene import Scene
from crosslab.sim.simulation import Simulation

TOLERANCES = {"rad": 0.01, "m": 0.005}
NUDGED = "mujoco, nudged"
"""The noise floor: a start moved by 1e-6. After it departs, the motion is too chaotic to judge."""

_SAMPLE_PERIOD, _SWING, _FREQUENCIES = 0.01, 0.1, (1.5, 2.5)
Joint = mujoco.mjtJoint


@dataclass(frozen=True)
class Departure:
    quantity: str
    time: float
    error: float | None
    """None if the world failed."""
    unit: str


class _Trace(NamedTuple):
    times: Array
    qpos: Array
    """(samples, nq)"""


def compare_model(
    scene: Scene, engines: list[str], seconds: float, device: str = "cpu"
) -> Iterator[dict[str, Any]]:
    """Yield a result for each engine, first without contact and then with it."""

    def without_contact(spec: mujoco.MjSpec) -> None:
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)

    for contact, variant in (False, scene.edited(without_contact)), (True, scene):
        start, nudged = start_pose(variant.model), start_pose(variant.model)
        mujoco.mj_integratePos(variant.model, nudged, np.ones(variant.model.nv), 1e-6)
        runs = {engine: (engine, start) for engine in engines if engine != "mujoco"}
        reference = _drive(variant, "mujoco", "cpu", start, seconds)[0]
        for name, (engine, qpos) in (runs | {NUDGED: ("mujoco", nudged)}).items():
            try:
                trace, approximations = _drive(variant, engine, device, qpos, seconds)
            except Unsupported as refusal:
                yield {"engine": name, "contact": contact, "refused": str(refusal)}
                continue
            outcome = _judge(scene.model, trace, reference)
            yield {"engine": name, "contact": contact, **outcome, "approximations": approximations}


def start_pose(model: mujoco.MjModel) -> Array:
    """The first keyframe, else `qpos0`, moved as far inside the limits as makes no overlap."""
    data = mujoco.MjData(model)
    limited = model.jnt_limited & is_one_of(model.jnt_type, Joint.mjJNT_HINGE, Joint.mjJNT_SLIDE)
    low, high = model.jnt_range[limited].T
    for share in 0.2, 0.05, 0.0:
        data.qpos = model.key_qpos[0] if model.nkey else model.qpos0
        at, margin = model.jnt_qposadr[limited], share * np.minimum(high - low, 1)
        data.qpos[at] = data.qpos[at].clip(low + margin, high - margin)
        mujoco.mj_fwdPosition(model, data)
        if (data.contact.dist >= 0).all():
            break
    return np.array(data.qpos)


def gentle_controls(model: mujoco.MjModel, times: Array) -> Array:
    """Return (times, nu): each actuator sways its joint by about 0.1 rad from `start_pose`."""
    if model.nu != model.nactuator:  # actuators with several inputs
        return np.zeros((len(times), model.nu))
    data = mujoco.MjData(model)
    data.qpos = start_pose(model)
    mujoco.mj_fwdPosition(model, data)
    gain = np.where(model.actuator_gainprm[:, 0], model.actuator_gainprm[:, 0], 1)
    offset, spring = (model.actuator_biasprm[:, :2] * (model.actuator_biastype[:, None] != 0)).T
    holding = -(offset + spring * data.actuator_length) / gain
    # A servo's target moves that far. A motor's force swings the inertia that it feels that far.
    rates = 2 * np.pi * np.linspace(*_FREQUENCIES, model.nu)
    inertial = 0.5 * rates**2 / model.actuator_acc0.clip(min=1e-9)
    amplitude = _SWING * np.where(spring, np.abs(spring), inertial) / np.abs(gain)
    low, high = np.where(model.actuator_ctrllimited, model.actuator_ctrlrange.T, [[-1e9], [1e9]])
    amplitude = np.minimum(amplitude, _SWING * (high - low))
    # From rest, a target must start where the joint is, and a force at its peak, or it drifts.
    wave = np.sin(rates * times[:, None] + np.where(spring, 0, np.pi / 2))
    return (holding + amplitude * wave * (-1) ** np.arange(model.nu)).clip(low, high)


def _drive(
    scene: Scene, engine: str, device: str, start: Array, seconds: float
) -> tuple[_Trace, tuple[str, ...]]:
    timestep = scene.model.opt.timestep
    period = max(1, round(_SAMPLE_PERIOD / timestep)) * timestep
    times = np.arange(max(1, round(seconds / period))) * period
    with Simulation(scene, engine, device=device, period=period) as sim:
        sim.set_state(start)
        samples = []
        for ctrl in gentle_controls(scene.model, times):
            sim.step(ctrl)
            samples.append(sim.qpos[0].cpu().numpy())
    return _Trace(times + period, np.array(samples, float)), sim.path.approximations


def _judge(model: mujoco.MjModel, trace: _Trace, reference: _Trace) -> dict[str, Any]:
    names, units, errors = [], [], []
    for name, unit, at in _quantities(model):
        ours, theirs = trace.qpos[:, at], reference.qpos[:, at]
        error = np.linalg.norm(ours - theirs, axis=1)
        if ours.shape[1] == 4:  # the angle between quaternions, of which q and -q are the same
            chord = np.minimum(error, np.linalg.norm(ours + theirs, axis=1))
            error = 4 * np.arcsin((chord / 2).clip(max=1))
        names.append(name)
        units.append(unit)
        errors.append(error)
    table = np.reshape(errors, (len(names), len(trace.times))).T
    shares = table / [TOLERANCES[unit] for unit in units]
    departure = None
    for sample in np.flatnonzero(~(shares <= 1).all(1))[:1]:
        time, worst = round(float(trace.times[sample]), 6), int(shares[sample].argmax())
        if np.isnan(shares[sample]).any():
            where = "MuJoCo" if np.isnan(reference.qpos[sample]).any() else "this engine"
            departure = Departure(f"numerical failure in {where}", time, None, "")
        else:
            departure = Departure(names[worst], time, float(table[sample, worst]), units[worst])
    largest = {
        unit: float(np.nan_to_num(table[:, np.equal(units, unit)]).max(initial=0)) if units else 0.0
        for unit in TOLERANCES
    }
    return {"departure": departure and asdict(departure), "largest_error": largest}


def _quantities(model: mujoco.MjModel) -> Iterator[tuple[str, str, slice]]:
    """Yield a name, a unit and the columns of `qpos`."""
    for joint, (kind, at) in enumerate(zip(model.jnt_type, model.jnt_qposadr, strict=True)):
        name = label(model, "joint", joint)
        if kind == Joint.mjJNT_FREE:
            body = label(model, "body", model.jnt_bodyid[joint])
            yield f"position of {body}", "m", slice(at, at + 3)
            yield f"orientation of {body}", "rad", slice(at + 3, at + 7)
        elif kind == Joint.mjJNT_SLIDE:
            yield f"position of {name}", "m", slice(at, at + 1)
        else:
            yield f"angle of {name}", "rad", slice(at, at + (4 if kind == Joint.mjJNT_BALL else 1))
