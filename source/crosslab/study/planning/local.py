"""Runs jobs on this machine, as many at once as its cores, memory and GPUs allow."""

import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

import torch

from crosslab.errors import UserError
from crosslab.sim import registry
from crosslab.sim.memory import memory_bytes
from crosslab.sim.workers import usable_cores
from crosslab.study.folder import StudyFolder
from crosslab.study.planning.jobs import Job, Training
from crosslab.study.planning.launch import launch

_BYTES_PER_JOB = 4e9


class LocalPool:
    def __init__(self, most_jobs: int | None = None) -> None:
        self._most_jobs = most_jobs or max(1, int(memory_bytes() / _BYTES_PER_JOB))
        self._threads, self._stop = ThreadPoolExecutor(self._most_jobs), Event()
        self._running: dict[Future[str | None], tuple[Job, str | None]] = {}
        count, visible = torch.cuda.device_count(), os.environ.get("CUDA_VISIBLE_DEVICES")
        self._gpus = visible.split(",")[:count] if visible else list(map(str, range(count)))

    def require_room(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job.gpus and not self._gpus:
                raise UserError("the plan needs a GPU, and this machine has none; add --device cpu")
            if isinstance(job, Training):
                engines = [each.engine for each in job.targets]
                registry.require_room(engines, "ppo.num_envs", job.config["ppo.num_envs"])

    def submit(self, job: Job, folder: StudyFolder) -> Future[str | None] | None:
        """Return None if there is no room now. A job that wants all the cores runs alone."""
        self._running = {each: use for each, use in self._running.items() if not each.done()}
        cores = job.cores + sum(each.cores for each, _ in self._running.values())
        if self._running and (cores > usable_cores() or len(self._running) >= self._most_jobs):
            return None
        gpu, taken = None, {each for _, each in self._running.values()}
        if job.gpus and not (gpu := next((each for each in self._gpus if each not in taken), None)):
            return None
        environment = {"CUDA_VISIBLE_DEVICES": gpu} if gpu else {}
        future = self._threads.submit(launch, job, folder, environment, self._stop)
        self._running[future] = job, gpu
        return future

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown()
