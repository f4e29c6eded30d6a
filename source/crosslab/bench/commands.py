"""Times whole commands, from launch to exit, as a user meets them."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from crosslab.bench.memory import MemoryWatch
from crosslab.errors import EngineError


def time_command(words: Sequence[str], folder: str | None = None) -> dict[str, Any]:
    """`words` come after `crosslab`."""
    command, began = [sys.executable, "-P", "-m", "crosslab", *words], time.perf_counter()
    with (
        TemporaryFile("w+") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
        MemoryWatch(process.pid) as memory,
    ):
        if process.wait():
            log.seek(0)
            raise EngineError(f"`crosslab {words[0]}` failed: {log.read().strip()[-500:]}")
        seconds = time.perf_counter() - began
    return {"seconds": seconds, "memory_gb": memory.peak_gb()}


def time_workflow(
    task: str, engines: Sequence[str], options: Sequence[str], settings: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Train in the first engine, then evaluate in each, diagnose and report."""
    shown = [
        ["--help"],
        ["train", "--task", task, "--engine", engines[0], "--no-eval", "--out", "run", *settings],
        *(["eval", "run", "--split", "dev", "--engine", engine] for engine in engines),
        ["diagnose", "run", "--engines", ",".join(engines)],
        ["report", "run"],
    ]
    with TemporaryDirectory() as folder:
        for words in shown:
            words += options if words[0] in ("train", "eval", "diagnose") else []
            yield {"command": " ".join(["crosslab", *words]), **time_command(words, folder)}
