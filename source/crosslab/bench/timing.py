"""Times an env's start, its engine alone, its full step and its training."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from crosslab.bench.cases import Case
from crosslab.bench.memory import MemoryWatch
from crosslab.bench.workload import Workload
from crosslab.env.env import Env
from crosslab.env.factory import make

_WARM_UP_STEPS, _LEAST_ROUNDS, _STEPS_PER_ROUND = 2, 3, 3


def time_case(case: Case, launched: float) -> dict[str, Any]:
    """Rates are in env steps per second, summed over the envs."""
    torch.set_num_threads(1)  # as in training
    overrides = {**case.overrides, "ppo.num_envs": case.num_envs}
    where: dict[str, Any] = {"device": case.device, "workers": case.workers}
    with ExitStack() as stack:
        env = stack.enter_context(make(case.task, case.engine, overrides=overrides, **where))
        workload = Workload(env, case.scripted)
        _timed(env, partial(env.step, workload.action()))
        figures: dict[str, Any] = {
            "physics_device": env.sim.path.device,
            "workers": env.sim.workers,
            "startup_seconds": time.monotonic() - launched,
        }
        workload.stagger()
        memory = stack.enter_context(MemoryWatch())
        if case.steps:
            figures |= _time_steps(env, workload, case.seconds)
            figures["step_memory_gb"] = memory.peak_gb()
        if case.training:
            figures["training_rate"] = _time_training(env, case.seconds)
            figures["training_memory_gb"] = memory.peak_gb()
        if env.device.type == "cuda":
            free, total = torch.cuda.mem_get_info(env.device)
            figures["gpu_memory_gb"] = (total - free) / 1e9
    return figures


def _time_steps(env: Env, workload: Workload, seconds: float) -> dict[str, float]:
    """Bare and full steps alternate, so that both meet the same contacts and the same machine."""
    for _ in range(_WARM_UP_STEPS):
        env.step(workload.action())
    env.sim.step_bare()  # its first call may record a graph
    bare, full, touching, resets = list[float](), list[float](), 0.0, 0.0
    while len(bare) < _LEAST_ROUNDS or sum(full) < seconds:
        env.step(workload.action())  # untimed, because it undoes the bare step
        for _ in range(_STEPS_PER_ROUND):
            full.append(_timed(env, partial(env.step, workload.action())))
            resets += float((env.task.episode_steps == 0).float().mean())
            touching += float(_touching(env).float().mean())
        bare.append(_timed(env, env.sim.step_bare))
    return {
        "bare_rate": env.num_envs * len(bare) / sum(bare),
        "step_rate": env.num_envs * len(full) / sum(full),
        "contact_share": touching / len(full),
        "reset_share": resets / len(full),
    }


def _touching(env: Env) -> torch.Tensor:
    touching = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
    for body in env.scene.wrench_probes:
        touching |= env.sim.peak_wrench(body)[:, 0, 0] > 0.01  # PhysX's probes have some weight
    return touching


def _time_training(env: Env, seconds: float) -> float:
    """The first iterations of a training, without validation or checkpoints."""
    from crosslab.learn.learner import Learner  # takes seconds, which are not the env's start-up

    learner, durations = Learner(env, seed=0), list[float]()
    while sum(durations) < seconds:
        durations.append(_timed(env, learner.iterate))
    warm = durations[1:] or durations
    return env.config.ppo.steps_per_iteration * len(warm) / sum(warm)


def _timed(env: Env, work: Callable[[], object]) -> float:
    def now() -> float:
        if env.device.type == "cuda":
            torch.cuda.synchronize(env.device)
        return time.perf_counter()

    began = now()
    work()
    return now() - began
