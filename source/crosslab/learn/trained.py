"""What a run folder and an exported policy have in common: a record of the training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from crosslab import task_files
from crosslab.env.compatibility import add_neutral_settings
from crosslab.env.config import CONDITIONS
from crosslab.env.contract import Identity, contract_of
from crosslab.env.env import Env
from crosslab.env.factory import for_evaluation, make_task, task_identity
from crosslab.env.rollout import Policy
from crosslab.env.task import Task
from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.settings import flatten, is_under

_RECORD_KEYS = {"task", "config", "paths", "seed", "device", "contract", "recipe"}


@dataclass(frozen=True)
class Checkpoint:
    hash: str
    steps: int
    validation_success: float
    policy: Callable[[Env], Policy]
    """Refuses an env with another contract than the one that it was trained under."""


@dataclass(frozen=True)
class Trained(ABC):
    path: Path
    record: files.Document
    """The content of `run.json`."""

    def __post_init__(self) -> None:
        if missing := _RECORD_KEYS - self.record.keys():
            raise UserError(f"{self.path} is damaged: it lacks {', '.join(sorted(missing))}")
        self.record["config"] = add_neutral_settings(self.record["config"])

    @property
    def engines(self) -> list[str]:
        return [path["engine"] for path in self.record["paths"]]

    @property
    def ranks(self) -> int:
        """The processes that trained it together."""
        return self.record.get("ranks", 1)

    @property
    def conditions(self) -> dict[str, Any]:
        """The ranges of `dr`, or None without it, and the force penalty."""
        config = self.task().config
        ranges = {key: value for key, value in flatten(config.dr).items() if key != "enabled"}
        return {"dr": ranges if config.dr.enabled else None, "force_penalty": config.force_penalty}

    @property
    @abstractmethod
    def results_folder(self) -> Path: ...

    @property
    @abstractmethod
    def trained_steps(self) -> int:
        """Up to the last validation. For an unfinished run, that is less than its budget."""

    @property
    def traces_folder(self) -> Path:
        return self.results_folder.with_name("traces")

    @abstractmethod
    def best(self) -> Checkpoint: ...

    def task(self, overrides: Mapping[str, object] | None = None) -> Task[Any]:
        """Return the task with the training's settings, whatever the defaults are by now."""
        return make_task(self.task_name, self.record["config"] | dict(overrides or {}))

    @property
    def task_name(self) -> str:
        """As `--task` takes it. A record can lead only to code that the user installed or named."""
        name, file = str(self.record["task"]), self.record.get("task_file")
        if task_files.is_reference(name):
            raise UserError(f"{self.path} is damaged: its task, {name!r}, is not a name")
        if file is None:
            return name
        if not task_files.was_named_before(str(file)):
            raise UserError(
                f"{self.path} was trained on the task file {file}. Loading that runs its code, "
                "so if you trust it, add: --task FILE.py:NAME"
            )
        return file

    def with_task(self, task: str | None) -> Self:
        """Return this policy with its task's code taken from where the user says."""
        if task is None:
            return self
        identity = task_identity(task)
        if identity["task"] != self.record["task"]:
            raise UserError(f"{self.path} was trained on {self.record['task']}, not on {task}")
        return replace(self, record=self.record | identity)

    def evaluated_task(self, overrides: Mapping[str, object] | None = None) -> Task[Any]:
        """`overrides` may change the conditions, but not the contract."""
        task = self.task()
        require_evaluation_settings(task, overrides or {})
        return for_evaluation(task, overrides)

    def require_contract(self, env: Env) -> None:
        refusal = f"{self.path} was trained under another contract"
        self.check_identity("contract", contract_of(env), refusal)

    def check_identity(self, kind: str, current: Identity, error_prefix: str) -> None:
        """Raise unless `current` equals the stored contract or recipe.

        A setting that the task has gained since the training is ignored at its default.
        """
        stored = self.identity(kind)
        known_keys = self.record["config"].keys() | stored.fields.keys()
        added = {k: v for k, v in flatten(self.task().config).items() if k not in known_keys}
        fields = {k: v for k, v in current.fields.items() if (k, v) not in added.items()}
        replace(current, fields=fields).require_equal(stored, error_prefix)

    def identity(self, kind: str) -> Identity:
        return Identity(self.record[kind]["name"], self.record[kind]["fields"])


def require_evaluation_settings(task: Task[Any], overrides: Mapping[str, object]) -> None:
    for key in overrides:
        if key in flatten(task.config) and is_under(key, ("ppo", *CONDITIONS)):
            raise UserError(f"{key} is a training setting, which evaluation cannot change")
