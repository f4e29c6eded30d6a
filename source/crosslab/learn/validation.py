"""Scoring a learner's policy on the validation starts, in its training engines and no others."""

from statistics import fmean

from crosslab.env.env import Env
from crosslab.env.factory import for_evaluation
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import Policy, evaluation_env, mean_metrics, play_episodes


class Validator:
    def __init__(self, training: Env, workers: int | None) -> None:
        task, engines = for_evaluation(training.task), list(training.sim.worlds_of)
        # An even split then gives each engine the same starts.
        self._layouts = LayoutSet(frozen_layouts(task, "validation").rows * len(engines))
        self._env = evaluation_env(task, engines, self._layouts, str(training.device), workers)

    def score(self, policy: Policy) -> dict[str, float]:
        """`validation/success` is the mean over the engines."""
        rows, worlds_of = play_episodes(self._env, self._layouts, policy), self._env.sim.worlds_of
        scores = {"validation/success": fmean(row["success"] for row in rows)}
        scores |= {f"validation/{name}": value for name, value in mean_metrics(rows).items()}
        if len(worlds_of) > 1:
            for engine, worlds in worlds_of.items():
                scores[f"{engine}/validation/success"] = fmean(rows[at]["success"] for at in worlds)
        return scores

    def close(self) -> None:
        self._env.close()
