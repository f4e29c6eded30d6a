"""A rough cost of jobs on a CPU, from a moment of real training in MuJoCo on this machine."""

import time
from dataclasses import dataclass
from statistics import fmean

from crosslab.env.factory import env_of, make_task
from crosslab.env.layouts import DRAWN_SPLITS
from crosslab.sim import registry
from crosslab.study.planning.jobs import Diagnosis, Job, PolicyJob, Training

_MOST_ENVS, _SECONDS_TO_START, _PARITY_SECONDS = 32, 12, 120
_SHARE_OF_LIMIT = 0.5
"""How much of its time limit an episode is taken to last."""
_DIAGNOSIS_ROUNDS, _EVALUATION_ROUNDS = 4, 3


@dataclass(frozen=True)
class _Pace:
    seconds_per_step: float
    episode_steps: float
    variations: int


class Estimator:
    def __init__(self) -> None:
        self._paces: dict[str, _Pace] = {}

    def core_seconds(self, job: Job) -> float:
        cost = fmean(registry.adapter(each.engine).relative_cost for each in job.targets)
        if isinstance(job, Training):
            pace, ppo = self._pace(job), make_task(job.task_name, job.config).config.ppo
            episodes = -(-ppo.iterations // ppo.validate_every) * DRAWN_SPLITS["validation"]
            steps = ppo.steps + len(job.targets) * episodes * pace.episode_steps
        elif isinstance(job, PolicyJob):
            pace, targets = self._pace(job.training), len(job.targets)
            rounds = _EVALUATION_ROUNDS + pace.variations
            if isinstance(job, Diagnosis):
                rounds = targets * (_DIAGNOSIS_ROUNDS + targets)
            steps = rounds * job.episodes * pace.episode_steps
        else:
            return _PARITY_SECONDS
        return _SECONDS_TO_START + cost * steps * pace.seconds_per_step

    def _pace(self, job: Training) -> _Pace:
        from crosslab.learn.learner import Learner, torch_threads  # rsl_rl takes seconds to import

        if job.recipe not in self._paces:
            envs = min(job.config["ppo.num_envs"], _MOST_ENVS)
            task = make_task(job.task_name, job.config | {"ppo.num_envs": envs, "ppo.threads": 1})
            with env_of(task, "mujoco", envs, workers=1) as env, torch_threads(1):
                learner = Learner(env, seed=0)
                began = time.perf_counter()
                learner.iterate()
                seconds = (time.perf_counter() - began) / task.config.ppo.steps_per_iteration
                steps = _SHARE_OF_LIMIT * env.max_episode_steps
            self._paces[job.recipe] = _Pace(seconds, steps, len(task.layout_variations))
        return self._paces[job.recipe]
