"""Builds a plan's worlds, then answers the parent until it goes away."""

import mmap
import os
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from . import protocol

# Isaac Lab's own Kit settings turn these on.
_NO_TELEMETRY = (
    "--/telemetry/enableAnonymousData=false --/telemetry/enableAnonymousAppName=false "
    "--/structuredLog/enable=false"
)


def serve(parent: Connection, memory_descriptor: int) -> None:
    plan: protocol.Plan = parent.recv()
    arrays = protocol.views(protocol.record(plan["sizes"]), mmap.mmap(memory_descriptor, 0))

    from isaaclab.app import launch_simulation

    from .backends import BACKENDS

    backend = BACKENDS[plan["backend"]](plan)
    options = {"device": plan["device"], "kit_args": _NO_TELEMETRY}
    with launch_simulation(backend.config, options):
        from .lab import Lab  # with Isaac Sim, nothing may load USD before Kit does

        lab = Lab(plan, backend, arrays)
        parent.send(backend.colliding_pairs())
        with suppress(EOFError, ConnectionError):
            while True:
                method, *arguments = parent.recv()
                parent.send(getattr(lab, method)(*arguments))
        os._exit(0)  # an orderly shutdown only takes time


def main() -> None:
    # A scheduler signals every process of a job, and the parent needs us until it has saved.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    connection, memory = map(int, sys.argv[1:])
    del sys.argv[1:]  # Kit would read them
    parent = Connection(connection)
    try:
        serve(parent, memory)
    except Exception as error:
        failure = ChildProcessError(f"{type(error).__name__}: {error}")
        failure.add_note(traceback.format_exc())
        with suppress(ConnectionError):
            parent.send(failure)
    os._exit(1)


if __name__ == "__main__":
    main()
