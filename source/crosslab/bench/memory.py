"""The peak memory of a process and of all that it starts."""

from contextlib import suppress
from threading import Event, Thread
from typing import Self

import psutil

_SAMPLE_SECONDS = 0.25


class MemoryWatch:
    """Sums resident memory. Shared pages count once for each process, so it errs high."""

    def __init__(self, pid: int | None = None) -> None:
        self._root, self._peak, self._stop = psutil.Process(pid), 0, Event()
        self._thread = Thread(target=self._watch, daemon=True)

    def peak_gb(self) -> float:
        with suppress(psutil.Error):  # a process may end at any moment
            family = [self._root, *self._root.children(recursive=True)]
            self._peak = max(self._peak, sum(each.memory_info().rss for each in family))
        return self._peak / 1e9

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stop.wait(_SAMPLE_SECONDS):
            self.peak_gb()
