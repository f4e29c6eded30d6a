"""Logs a training to Weights & Biases, for those who ask."""

import os
from collections.abc import Mapping
from importlib.util import find_spec

from crosslab.digest import digest
from crosslab.errors import UserError
from crosslab.learn.run import Run


def require_wandb() -> None:
    if not find_spec("wandb"):
        raise UserError("--wandb needs the package wandb; run: pip install wandb")


class WandbLog:
    def __init__(self, run: Run, project: str) -> None:
        """`project` may be ENTITY/PROJECT. A resumed run goes on under the same id."""
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        entity, _, name = project.rpartition("/")
        about = {key: run.record[key] for key in ("task", "seed", "device")}
        about |= {kind: run.record[kind]["hash"] for kind in ("contract", "recipe")}
        try:
            self._run = wandb.init(
                entity=entity or None,
                project=name,
                id=digest([run.record["started"], about]),
                resume="allow",
                name=run.folder.resolve().name,
                dir=run.folder,
                config=about | {"engines": run.engines} | run.record["config"],
                settings=wandb.Settings(console="off"),
            )
        except wandb.Error as error:
            raise UserError(f"Weights & Biases cannot start: {error}") from None

    def log(self, metrics: Mapping[str, float], steps: int) -> None:
        self._run.log(dict(metrics), step=steps)

    def close(self) -> None:
        self._run.finish()
