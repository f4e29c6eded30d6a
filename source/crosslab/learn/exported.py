"""A policy that is no run folder: one that `crosslab export` wrote, or one trained elsewhere."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from crosslab import settings
from crosslab.env.contract import Identity, contract_of, is_recipe
from crosslab.env.env import Env, Observations
from crosslab.env.factory import env_of, make_task, task_identity
from crosslab.env.rollout import Policy
from crosslab.errors import UserError
from crosslab.learn.trained import Checkpoint, Trained
from crosslab.sim.tensors import TensorLike

INPUT, OUTPUT, RECORD_KEY = "obs", "actions", "crosslab_run"

type Function = Callable[[Tensor], TensorLike]
"""From (envs, n) policy observations to (envs, m) actions."""


@dataclass(frozen=True)
class Exported(Trained):
    hash: str
    """Of a whole file, whose graph may have been edited since the export."""
    function: Function

    @classmethod
    def foreign(
        cls, path: Path, code: str, function: Function, task: str, overrides: Mapping[str, object]
    ) -> Exported:
        """It has no contract of its own, so those of `overrides` that change one define it."""
        usual = make_task(task)
        made = make_task(task, {k: v for k, v in overrides.items() if not is_recipe(usual, k)})
        with env_of(made, "mujoco", 1) as env:
            contract = contract_of(env)
        record = task_identity(task) | {
            "foreign": f"{path.stem}-{code[:6]}",
            "config": settings.flatten(made.config),
            "contract": contract.stored,
            "recipe": Identity("unknown", {}).stored,
            "paths": [],
            "device": "cpu",
            **dict.fromkeys(["seed", "trained_steps", "checkpoint_steps", "validation_success"], 0),
        }
        return cls(path, record, code, function)

    @property
    def results_folder(self) -> Path:
        """Not beside the file, which may lie in an installed package."""
        return Path("runs", f"{self.path.stem}-{self.hash}", "results")

    @property
    def trained_steps(self) -> int:
        return self.record["trained_steps"]

    def best(self) -> Checkpoint:
        steps, success = self.record["checkpoint_steps"], self.record["validation_success"]
        return Checkpoint(self.hash, steps, success, self._policy)

    def _policy(self, env: Env) -> Policy:
        self.require_contract(env)

        def policy(observations: Observations) -> Tensor:
            actions = torch.as_tensor(self.function(observations["policy"]))
            # One row would be given to every world, which is never what a policy means.
            if actions.shape != (shape := (env.num_envs, env.num_actions)):
                raise UserError(
                    f"{self.path} gives actions of shape {tuple(actions.shape)}, "
                    f"and {env.task.name} needs {shape}"
                )
            return actions.to(env.device, torch.float32, copy=True)

        return policy
