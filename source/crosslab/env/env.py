"""The vectorized environment: one task, many worlds, any engine."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import accumulate
from math import inf
from typing import Any, Self

import mujoco
import numpy as np
import torch
from torch import Tensor

from crosslab.env.draws import Draws
from crosslab.env.layouts import LayoutSet
from crosslab.env.randomization import EpisodeRandomizer, require_randomizable, vary_masses
from crosslab.env.task import Layouts, Task, Terms
from crosslab.errors import UserError, require_seed
from crosslab.sim.engine import Worlds
from crosslab.sim.force_filter import WINDOWS
from crosslab.sim.simulation import Simulation
from crosslab.sim.tensors import TensorLike, as_rows, assign

type Observations = dict[str, Tensor]
"""`policy` and `critic`, each (num_envs, n)."""
type Info = dict[str, Any]


class Env:
    """Worlds whose episodes end restart within the same step. Returned tensors are never reused."""

    def __init__(
        self,
        task: Task[Any],
        engine: str | Sequence[str],
        variants: Sequence[int],
        *,
        seed: int = 0,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        stop_on_overload: bool = True,
        world_seeds: Sequence[int] | None = None,
    ) -> None:
        """`variants` gives each world's scene variant, and so the number of worlds.

        `world_seeds` decide what is drawn once per world. By default they follow from `seed`.
        """
        require_seed(seed)
        self.task, self.config = task, task.config
        self.scene = task.scene()
        if world_seeds is None:
            world_seeds = np.random.SeedSequence([seed, 1]).generate_state(len(variants)).tolist()
        task.world_draws = Draws(torch.tensor(world_seeds))
        model, dr = self.scene.model, self.config.dr
        worlds = task.vary_worlds(Worlds.of_variants(self.scene, np.array(variants)), model)
        if dr.enabled:
            require_randomizable(task, self.config.physics.timestep or model.opt.timestep)
            worlds = vary_masses(worlds, model, dr, task.world_draws)
        if self.config.force_penalty and not task.overload():
            raise UserError(f"{task.name} has no force limit, so leave out --force-penalty")
        self.sim = task.sim = Simulation(
            self.scene,
            engine,
            worlds,
            device=device,
            workers=workers,
            period=self.config.control_period,
            controller=task.controller(),
            physics=self.config.physics,
        )
        self.device, self.num_envs = self.sim.device, self.sim.num_worlds
        self.num_actions = task.num_actions
        self.max_episode_steps = max(1, round(self.config.time_limit / self.config.control_period))
        self._weights = asdict(self.config.rewards)
        self._generator = torch.Generator(self.device)
        self._everywhere = torch.ones(self.num_envs, dtype=torch.bool, device=self.device)
        self._no_action = torch.zeros(self.num_envs, self.num_actions, device=self.device)

        self._overload, self._stop_on_overload = task.overload(), stop_on_overload
        limits = (self._overload.force, self._overload.torque) if self._overload else (inf, inf)
        self._loaded_bodies = self._overload.bodies if self._overload else self.scene.wrench_probes
        self._wrench_limits = torch.tensor(limits, device=self.device)
        self._steps = task.episode_steps = task.remember("episode_steps")
        task.env_steps = torch.zeros(1, dtype=torch.long, device=self.device)
        self._return = task.remember("episode_return")
        self._peak_wrench = task.remember("episode_peak_wrench", len(WINDOWS), 2)
        task.setup()
        self._randomizer = EpisodeRandomizer(task) if dr.enabled else None

        self.on_state: Callable[[], None] | None = None
        """Called after `reset`, and in each step before ended episodes restart."""

        self.reset(seed=seed)
        self.obs_layout = {group: _slices(terms) for group, terms in self._terms().items()}
        """For `policy` and `critic`: each term's columns."""

    def reset(
        self, *, seed: int | None = None, layouts: LayoutSet | None = None, nudge: float = 0.0
    ) -> tuple[Observations, Info]:
        """Start new episodes everywhere, from random layouts or from one given per world.

        A seed also starts any curriculum again. `nudge` moves each joint's start, in m or rad.
        """
        if seed is not None:
            require_seed(seed)
            # Mixed, so that this stream is unrelated to a learner's that has the same seed.
            self._generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
            self.task.env_steps.zero_()
        if layouts is None:
            columns = self._draw_layouts()
        elif layouts.variants == self.sim.worlds.variant.tolist():
            columns = layouts.columns(self.device)
        else:
            raise UserError("reset needs one layout per world, each for that world's variant")
        qpos = self.task.start_state(columns)
        self.sim.set_state(qpos + qpos.new_tensor(_nudges(self.sim.model, nudge)))
        self._begin(self._everywhere, columns)
        if self.on_state:
            self.on_state()
        return self.observe(), {}

    def set_state(self, qpos: TensorLike, qvel: TensorLike | None = None) -> Observations:
        """Start new episodes everywhere from a state. Goals are drawn as at any reset."""
        self.sim.set_state(qpos, qvel)
        self._begin(self._everywhere, self._draw_layouts())
        return self.observe()

    def step(self, action: TensorLike) -> tuple[Observations, Tensor, Tensor, Tensor, Info]:
        """Return observations, reward, terminated, truncated and info.

        The order: command, physics, outcome, rewards, goals, final observations, resets,
        observations. An episode is never both terminated and truncated.
        """
        task, action = self.task, self._clipped(action)
        self.sim.step(
            task.command(self._randomizer.delayed(action) if self._randomizer else action)
        )
        self._steps += 1
        task.env_steps += 1
        task.measure()
        if self.on_state:
            self.on_state()

        broken = self.sim.failed
        overloaded, force = self._track_overload(broken)
        reached, lost = task.succeeded() & ~broken, task.lost() & ~broken
        failure = broken | lost | (overloaded[:, 0] & self._stop_on_overload)
        terminated = reached | failure
        truncated = (self._steps >= self.max_episode_steps) & ~terminated
        reached = (reached & ~lost) | (truncated & task.succeeded_at_time_limit())
        success = reached & ~overloaded[:, 0]

        # A failed world reads NaN, which must reach neither rewards nor observations.
        terms = {name: torch.where(broken, 0.0, term) for name, term in task.rewards().items()}
        terms |= {"success": success, "failure": failure}
        for name, term in terms.items():
            if name not in self._weights:
                raise UserError(f"the reward term {name!r} needs a weight in the task's `rewards`")
            if term.shape != broken.shape:
                raise UserError(f"the reward term {name!r} must have one value for each world")
        rewards = {name: self._weights[name] * term for name, term in terms.items()}
        if self.config.force_penalty:
            # Capped, because rigid contact's spikes would swamp every other reward.
            share = (force / self._wrench_limits[0]).clamp(max=1)
            rewards["force_penalty"] = -self.config.force_penalty * share.square()
        reward = sum(rewards.values(), torch.zeros_like(self._return))
        self._return += reward

        metrics = task.metrics()
        task.advance()
        observations = self.observe()
        info = {
            "final_obs": observations,
            "success": success,
            "reached_goal": reached,
            "overloaded": overloaded,
            "numerical_failure": broken,
            "peak_wrench": self._peak_wrench.clone(),
            "episode_steps": self._steps.long(),
            "episode_return": self._return.clone(),
            "rewards": rewards,
            "metrics": metrics,
        }
        done = terminated | truncated
        if not self.sim.may_look or done.any():
            layouts = self._draw_layouts()
            self.sim.set_state(task.start_state(layouts), mask=done)
            self._begin(done, layouts)
            return self.observe(), reward, terminated, truncated, info
        copies = {group: values.clone() for group, values in observations.items()}
        return copies, reward, terminated, truncated, info

    def observe(self) -> Observations:
        broken = self.sim.failed[:, None]
        return {
            group: torch.where(broken, 0.0, torch.cat(list(terms.values()), -1))
            for group, terms in self._terms().items()
        }

    def snapshot(self) -> dict[str, Any]:
        """Return all that `restore` needs to go on exactly as this environment now will."""
        return {
            "sim": self.sim.snapshot(),
            "memory": {name: values.clone() for name, values in self.task.memory.items()},
            "generator": self._generator.get_state(),
            "steps": self.task.env_steps.clone(),
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.sim.restore(snapshot["sim"])
        for name, values in self.task.memory.items():
            values.copy_(snapshot["memory"][name])
        self._generator.set_state(snapshot["generator"])
        self.task.env_steps.copy_(snapshot["steps"])

    def close(self) -> None:
        self.sim.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _clipped(self, action: TensorLike) -> Tensor:
        action = as_rows("action", action, self._no_action)
        if self.sim.may_look and not action.isfinite().all():
            world = int((~action.isfinite()).any(-1).nonzero()[0])
            raise UserError(f"the action for world {world} is not finite: {action[world].tolist()}")
        return action.clamp(-self.config.action_clip, self.config.action_clip)

    def _track_overload(self, broken: Tensor) -> tuple[Tensor, Tensor]:
        """Return whether the episode so far breaks each window's rule, and the step's raw peak."""
        peaks = torch.zeros_like(self._peak_wrench)
        for body in self._loaded_bodies:
            assign(peaks, ~broken, torch.maximum(peaks, self.sim.peak_wrench(body)))
        torch.maximum(self._peak_wrench, peaks, out=self._peak_wrench)
        return (self._peak_wrench > self._wrench_limits).any(-1), peaks[:, 0, 0]

    def _terms(self) -> dict[str, Terms]:
        task, true = self.task, self.task.observe()
        groups = {"policy": task.corrupt(true), "critic": true | task.observe_privileged()}
        for name, term in groups["critic"].items():
            if term.dim() != 2 or term.shape[0] != self.num_envs:
                raise UserError(f"the observation {name!r} must be (worlds, n), not {term.shape}")
        return groups

    def _uniform(self, low: float, high: float) -> Tensor:
        return torch.empty_like(self._return).uniform_(low, high, generator=self._generator)

    def _draw_layouts(self) -> Layouts:
        return self.task.draw_layouts(self._uniform)

    def _begin(self, mask: Tensor, layouts: Layouts) -> None:
        for memory in self.task.memory.values():
            assign(memory, mask, 0.0)
        if self._randomizer:
            self._randomizer.begin(mask, self._uniform)
        self.task.begin(mask, layouts)


def _nudges(model: mujoco.MjModel, size: float) -> list[float]:
    """Return an offset for each of `qpos`, which leaves the quaternions as they are."""
    joint = mujoco.mjtJoint
    by_type = {int(joint.mjJNT_FREE): [size] * 3 + [0] * 4, int(joint.mjJNT_BALL): [0.0] * 4}
    return [each for kind in model.jnt_type.tolist() for each in by_type.get(kind, [size])]


def _slices(terms: Terms) -> dict[str, slice]:
    ends = list(accumulate(term.shape[1] for term in terms.values()))
    return dict(zip(terms, map(slice, [0, *ends], ends, strict=False), strict=True))
