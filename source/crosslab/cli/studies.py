"""Carrying out a plan, for `matrix` and `study`: its cost, its progress and its failures."""

import signal
import sys
import time
from argparse import Namespace
from collections import Counter
from contextlib import closing
from pathlib import Path

from crosslab.cli.output import print_json, print_table
from crosslab.cli.report_command import report
from crosslab.sim.workers import usable_cores
from crosslab.study.folder import StudyFolder
from crosslab.study.planning.cluster import ClusterPool
from crosslab.study.planning.cost import Estimator
from crosslab.study.planning.expansion import Expansion, expand
from crosslab.study.planning.jobs import Job, Training
from crosslab.study.planning.local import LocalPool
from crosslab.study.planning.plan import Plan
from crosslab.study.planning.runner import remaining, run_study
from crosslab.study.planning.stored_defaults import read_stored_defaults

_KINDS = {
    "train": "trainings",
    "evaluate": "evaluations",
    "diagnose": "diagnoses",
    "parity": "parity checks",
}


def carry_out(plan: Plan, path: Path, options: Namespace, *, optional: bool = False) -> int:
    folder = StudyFolder(path.absolute())
    stored_defaults = read_stored_defaults(folder)
    expansion = expand(plan, optional=optional, stored_defaults=stored_defaults)
    for matrix in plan.matrix:
        if defaults := stored_defaults.get(matrix.title):
            _say(
                f"{matrix.title} keeps the defaults that it was started with: "
                f"{', '.join(f'{key}={value}' for key, value in defaults.items())}. "
                "For today's defaults, change --out."
            )
    if options.dry_run:
        _print_cost(expansion, folder, as_json=options.json)
        return 0
    pool = ClusterPool(options.scheduler) if options.scheduler else LocalPool(options.jobs)
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with closing(pool):
            progress = _Progress(expansion, folder, queued=bool(options.scheduler))
            failed = run_study(expansion, folder, pool, progress)
    except KeyboardInterrupt, SystemExit:
        _say("Stopped. The same command goes on from here.")
        raise
    finally:
        signal.signal(signal.SIGTERM, before)
    if any(folder.outputs(job) for matrix in expansion.matrices for job in matrix["evaluate"]):
        report(path, path / "report", as_json=options.json)
    elif options.json:
        print_json([])
    if failed:
        _say(f"\nJobs that failed: {len(failed)}. The same command tries them again.")
    for job in failed:
        _say(f"{job.name}: {folder.error(job.name)}\n  Log: {folder.log(job.name)}")
    return int(bool(failed))


class _Progress:
    def __init__(self, expansion: Expansion, folder: StudyFolder, *, queued: bool) -> None:
        """`queued` jobs may wait long after their start, so that is not shown."""
        self._folder, self._queued, self._began = folder, queued, time.monotonic()
        self._total, left = len(expansion.jobs), len(remaining(expansion, folder))
        self._ended = self._total - left
        where = " on the cluster's workers" * queued
        self._opening = f"Jobs to do{where}: {left} of {self._total}. Logs: {folder.log('*')}"

    def __call__(self, event: str, job: Job) -> None:
        if self._opening:
            _say(self._opening)
            self._opening = ""
        if event == "started" and self._queued:
            return
        self._ended += event != "started"
        minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
        why = f": {self._folder.error(job.name)}" if event == "failed" else ""
        _say(f"{minutes:3}:{seconds:02} {self._ended}/{self._total} {event} {job.name}{why}")


def _print_cost(expansion: Expansion, folder: StudyFolder, *, as_json: bool) -> None:
    left, estimator = remaining(expansion, folder), Estimator()
    hours = sum(map(estimator.core_seconds, left)) / 3600
    planned, to_do = (Counter(job.kind for job in each) for each in (expansion.jobs.values(), left))
    steps = sum(job.config["ppo.steps"] for job in left if isinstance(job, Training))
    on_gpu = sum(job.gpus for job in left)
    counts = [
        {"name": matrix["name"]}
        | {_KINDS[kind]: len(matrix[kind]) for kind in _KINDS if kind in matrix}
        for matrix in expansion.matrices
    ]
    if as_json:
        print_json(
            {_KINDS[kind]: planned[kind] for kind in _KINDS if kind != "parity"}
            | {"jobs": len(expansion.jobs), "jobs_left": len(left), "gpu_jobs_left": on_gpu}
            | {"transitions_left": steps, "cpu_core_hours_left": hours, "matrices": counts}
        )
        return
    print_table(["matrix", *list(counts[0])[1:]], ([*map(str, each.values())] for each in counts))
    print()
    for kind in planned:
        print(f"{planned[kind]:,} {_KINDS[kind]}, of which {to_do[kind]:,} are left")
    print(
        f"\nLeft: {steps:,} training transitions. On this machine's CPU, roughly {hours:,.1f} "
        f"core-hours, or {hours / usable_cores():,.1f} hours on its {usable_cores()} cores."
    )
    if on_gpu:
        print(f"{on_gpu:,} of the jobs will use a GPU, whose speed this estimate does not know.")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
