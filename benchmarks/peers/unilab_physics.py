"""UniLab's backend stepping the Kangaroo: physics only. Resets are not timed."""

import json
import sys
import time
from typing import Any

import mujoco
import numpy as np
from mjbatch import Batch

WARM_UP_STEPS = 100


def steps_per_second(job: dict[str, Any]) -> float:
    worlds, noise = job["num_envs"], np.random.default_rng(0)
    batch = Batch(mujoco.MjModel.from_xml_string(job["xml"]), worlds, job["cores"])
    qpos, ctrl, _ = batch.bind("qpos"), batch.bind("ctrl"), batch.bind("sensordata")
    qpos[:], durations = job["start"], list[float]()
    while sum(durations[WARM_UP_STEPS:]) < job["seconds"]:
        ctrl[:] = job["targets"] + job["noise"] * noise.normal(size=ctrl.shape) * job["scales"]
        began = time.perf_counter()
        batch.step(nstep=job["substeps"])
        durations.append(time.perf_counter() - began)
        upright = 1 - 2 * (qpos[:, 4] ** 2 + qpos[:, 5] ** 2)
        # The second rule stands for the task's own, a thigh on the floor.
        fallen = np.flatnonzero((upright < job["least_upright"]) | (qpos[:, 2] < 0.4))
        if len(fallen):
            batch.reset(fallen)
            qpos[fallen] = job["start"]
    return worlds * len(durations[WARM_UP_STEPS:]) / sum(durations[WARM_UP_STEPS:])


if __name__ == "__main__":
    print(steps_per_second(json.load(sys.stdin)))
