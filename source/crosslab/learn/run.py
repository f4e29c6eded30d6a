"""A run folder: what was trained, under which contract, and its checkpoints."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from crosslab import settings
from crosslab.env.contract import contract_of, recipe_of
from crosslab.env.env import Env
from crosslab.env.factory import task_identity
from crosslab.env.task import Task
from crosslab.errors import UserError
from crosslab.learn import files
from crosslab.learn.actor import Actor
from crosslab.learn.provenance import provenance
from crosslab.learn.trained import Checkpoint, Trained


class Run(Trained):
    @classmethod
    def open(cls, folder: str | PathLike[str], task: str | None = None) -> Run:
        path = Path(folder, "run.json")
        if not path.is_file():
            raise UserError(f"{folder} is not a run folder: it has no run.json")
        return cls(Path(folder), files.read_json(path)).with_task(task)

    @classmethod
    def describe(cls, folder: Path, task_name: str, env: Env, seed: int, ranks: int) -> Run:
        """Return the run that training in `env` would be. Nothing is written yet."""
        record = {
            **task_identity(task_name),
            "started": datetime.now(UTC).isoformat(),
            "seed": seed,
            "device": str(env.device),
            "ranks": ranks,
            "paths": [asdict(path) for path in env.sim.paths],
            "config": settings.flatten(env.config),
            "contract": contract_of(env).stored,
            "recipe": recipe_of(env.task).stored,
            **provenance(),
        }
        return cls(folder, record)

    @property
    def folder(self) -> Path:
        return self.path

    @property
    def results_folder(self) -> Path:
        return self.folder / "results"

    @property
    def trained_steps(self) -> int:
        saved = files.read_json(self.curve)["validations"] if self.curve.is_file() else []
        return max([self.stored_best()["steps"], *(point["steps"] for point in saved)])

    @property
    def curve(self) -> Path:
        return self.folder / "curve.json"

    @property
    def last_checkpoint(self) -> Path:
        """All that resuming needs."""
        return self.folder / "checkpoints" / "last.pt"

    @property
    def previous_checkpoint(self) -> Path:
        return self.folder / "checkpoints" / "previous.pt"

    def stored_progress(self) -> files.Document | None:
        """A kill between two renames leaves only the previous checkpoint."""
        last, previous = self.last_checkpoint, self.previous_checkpoint
        if not last.exists():
            return files.read_checkpoint(previous) if previous.exists() else None
        try:
            return files.read_checkpoint(last)
        except files.Damaged as error:
            source = "the checkpoint before it" if previous.exists() else "the start"
            raise UserError(f"{error}; delete it to resume from {source}") from None

    @property
    def best_checkpoint(self) -> Path:
        """The actor with the highest validation success; of equals, the latest."""
        return self.folder / "checkpoints" / "best.pt"

    def save_record(self) -> None:
        files.write_json(self.folder / "run.json", self.record)

    def require_recipe(self, task: Task[Any]) -> None:
        refusal = f"{self.folder} was started with another recipe, so train a new run"
        self.check_identity("recipe", recipe_of(task), refusal)

    def best(self) -> Checkpoint:
        return self.as_checkpoint(self.stored_best())

    def stored_best(self) -> files.Document:
        if not self.best_checkpoint.is_file():
            raise UserError(
                f"{self.folder} has no validated checkpoint yet; "
                f"run: crosslab train --resume {self.folder}"
            )
        stored = files.read_checkpoint(self.best_checkpoint)
        if stored["contract"] != self.identity("contract").hash:
            raise UserError(f"{self.best_checkpoint} belongs to another contract than its run.json")
        return stored

    def as_checkpoint(self, stored: files.Document) -> Checkpoint:
        # Of the weights, so that equal policies have equal hashes however they were saved.
        weights = b"".join(tensor.numpy().tobytes() for tensor in stored["actor"].values())
        digest = hashlib.sha256(weights).hexdigest()[:16]
        return Checkpoint(
            digest, stored["steps"], stored["validation_success"], partial(self.load_actor, stored)
        )

    def load_actor(self, stored: files.Document, env: Env) -> Actor:
        self.require_contract(env)
        return Actor.of(stored["actor"], env.config.ppo.activation, env.device)


def require_vacant(folder: Path) -> None:
    if (folder / "run.json").exists():
        raise UserError(f"{folder} already holds a run; continue it with --resume, or change --out")
    if folder.exists() and (not folder.is_dir() or any(map(files.is_whole, folder.iterdir()))):
        raise UserError(f"{folder} is not an empty folder; change --out")


@contextmanager
def sole_writer(folder: Path, activity: str = "training") -> Iterator[None]:
    """Hold a lock on the folder, which the system releases however this process ends."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another process is {activity} in {folder}") from None
        yield
    finally:
        os.close(descriptor)
