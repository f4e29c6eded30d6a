"""A worker process: builds its share of the worlds, then steps it until its parent goes away."""

import atexit
import mmap
import os
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np

from crosslab.collector import collect_rarely
from crosslab.errors import EngineError, UserError
from crosslab.sim.engine import naming
from crosslab.sim.stepper import build_steppers


def serve(parent: Connection, memory_descriptor: int) -> None:
    block = np.frombuffer(mmap.mmap(memory_descriptor, 0), np.uint8)
    engine, plan = parent.recv()
    with naming(engine):
        steppers = build_steppers(plan, block.ctypes.data, "cpu")
    while True:
        parent.send(None)
        bare = parent.recv()
        for stepper in steppers:
            stepper.step(bare)


def main() -> None:
    collect_rarely()
    # A scheduler signals every process of a job, and the parent needs us until it has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # Or a worker that is woken takes the parent's core before the next one has been told.
    with suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    parent = Connection(int(sys.argv[1]))
    with suppress(EOFError, ConnectionError):
        try:
            serve(parent, int(sys.argv[2]))
        except (UserError, EngineError) as error:
            parent.send(error)
        except Exception as error:
            failure = EngineError(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc())
            parent.send(failure)
    # Engines save their caches here. The rest of an interpreter's shutdown only takes time.
    atexit._run_exitfuncs()
    os._exit(0)


if __name__ == "__main__":
    main()
