"""TensorBoard's event files. Its own writer is a thread, which dies noisily on a full disk."""

import io
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from crosslab.learn.files import writing


class EventLog:
    def __init__(self, folder: Path, from_step: int) -> None:
        """TensorBoard hides what a killed process logged at `from_step` or later."""
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._append(Event(file_version="brain.Event:2"))
        self._append(Event(step=from_step, session_log=SessionLog(status=SessionLog.START)))

    def log(self, metrics: Mapping[str, float], steps: int) -> None:
        values = [Summary.Value(tag=name, simple_value=value) for name, value in metrics.items()]
        self._append(Event(step=steps, summary=Summary(value=values)))

    def _append(self, event: Event) -> None:
        event.wall_time, record = time.time(), io.BytesIO()
        RecordWriter(record).write(event.SerializeToString())
        with writing(self._path), self._path.open("ab") as file:
            file.write(record.getvalue())
