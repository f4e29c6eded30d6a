"""Runs a job in a process of its own, so that an engine's crash takes nothing else with it."""

import fcntl
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from threading import Event

from crosslab.study.folder import StudyFolder
from crosslab.study.planning.jobs import Job

_POLL_SECONDS = 0.1


def launch(
    job: Job, folder: StudyFolder, environment: Mapping[str, str] = {}, stop: Event | None = None
) -> str | None:
    """Wait for the job, and return its error if it fails. A job that is done is not repeated."""
    if not folder.manifest.is_file():
        return f"{os.uname().nodename} cannot see {folder.path}; put the study on a shared disk"
    folder.log(job.name).parent.mkdir(exist_ok=True)
    with folder.log(job.name).open("a+b") as log:
        # A cluster's worker may still be at this job, for a study that was killed since.
        fcntl.flock(log, fcntl.LOCK_EX)
        if folder.outputs(job.name):
            return None
        logged = log.seek(0, os.SEEK_END)
        limits = dict.fromkeys(["CROSSLAB_CORES", "OMP_NUM_THREADS"], str(job.cores))
        same_imports = {"PYTHONPATH": os.pathsep.join(sys.path)}
        no_gpu = {} if job.gpus else {"CUDA_VISIBLE_DEVICES": ""}
        with subprocess.Popen(
            [sys.executable, "-P", "-m", "crosslab.study.planning.job_main"],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
            env=os.environ | same_imports | limits | no_gpu | dict(environment),
        ) as process:
            assert process.stdin
            with suppress(BrokenPipeError):
                pickle.dump((job, folder), process.stdin)
                process.stdin.flush()
            while process.poll() is None:
                if (stop or Event()).wait(_POLL_SECONDS):
                    return "stopped"
        if folder.outputs(job.name):  # an engine may crash on its way out
            return None
        if process.returncode < 0:
            return f"killed by {signal.Signals(-process.returncode).name}"
        log.seek(logged)
        lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"exit status {process.returncode}"
