"""Runs jobs on the workers of a Dask scheduler, which share the study's folder."""

import shlex
import sys
from collections.abc import Iterable
from concurrent.futures import Future

from crosslab.errors import UserError
from crosslab.study.folder import StudyFolder
from crosslab.study.planning.jobs import Job
from crosslab.study.planning.launch import launch

_SECONDS_TO_CONNECT = 10


class ClusterPool:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            command = shlex.join([sys.executable, "-m", "pip", "install", "distributed"])
            raise UserError(f"--scheduler needs Dask; run: {command}") from None
        try:
            self._client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"no Dask scheduler answers at {address}: {error}") from None

    def require_room(self, jobs: Iterable[Job]) -> None:
        """Without workers nothing can be said: a batch system may start them later."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        for job in jobs:
            needs = _needs(job)
            if workers and not any(
                all(worker["resources"].get(name, 0) >= count for name, count in needs.items())
                for worker in workers
            ):
                wanted = " ".join(f"{name}={count}" for name, count in needs.items())
                raise UserError(
                    f'no worker could run {job.name}; start one with --resources "{wanted}"'
                )

    def submit(self, job: Job, folder: StudyFolder) -> Future[str | None]:
        """The scheduler gives the job to another worker if its own dies."""
        return self._client.get_executor(resources=_needs(job), pure=False).submit(
            launch, job, folder
        )

    def close(self) -> None:
        self._client.close()


def _needs(job: Job) -> dict[str, int]:
    return {"CPU": job.cores} | ({"GPU": job.gpus} if job.gpus else {})
