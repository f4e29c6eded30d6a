"""A pose without overlaps, for the step that `gpu_init` takes before any state can be written."""

import mujoco
import numpy as np

from crosslab.sim.buffers import Array
from crosslab.sim.portable.articulations import get_qpos_limits

_MAX_SAMPLES = 256


def find_collision_free_qpos(model: mujoco.MjModel) -> Array:
    """Return the first sample without penetration, else the shallowest.

    Free bodies are stacked above the scene. Limited joints start at `qpos0`, then at random.
    """
    data = mujoco.MjData(model)
    free_joints = np.flatnonzero(model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE))
    for level, joint in enumerate(free_joints, 1):
        data.qpos[model.jnt_qposadr[joint] + 2] += 4 * level * model.stat.extent
    data.qpos = data.qpos.clip(*get_qpos_limits(model).T)
    rng = np.random.default_rng(0)
    samples = []
    for _ in range(_MAX_SAMPLES):
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        samples.append((-data.contact.dist.min(initial=0), data.qpos.copy()))
        if not data.ncon:
            break
        limits = model.jnt_range[model.jnt_limited]
        data.qpos[model.jnt_qposadr[model.jnt_limited]] = rng.uniform(*limits.T)
    return min(samples, key=lambda sample: sample[0])[1]
