"""Finds the policy that a command's RUN argument names."""

import re
import secrets
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

from crosslab import plugins
from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.learn.exported import RECORD_KEY, Exported, Function
from crosslab.learn.onnx_policy import OnnxPolicy
from crosslab.learn.run import Run
from crosslab.learn.trained import Trained

type Source = str | PathLike[str] | Function


def open_trained(
    source: Source, task: str | None = None, overrides: Mapping[str, object] | None = None
) -> Trained:
    """Open a run folder, an ONNX file, a function, or by a task's name its shipped policy.

    `task` is that of a policy from elsewhere, or says where a run's own task file is now.
    """
    if callable(source):
        if task is None:
            raise UserError("a function names no task, so give `task`")
        name = re.sub(r"\W", "", getattr(source, "__name__", type(source).__name__))
        # Nothing shows whether two functions are the same, so their results are never pooled.
        return Exported.foreign(Path(name), secrets.token_hex(8), source, task, overrides or {})
    path = _located(source)
    if not path.is_file():
        return Run.open(path, task)
    policy = OnnxPolicy(path)
    if RECORD_KEY in policy.metadata:
        record = files.parse_json(path, policy.metadata[RECORD_KEY])
        return Exported(path, record, policy.hash, policy).with_task(task)
    if task is None:
        raise UserError(f"{path} was not written by `crosslab export`, so add --task")
    return Exported.foreign(path, policy.hash, policy, task, overrides or {})


def _located(source: str | PathLike[str]) -> Path:
    path = Path(source)
    if not path.exists() and str(source).lower() in plugins.names("task"):
        shipped: Path | None = plugins.load("task", str(source)).shipped_policy
        if shipped is None:
            raise UserError(f"no {source} policy is shipped; train one, and give its run folder")
        path = shipped
    if not path.exists():
        raise UserError(f"{path} is not a run folder or an exported policy: it does not exist")
    return path
