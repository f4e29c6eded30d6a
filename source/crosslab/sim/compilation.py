"""Says so when a start is slow because kernels are being compiled."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread

import warp as wp

from crosslab.sim import registry

_QUIET_SECONDS, _REPORT_EVERY_SECONDS = 0.5, 10


@contextmanager
def announcing_compilation(engines: Sequence[str]) -> Iterator[None]:
    """Watch the kernel caches grow, which shows compilation in worker processes too."""
    began, finished = time.monotonic(), Event()
    names = ", ".join(engines)
    own_caches = [folder for each in engines if (folder := registry.adapter(each).kernel_cache)]

    def cached() -> int:
        # Warp has a folder per module. Others are taken to sort their files into subfolders.
        own = (file for folder in own_caches for file in Path(folder).expanduser().glob("*/*"))
        return len([*Path(wp.config.kernel_cache_dir).glob("*"), *own])

    def watch(before: int) -> None:
        while not finished.wait(_QUIET_SECONDS):
            if cached() > before:
                _say(f"Compiling kernels for {names}. That can take minutes, and is cached.")
                while not finished.wait(_REPORT_EVERY_SECONDS):
                    _say(f"  {cached() - before} compiled in {time.monotonic() - began:.0f} s")

    watcher = Thread(target=watch, args=[cached()], daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
