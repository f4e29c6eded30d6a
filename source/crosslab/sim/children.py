"""Child processes that share a block of memory with this one, and answer each request."""

import ctypes
import mmap
import os
import signal
import subprocess
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Pipe, wait
from typing import IO

from crosslab.errors import EngineError

_CLOSE_ON_EXEC = 1
_SECONDS_TO_EXIT = 20
"""An engine may write its compiled kernels to disk only then."""


@contextmanager
def shared_memory(size: int) -> Iterator[tuple[mmap.mmap, int]]:
    """Give a block, and meanwhile its descriptor for children. The block outlives the context."""
    # Unnamed memory goes away with the last process that maps it, however that one ends.
    # conda's builds of Python lack `os.memfd_create`.
    descriptor = ctypes.CDLL(None).memfd_create(b"crosslab", _CLOSE_ON_EXEC)
    with os.fdopen(descriptor, "r+b") as memory:
        memory.truncate(size)
        yield mmap.mmap(descriptor, size), descriptor


class Child:
    """Its last two arguments are the descriptors of its connection and of the memory."""

    def __init__(
        self,
        name: str,
        command: Sequence[str],
        environment: Mapping[str, str],
        memory_descriptor: int,
        log: IO[bytes] | None = None,
    ) -> None:
        """`log` takes its output, which otherwise goes to standard error."""
        self.connection, far_end = Pipe()
        descriptors = [far_end.fileno(), memory_descriptor]
        self.process = subprocess.Popen(
            [*command, *map(str, descriptors)],
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=log or 2,
            stderr=log,
            start_new_session=True,
            env=os.environ
            | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
            | dict(environment),
        )
        far_end.close()
        self._name, self._log = f"{name} (pid {self.process.pid})", log

    def reply(self) -> object:
        """An exception in its place is raised."""
        try:
            reply = self.connection.recv()
        except EOFError, ConnectionError:
            status = self.process.wait()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            output = self._output()
            last_words = f"; its last output was: {output[-1]}" if output and status > 0 else ""
            raise self._failure(f"died: {cause}{last_words}", output) from None
        if isinstance(reply, EngineError | ChildProcessError):
            raise self._failure(f"failed: {reply}", getattr(reply, "__notes__", []))
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _failure(self, text: str, notes: Sequence[str]) -> EngineError:
        failure = EngineError(f"{self._name} {text}")
        failure.__notes__ = list(notes)
        return failure

    def _output(self) -> list[str]:
        if not self._log:
            return []
        self._log.seek(0)
        return self._log.read().decode(errors="replace").strip().splitlines()[-20:]


class Children:
    """They are stopped by `close`, by any error, or when this is dropped."""

    def __init__(self) -> None:
        self.started: list[Child] = []
        self.close = weakref.finalize(self, _stop, self.started)

    def add(self, child: Child) -> Child:
        self.started.append(child)
        return child

    def exchange(
        self, requests: Mapping[Child, object], meanwhile: Callable[[], None] = lambda: None
    ) -> dict[Child, object]:
        if not self.close.alive:
            raise EngineError("the worker processes have stopped; build a new simulation")
        try:
            for child, request in requests.items():
                with suppress(ConnectionError):  # `reply` says how it ended
                    child.connection.send(request)
            meanwhile()
            # In the order of their replies, so that a death does not wait for a slow neighbour.
            pending, replies = {each.connection: each for each in requests}, {}
            while pending:
                for connection in wait(list(pending)):
                    child = pending.pop(connection)  # type: ignore[call-overload]
                    replies[child] = child.reply()
        except BaseException:
            # Replies are now out of step, and a later one would pass for a finished step.
            for child in self.started:
                child.process.kill()
            self.close()
            raise
        return replies


def _stop(children: list[Child]) -> None:
    for child in children:
        child.connection.close()
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(_SECONDS_TO_EXIT)
        child.process.kill()
        child.process.wait()
