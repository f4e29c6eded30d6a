"""What a training writes as it goes: validations, the best checkpoint, logs and its curve."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any

from rsl_rl.models import MLPModel

from crosslab.env.env import Env
from crosslab.learn import files
from crosslab.learn.actor import Actor
from crosslab.learn.events import EventLog
from crosslab.learn.run import Run
from crosslab.learn.tracking import WandbLog
from crosslab.learn.validation import Validator


class Journal:
    def __init__(
        self,
        run: Run,
        env: Env,
        workers: int | None,
        steps: int,
        curve: list[dict[str, float]],
        wandb: str | None,
    ) -> None:
        """`steps` and `curve` are those of the checkpoint that the training goes on from."""
        self._run, self._env, self._curve = run, env, curve
        files.remove_drafts(run.folder, run.last_checkpoint.parent)
        # It may be newer than the checkpoint that the training goes on from.
        has_best = run.best_checkpoint.exists()
        self._best = run.stored_best()["validation_success"] if has_best else 0.0
        self._logs: list[EventLog | WandbLog] = [EventLog(run.folder / "logs", steps + 1)]
        with ExitStack() as stack:
            if wandb:
                self._logs.append(stack.enter_context(closing(WandbLog(run, wandb))))
            self._validator = stack.enter_context(closing(Validator(env, workers)))
            self.close = stack.pop_all().close

    def validate(self, actor: MLPModel, steps: int, seconds: float) -> dict[str, float]:
        """Score the actor, and keep it if none was better. `seconds` is the training's so far."""
        policy = Actor.of(actor.state_dict(), self._env.config.ppo.activation, self._env.device)
        began, scores = time.perf_counter(), self._validator.score(policy)
        success, seconds = scores["validation/success"], seconds + time.perf_counter() - began
        self._curve.append({"steps": steps, "seconds": seconds, "success": success})
        if success >= self._best:
            self._best = success
            best = {
                "contract": self._run.record["contract"]["hash"],
                "actor": actor.state_dict(),
                "steps": steps,
                "validation_success": success,
            }
            files.write_checkpoint(self._run.best_checkpoint, best)
        return scores

    def log(self, metrics: Mapping[str, float], steps: int) -> None:
        for log in self._logs:
            log.log(metrics, steps)

    def save(self, progress: dict[str, Any]) -> None:
        files.write_json(self._run.curve, {"validations": self._curve})
        run, stored = self._run, progress | {"curve": self._curve}
        files.write_checkpoint(run.last_checkpoint, stored, keep_as=run.previous_checkpoint)
