"""Does the jobs of a study that are not done yet. One that fails stops only those that need it."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Literal, Protocol

from crosslab.errors import EngineError, UserError
from crosslab.learn import files
from crosslab.learn.run import sole_writer
from crosslab.study.folder import StudyFolder
from crosslab.study.planning.expansion import Expansion
from crosslab.study.planning.jobs import Job, Training

type Watcher = Callable[[Literal["started", "done", "failed", "skipped"], Job], object]


class Pool(Protocol):
    def require_room(self, jobs: Iterable[Job]) -> None:
        """Refuse jobs that could never run here."""

    def submit(self, job: Job, folder: StudyFolder) -> Future[str | None] | None:
        """Start `launch`, or return None until a running job has ended."""

    def close(self) -> None: ...


def remaining(expansion: Expansion, folder: StudyFolder) -> list[Job]:
    """A training is not repeated only because its checkpoints were deleted after their use."""
    undone = [job for job in expansion.jobs.values() if not folder.outputs(job.name)]
    needed = {each.name for job in undone for each in _ancestors(job)}
    return [job for job in undone if not isinstance(job, Training) or job.name in needed]


def run_study(expansion: Expansion, folder: StudyFolder, pool: Pool, watch: Watcher) -> list[Job]:
    """Return the jobs that failed, whose errors the folder has. The next call tries them again."""
    _require_own(folder)
    pool.require_room(remaining(expansion, folder))
    folder.path.mkdir(parents=True, exist_ok=True)
    with sole_writer(folder.path, "running a study"):
        files.write_json(folder.manifest, expansion.manifest)
        # Trainings are the longest, so they go first and leave short jobs to fill the end.
        waiting = sorted(
            remaining(expansion, folder), key=lambda job: not isinstance(job, Training)
        )
        unfinished = {job.name for job in waiting}
        running: dict[Future[str | None], Job] = {}
        failed: list[Job] = []
        while waiting or running:
            for job in [job for job in waiting if not unfinished & _names(_ancestors(job))]:
                if future := pool.submit(job, folder):
                    running[future] = job
                    waiting.remove(job)
                    watch("started", job)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                if future.cancelled():
                    raise EngineError("the cluster is gone; the same command goes on from here")
                job, crash = running.pop(future), future.exception()
                if not (error := repr(crash) if crash else future.result()):
                    unfinished.remove(job.name)
                    watch("done", job)
                    continue
                folder.note_failure(job.name, error)
                failed.append(job)
                watch("failed", job)
                for other in [each for each in waiting if job.name in _names(_ancestors(each))]:
                    waiting.remove(other)
                    watch("skipped", other)
    return failed


def _require_own(folder: StudyFolder) -> None:
    path = folder.path
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is not a folder; change --out")
    if folder.manifest.exists():
        files.read_json(folder.manifest)  # which refuses a file of someone else's
    elif (path / "run.json").exists():
        raise UserError(f"{path} is a run's folder; change --out")


def _ancestors(job: Job) -> list[Job]:
    return [each for parent in job.after for each in (parent, *_ancestors(parent))]


def _names(jobs: Iterable[Job]) -> set[str]:
    return {job.name for job in jobs}
