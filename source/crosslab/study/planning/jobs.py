"""The units of a study. A job's name follows from all that decides its result."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from crosslab.digest import digest
from crosslab.env.compatibility import omit_neutral_settings
from crosslab.learn.labels import run_label
from crosslab.study.targets import Target


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    kind: ClassVar[str]
    targets: tuple[Target, ...]
    versions: dict[str, str | None]
    """Of the targets' engines. A job refuses to run on others."""
    cores: int

    @cached_property
    def name(self) -> str:
        label, decisive = self._identity()
        code = digest([decisive, list(map(str, self.targets)), self.versions])[:10]
        return "-".join([self.kind, re.sub(r"[^\w+=.@-]", "_", label)[:120], code])

    @property
    def after(self) -> list[Job]:
        """What must have succeeded first."""
        return []

    @property
    def gpus(self) -> int:
        return int(any(target.device != "cpu" for target in self.targets))

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    @abstractmethod
    def _identity(self) -> tuple[str, object]:
        """Return a label, and what else than the targets decides the result."""


@dataclass(frozen=True, kw_only=True)
class Training(Job):
    kind = "train"
    task: str
    task_file: str | None
    """It decides nothing, since the recipe covers the code. So a study can be moved."""
    seed: int
    config: dict[str, Any]
    contract: str
    recipe: str

    @property
    def label(self) -> str:
        return run_label(self.task, self.targets, self.config, self.seed)

    @property
    def task_name(self) -> str:
        """As `--task` takes it."""
        return self.task_file or self.task

    @property
    def run_name(self) -> str:
        return self.name.removeprefix(f"{self.kind}-")

    def _identity(self) -> tuple[str, object]:
        config = omit_neutral_settings(self.config)
        return self.label, [self.task, self.seed, config, self.contract, self.recipe]


@dataclass(frozen=True, kw_only=True)
class PolicyJob(Job, ABC):
    training: Training
    split: str
    episodes: int
    layouts: str
    overrides: dict[str, Any]

    @property
    def after(self) -> list[Job]:
        return [self.training]

    def _identity(self) -> tuple[str, object]:
        return self.training.label, [self.training.name, self.split, self.layouts, self.overrides]


@dataclass(frozen=True, kw_only=True)
class Evaluation(PolicyJob):
    kind = "evaluate"
    home: Evaluation | None
    """The one on the first training engine, whose paths this one's are compared with."""

    @property
    def after(self) -> list[Job]:
        return [self.home or self.training]

    def _identity(self) -> tuple[str, object]:
        label, decisive = super()._identity()
        return f"{label}-on-{self.targets[0]}", decisive


@dataclass(frozen=True, kw_only=True)
class Diagnosis(PolicyJob):
    kind = "diagnose"


@dataclass(frozen=True, kw_only=True)
class Parity(Job):
    kind = "parity"

    def _identity(self) -> tuple[str, object]:
        return str(self.targets[0]), None
