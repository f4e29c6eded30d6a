"""Control effort, derived from the state in the same way for every engine."""

import mujoco
import numpy as np

from crosslab.sim.buffers import Array

_UNLIMITED = (-np.inf, np.inf)


def squared_effort(model: mujoco.MjModel, qpos: Array, qvel: Array, ctrl: Array) -> Array:
    """Return the mean over actuators of (force / limit)², with the arrays' leading axes.

    It covers motors and servos on hinges and slides that have a limit, and is NaN without any.
    """
    shares = []
    for index in range(model.nactuator):
        drive = model.actuator(index)
        if drive.trntype[0] != mujoco.mjtTrn.mjTRN_JOINT or drive.dyntype[0] or drive.gaintype[0]:
            continue
        joint, gear, gain = model.joint(drive.trnid[0]), drive.gear[0], drive.gainprm[0]
        controls = drive.ctrlrange if drive.ctrllimited[0] else _UNLIMITED
        forces = drive.forcerange if drive.forcelimited[0] else _UNLIMITED
        on_joint = model.jnt_actfrcrange[joint.id] if model.jnt_actfrclimited[joint.id] else np.inf
        limit = min(
            np.abs(forces).max(),
            np.abs(on_joint).max() / abs(gear),
            np.inf if drive.biastype[0] else abs(gain) * np.abs(controls).max(),
        )
        if joint.type[0] < int(mujoco.mjtJoint.mjJNT_SLIDE) or not 0 < limit < np.inf:
            continue
        force = gain * ctrl[..., index].clip(*controls)
        if drive.biastype[0]:
            offset, per_length, per_speed = drive.biasprm[:3]
            length, speed = qpos[..., joint.qposadr[0]], qvel[..., joint.dofadr[0]]
            force += offset + gear * (per_length * length + per_speed * speed)
        shares.append(np.minimum(np.abs(force.clip(*forces)) / limit, 1) ** 2)
    return np.mean(shares, 0) if shares else np.full(ctrl.shape[:-1], np.nan)
