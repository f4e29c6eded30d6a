"""An audit of `push` and `grasp`: which shapes bear a force in an engine, and at what distance."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np
import torch
from torch import Tensor

from crosslab.conformance.rig import G, Measurement, Rig, near, numbers
from crosslab.env.env import Env
from crosslab.env.layouts import LayoutSet
from crosslab.env.rollout import evaluation_env
from crosslab.env.task import Task
from crosslab.sim import rotations
from crosslab.sim.buffers import Array
from crosslab.sim.portable.pairs import colliding_pairs
from crosslab.sim.scene import Scene, Shapes, TouchProbe
from crosslab_tasks.controls.task_setup import create_task
from crosslab_tasks.panda.grasp import CUBE_MASS, Grasp
from crosslab_tasks.panda.gripper import FINGER_FORCE, FINGERS, PADS
from crosslab_tasks.panda.push import BLOCK_MASS, PUSHING_DISTANCE, WALLS, Push
from crosslab_tasks.panda.socket import MM

type Pair = tuple[str, str]

_LEAST_FORCE, _FARTHEST = 0.01, 0.02


def _pairs(model: mujoco.MjModel) -> list[Pair]:
    found = np.argwhere(np.triu(colliding_pairs(model)))
    return [(model.geom(first).name, model.geom(second).name) for first, second in found]


def _probing_all_pairs(scene: Scene) -> Scene:
    probes = [
        TouchProbe(" ".join(pair), Shapes("geom", pair[0]), Shapes("geom", pair[1]))
        for pair in _pairs(scene.model)
    ]
    return replace(scene, touch_probes=(*scene.touch_probes, *probes))


class _AuditedPush(Push):
    def scene(self) -> Scene:
        return _probing_all_pairs(super().scene())


class _AuditedGrasp(Grasp):
    def scene(self) -> Scene:
        return _probing_all_pairs(super().scene())


class _Trace:
    """Arrays are (steps, worlds, ...)."""

    def __init__(self, env: Env, steps: int, act: Callable[[], Tensor]) -> None:
        self.pairs, forces, states, loads = _pairs(env.sim.model), [], [], []
        for _ in range(steps):
            env.sim.step(env.task.command(act().clamp(-1, 1)))
            env.task.measure()
            forces.append([numbers(env.sim.touch(" ".join(pair))) for pair in self.pairs])
            states.append(numbers(env.sim.qpos))
            local = torch.stack([env.sim.wrench(each).mean(1)[:, :3] for each in FINGERS], 1)
            turns = env.sim.kinematics.bodies(FINGERS).quat
            loads.append(numbers(rotations.rotate(turns, local).sum(1)))
        self.on_fingers = np.array(loads)
        """The step's mean force on both, in world axes."""
        self._forces: Array = np.array(forces).swapaxes(1, 2)
        self.qpos = np.array(states)
        self._gaps = self._measure_gaps(env)

    def force(self, *pair: str) -> Array:
        return self._forces[..., [set(each) for each in self.pairs].index(set(pair))]

    def audit(self, expected: list[Pair]) -> Iterator[Measurement]:
        bearing, wanted = self._forces > _LEAST_FORCE, [set(pair) for pair in expected]
        touching = bearing.any((0, 1))
        for pair, touches in zip(self.pairs, touching, strict=True):
            if touches or set(pair) in wanted:
                name = "{} touches {}".format(*pair).replace("_", " ")
                yield near(name, touches, set(pair) in wanted, 0, "")
        others = [set(pair) not in wanted for pair in self.pairs]
        yield near(f"of {sum(others)} other pairs, touching", touching[others].sum(), 0, 0, "")
        yield near("widest gap that bears a force", self._gaps[bearing].max().clip(0), 0, 0.1, "mm")
        yield near(
            "deepest overlap without one", -self._gaps[~bearing].min().clip(max=0), 0, 0.5, "mm"
        )
        yield Measurement("deepest overlap", "mm", float(-self._gaps.min()), tolerance=0.1)

    def _measure_gaps(self, env: Env) -> Array:
        """MuJoCo's collider, on the engine's own positions."""
        model, gaps = env.sim.model, np.zeros_like(self._forces)
        data, fixtures = mujoco.MjData(model), numbers(env.sim.fixture_pose)
        geoms = [[model.geom(name).id for name in pair] for pair in self.pairs]
        for step, world in np.ndindex(gaps.shape[:2]):
            data.qpos, data.mocap_pos = self.qpos[step, world], fixtures[world, :, :3]
            mujoco.mj_kinematics(model, data)
            gaps[step, world] = [
                mujoco.mj_geomDistance(model, data, *pair, _FARTHEST, None) / MM for pair in geoms
            ]
        return gaps


def _env(rig: Rig, task: type[Task[Any]], *changes: dict[str, float]) -> Env:
    instance = create_task(task, rig)
    layouts = LayoutSet(
        tuple(instance.nominal_layout() | {"variant": 0} | each for each in changes)
    )
    env = rig.keep(
        task, lambda: evaluation_env(instance, rig.engine, layouts, rig.device, workers=1)
    )
    env.reset(layouts=layouts)
    return env


def push_contacts(rig: Rig) -> Iterator[Measurement]:
    """Blind, straight pushes: one block passes, and the others each meet the end of a wall."""
    env = _env(rig, _AuditedPush, {}, {"offset_mm": -15.0}, {"offset_mm": 15.0})
    task, start = env.task, env.sim.kinematics.site("grip").pos
    assert isinstance(task, Push)

    def straight_on() -> Tensor:
        goal = start.clone()
        goal[:, 0] = env.sim.kinematics.site("grip").pos[:, 0] + 0.01
        return task.servo(goal, torch.full_like(goal[:, 0], task.home[-1]))

    trace = _Trace(env, 75, straight_on)
    yield from trace.audit([("box", other) for other in ("table", *PADS, *WALLS)])
    back, _, up = trace.on_fingers[-20:, 0].mean(0)
    # At this low speed, soft contact stays some percent below the friction limit.
    yield near("friction of the sliding block", -back / (G * BLOCK_MASS + up), 0.5, 0.05, "")
    lag = trace.qpos[-1, 0, -7] - env.sim.kinematics.site("grip").pos[0, 0].item()
    yield near("block's lead over the grip", lag / MM, PUSHING_DISTANCE / MM, 0.3, "mm")


def grasp_contacts(rig: Rig) -> Iterator[Measurement]:
    """The scripted controller, until the middle of its hold."""
    env = _env(rig, _AuditedGrasp, {})
    trace = _Trace(env, 125, env.task.scripted_action)
    yield from trace.audit([("box", other) for other in ("table", *PADS)])
    pad_forces = [trace.force("box", pad)[-10:].mean() for pad in PADS]  # TGS's jitters
    yield near("pad force", pad_forces, FINGER_FORCE, 0.1, "N")
    yield near("weight on the table", trace.force("box", "table")[10], G * CUBE_MASS, 0.02, "N")
    sag = env.sim.kinematics.site("grip").pos[0, 2].item() - trace.qpos[-1, 0, -5]
    yield Measurement("cube's centre below the grip", "mm", sag / MM, tolerance=0.5)


CHECKS = push_contacts, grasp_contacts
