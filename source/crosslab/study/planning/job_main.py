"""The process of one job of a study. The job comes on standard input."""

import os
import pickle
import signal
import sys
import threading
import time

from crosslab.collector import collect_rarely
from crosslab.errors import EngineError, UserError


def main() -> None:
    collect_rarely()
    job, folder = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    began = time.perf_counter()

    from crosslab.study.planning.work import perform  # loads torch

    try:
        outputs = perform(job, folder)
    except (UserError, EngineError, OSError) as error:
        sys.exit(str(error))
    folder.note_success(job.name, outputs, time.perf_counter() - began)


def _die_with_parent() -> None:
    """Otherwise a killed study's jobs would go on unseen. All that a job writes is atomic."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main()
