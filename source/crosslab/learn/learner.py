"""One PPO iteration with rsl_rl's algorithm, and the state that a checkpoint keeps."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean
from typing import Any

import torch
from rsl_rl.algorithms import PPO
from rsl_rl.storage import RolloutStorage
from torch import Tensor

from crosslab.env.config import Ppo
from crosslab.env.env import Env
from crosslab.errors import UserError
from crosslab.learn import schedules
from crosslab.learn.failures import FailureWatch
from crosslab.learn.networks import as_batch, make_networks
from crosslab.learn.ranks import Ranks
from crosslab.learn.symmetry import tie_mirrored_weights

type Metrics = dict[str, float]


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


class Learner:
    """rsl_rl's own runner is not used: it saves in place and cannot resume an environment."""

    def __init__(self, env: Env, seed: int, ranks: Ranks = Ranks()) -> None:  # noqa: B008 - frozen
        """Every rank starts from the same weights, and explores with its own noise."""
        self._env, self._observations, self._ranks = env, as_batch(env.observe()), ranks
        self._failures = FailureWatch(env)
        group = {"global_rank": ranks.own, "world_size": ranks.count} if ranks.count > 1 else None
        ppo: Ppo = env.config.ppo
        device = str(env.device)
        self.actor, self._critic = make_networks(env, seed)
        if ppo.mirror:
            tie_mirrored_weights(env, self.actor, self._critic)
        storage = RolloutStorage(
            "rl", env.num_envs, ppo.rollout_steps, self._observations, [env.num_actions], device
        )
        self._algorithm = PPO(
            self.actor,
            self._critic,
            storage,
            num_learning_epochs=ppo.epochs,
            num_mini_batches=ppo.minibatches,
            clip_param=ppo.clip,
            gamma=ppo.gamma,
            lam=ppo.gae_lambda,
            value_loss_coef=ppo.value_coefficient,
            entropy_coef=ppo.entropy_coefficient,
            learning_rate=ppo.learning_rate,
            max_grad_norm=ppo.max_gradient_norm,
            use_clipped_value_loss=ppo.clip_value_loss,
            schedule="fixed" if ppo.schedule in ("decay", "fixed") else "adaptive",
            desired_kl=ppo.desired_kl,
            device=device,
            multi_gpu_cfg=group,
        )
        parameters = self._algorithm.optimizer.param_groups[0]["params"]
        self._algorithm.optimizer = torch.optim.Adam(parameters, ppo.learning_rate, fused=True)
        if ppo.schedule == "halve_or_double":
            schedules.install_halve_or_double(self._algorithm, ppo, ranks)
        # rsl_rl draws from torch's global generator.
        on_cpu = env.device.type == "cpu"
        self._generator = (
            torch.default_generator if on_cpu else torch.cuda.default_generators[env.device.index]
        )
        self._generator.manual_seed(ranks.seed_for(seed) + 1)

    def iterate(self) -> Metrics:
        ppo, metrics = self._env.config.ppo, self._collect()
        # A checkpoint must do this, and then its moment changes nothing.
        self._env.sim.forget_history()
        with torch_threads(ppo.threads):
            losses, statistics = self._algorithm.update()
        if ppo.schedule == "decay":
            schedules.decay(self._algorithm, ppo)
        everyones = self._ranks.gather(metrics | {f"loss/{k}": v for k, v in losses.items()})
        failures = sum(self._ranks.gather(self._failures.counts.total()))
        names = dict.fromkeys(name for each in everyones for name in each)
        return {
            **{name: fmean(each[name] for each in everyones if name in each) for name in names},
            "episode/numerical_failures_so_far": failures,
            "ppo/learning_rate": statistics["Optimizer/learning_rate"],
            "ppo/action_noise": statistics["Model/mean_policy_std"],
        }

    def snapshot(self) -> dict[str, Any]:
        own = {
            "generator": self._generator.get_state(),
            "env": self._env.snapshot(),
            "failures": {name: torch.tensor(n) for name, n in self._failures.counts.items()},
            "observations": self._observations.to_dict(),
        }
        return {"algorithm": self._algorithm.save(), "ranks": self._ranks.gather(_on_cpu(own))}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self._algorithm.load(snapshot["algorithm"], None, strict=True)
        own = snapshot["ranks"][self._ranks.own]
        self._generator.set_state(own["generator"])
        self._env.restore(own["env"])
        self._failures.counts = Counter({name: int(n) for name, n in own["failures"].items()})
        self._observations = as_batch(own["observations"]).to(self._env.device)

    @torch.no_grad()
    def _collect(self) -> Metrics:
        env, algorithm = self._env, self._algorithm
        log: dict[str, list[Tensor]] = defaultdict(list)
        for _ in range(env.config.ppo.rollout_steps):
            action = algorithm.act(self._observations)
            observations, reward, terminated, truncated, info = env.step(action)
            self._observations, done = as_batch(observations), terminated | truncated
            step_values = {"done": done, "reward/total": reward}
            # rsl_rl would bootstrap a time-out from the state before the step, not the one after.
            if not env.sim.may_look or truncated.any():
                remaining = self._critic(as_batch(info["final_obs"]))[:, 0]
                reward = reward + algorithm.gamma * remaining * truncated
            algorithm.process_env_step(self._observations, reward, done, {})
            step_values |= {
                "episode/success": info["success"],
                "episode/overload": info["overloaded"][:, 0],
                "episode/numerical_failure": info["numerical_failure"],
                "episode/steps": info["episode_steps"],
                "episode/return": info["episode_return"],
                **{f"episode/{name}": value for name, value in info["metrics"].items()},
                **{f"reward/{name}": value for name, value in info["rewards"].items()},
            }
            for name, value in step_values.items():
                log[name].append(value)
        algorithm.compute_returns(self._observations)
        if not algorithm.storage.returns.isfinite().all():
            raise UserError(f"{env.task.name} gave a reward or observation that is not finite")

        steps = {name: torch.stack(values) for name, values in log.items()}
        self._failures.note(steps)
        metrics = _means(steps, range(env.num_envs))
        if len(env.sim.worlds_of) > 1:
            for engine, worlds in env.sim.worlds_of.items():
                metrics |= {
                    f"{engine}/{name}": mean for name, mean in _means(steps, worlds).items()
                }
        return metrics


def _on_cpu(values: Any) -> Any:
    """A tensor that reached another rank would claim memory on its own GPU from there."""
    if isinstance(values, dict):
        return {name: _on_cpu(each) for name, each in values.items()}
    return values.cpu()


def _means(steps: dict[str, Tensor], worlds: range) -> Metrics:
    """Each of `steps` is (steps, worlds). Figures of episodes count only where one ended."""
    own = {name: values[:, worlds.start : worlds.stop] for name, values in steps.items()}
    ended = own.pop("done")
    samples = {
        name: each[ended] if name.startswith("episode/") else each for name, each in own.items()
    }
    return {name: float(each.float().mean()) for name, each in samples.items() if each.numel()}
