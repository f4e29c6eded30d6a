"""The Panda without a policy, through the tasks' own scenes and controllers."""

from collections.abc import Iterator
from functools import cache
from math import pi, sin
from typing import Any

import numpy as np
import torch

from crosslab.conformance.rig import Measurement, Rig, near, numbers
from crosslab.env.env import Env
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import evaluation_env, play_episodes, scripted_policy
from crosslab.env.task import Task
from crosslab.sim import rotations
from crosslab.sim.buffers import Array
from crosslab_tasks.controls.task_setup import create_task
from crosslab_tasks.panda.grasp import Grasp
from crosslab_tasks.panda.insertion import Insertion
from crosslab_tasks.panda.push import Push
from crosslab_tasks.panda.reach import Reach
from crosslab_tasks.panda.socket import MM, SOCKET_POSITION

_MANY_WORLDS = {"cpu": 8, "cuda": 8192}


def _env(rig: Rig, task: type[Task[Any]], layouts: LayoutSet) -> Env:
    def build() -> Env:
        instance = create_task(task, rig)
        return evaluation_env(instance, rig.engine, layouts, rig.device, workers=1)

    env = rig.keep((task, *layouts.variants), build)
    env.reset(layouts=layouts)
    return env


@cache
def _regression(task: type[Task[Any]]) -> LayoutSet:
    return frozen_layouts(task(task.defaults), "regression")


def _hand_path(rig: Rig) -> Array:
    """Every joint swings 0.3 rad and back, twice, in 2 s."""
    sim, path = _env(rig, Reach, _regression(Reach)).sim, []
    home = sim.qpos
    for step in range(100):
        sim.step(home + 0.3 * sin(2 * pi * step / 50))
        path.append(numbers(sim.kinematics.site("grip").pos[0]))
    return np.array(path) / MM


def free_space(rig: Rig) -> Iterator[Measurement]:
    reference = _hand_path(Rig("mujoco"))
    error = np.linalg.norm(_hand_path(rig) - reference, axis=1)
    yield near("hand path from MuJoCo's", error, 0, 0.2, "mm")


def scripted(rig: Rig) -> Iterator[Measurement]:
    for task in Reach, Push, Grasp, Insertion:
        layouts = _regression(task)
        env = _env(rig, task, layouts)
        rows = play_episodes(env, layouts, scripted_policy(env))
        solved = sum(row["success"] for row in rows)
        yield near(f"{task.name} cases solved", solved, len(rows), 0.5, "")


def _lower(rig: Rig, offsets_mm: list[float], steps: int) -> tuple[Env, Array, Array]:
    """Lower the rod blindly at 15 mm/s, into a socket of 0.25 mm clearance.

    Return the tip's path in mm, (steps, worlds, 3), and each world's force peaks.
    """
    task = Insertion(Insertion.defaults)
    start = task.nominal_layout() | {"variant": task.variants()[1]}
    env = _env(rig, Insertion, LayoutSet(tuple(start | {"x_mm": x} for x in offsets_mm)))
    action, path, peaks = torch.zeros(env.num_envs, 6, device=env.device), [], []
    action[:, 2] = -0.3
    for _ in range(steps):
        env.sim.step(env.task.command(action))
        path.append(numbers(env.sim.kinematics.site("tip").pos))
        peaks.append(numbers(env.sim.peak_wrench("hand")[..., 0]))
    return env, (np.array(path) - SOCKET_POSITION) / MM, np.max(peaks, 0)


def blind_insertion(rig: Rig) -> Iterator[Measurement]:
    """One rod slides in over the chamfer, and one comes to rest on the rim."""
    env, path, peaks = _lower(rig, [0.7, 3.0], 70)
    # Its target has sunk 21 mm from 5 mm above, and damping makes it lag by 1 mm.
    yield near("depth past the chamfer", -path[-1, 0, 2], 15, 1, "mm")
    yield near("depth on the rim", -path[-1, 1, 2], 0, 0.3, "mm")
    sim = env.sim
    hand, local = sim.kinematics.body("hand"), sim.wrench("hand").mean(1)
    force, torque = (rotations.rotate(hand.quat, part) for part in local.split(3, -1))
    yield near("force on the rim", force[1, 2], 20, 0.3, "N")
    # At rest, the contact's generalized force is all that balances the motors.
    about_tip = torque + torch.linalg.cross(hand.pos - sim.kinematics.site("tip").pos, force)
    contact = (torch.cat([force, about_tip], -1)[:, None] @ sim.kinematics.jacobian("tip"))[:, 0]
    residual = contact + sim.ctrl - sim.kinematics.gravity_torque()
    yield near("wrench less generalized force", residual[1], 0, 0.1, "Nm")
    yield Measurement("raw peak on the chamfer", "N", float(peaks[0, 0]), tolerance=3)
    yield Measurement("10 ms peak on the chamfer", "N", float(peaks[0, 2]), tolerance=1)


def noise_floor(rig: Rig) -> Iterator[Measurement]:
    """How far the tip's path over the chamfer moves when next to nothing changes."""
    count = _MANY_WORLDS[rig.device.partition(":")[0]]
    alone, repeat, nudged = (_lower(rig, [x], 40)[1] for x in (0.7, 0.7, 0.701))
    many = _lower(rig, [0.7] * count, 40)[1]
    allowed = 0.0 if rig.device == "cpu" else 0.2
    yield near("unchanged repeat", np.abs(repeat - alone), 0, allowed, "mm")
    yield near(f"first of {count:,} worlds less 1", np.abs(many[:, :1] - alone), 0, allowed, "mm")
    yield near(f"last of {count:,} worlds less 1", np.abs(many[:, -1:] - alone), 0, allowed, "mm")
    yield Measurement("start moved by 1 µm", "mm", float(np.abs(nudged - alone).max()))


CHECKS = free_space, scripted, blind_insertion
NOISE_CHECKS = (noise_floor,)
