"""Episodes with their states, kept at each control step."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import mujoco
import numpy as np
import torch
from torch import Tensor

from crosslab.env.env import Env, Observations
from crosslab.env.layouts import LayoutSet
from crosslab.env.rollout import Policy, Row, play_episodes
from crosslab.sim.buffers import Array
from crosslab.study.effort import squared_effort

NUDGE = 1e-6
"""In m or rad. CPU engines repeat bit for bit, so a noise floor needs a change of the start."""


@dataclass(frozen=True)
class Recording:
    """Arrays are (samples, starts, ...). Sample 0 is the start, and an episode's last sample is
    `steps`. Later ones mean nothing. A world that failed numerically reads NaN."""

    rows: list[Row]
    period: float
    actions: Array
    qpos: Array
    fixtures: Array
    hand: Array
    effort: Array
    peak_force: Array
    """(3,) the step's largest on any probed body, for each of `WINDOWS`."""
    mean_force: Array
    """(probes, 3) over the step, in each probed body's axes."""

    @property
    def steps(self) -> Array:
        return np.array([row["steps"] for row in self.rows])

    def posed(self, model: mujoco.MjModel, start: int) -> Iterator[mujoco.MjData]:
        """Yield one `MjData` again and again, with each sound sample of an episode in place."""
        data = mujoco.MjData(model)
        for sample in range(self.rows[start]["steps"] + 1):
            if not np.isfinite(self.qpos[sample, start]).all():
                return
            data.qpos, fixtures = self.qpos[sample, start], self.fixtures[sample, start]
            data.mocap_pos, data.mocap_quat = fixtures[:, :3], fixtures[:, 3:]
            mujoco.mj_kinematics(model, data)
            yield data


def record(env: Env, layouts: LayoutSet, policy: Policy, nudge: float = 0.0) -> Recording:
    sim, samples = env.sim, defaultdict[str, list[Tensor]](list)
    probes = sim.scene.wrench_probes

    def acting(observations: Observations) -> Tensor:
        samples["actions"].append(policy(observations))
        return samples["actions"][-1]

    def keep() -> None:
        # The zeros stand first so that a scene without probes needs no case of its own.
        none = torch.zeros(env.num_envs, 3, device=env.device)
        peaks = [none, *(sim.peak_wrench(body)[..., 0] for body in probes)]
        means = [none, *(sim.wrench(body)[..., :3].mean(1) for body in probes)]
        state = {
            "qpos": sim.qpos,
            "qvel": sim.qvel,
            "ctrl": sim.ctrl,
            "fixtures": sim.fixture_pose,
            "hand": env.task.hand_position(),
            "peak_force": torch.stack(peaks).amax(0),
            "mean_force": torch.stack(means, 1)[:, 1:],
        }
        for name, value in state.items():
            samples[name].append(value)

    env.on_state = keep
    try:
        rows = play_episodes(env, layouts, acting, nudge)
    finally:
        env.on_state = None
    arrays = {name: torch.stack(values).cpu().numpy() for name, values in samples.items()}
    effort = squared_effort(sim.model, arrays["qpos"], arrays.pop("qvel"), arrays.pop("ctrl"))
    return Recording(rows, env.config.control_period, effort=effort, **arrays)


def tape_policy(actions: Array, steps: Array, device: torch.device) -> Policy:
    """Return a policy that plays each start's actions once, blind. After their end it is zero."""
    live = np.arange(len(actions))[:, None] < steps
    tape = torch.from_numpy(np.where(live[..., None], actions, np.float32(0))).to(device)
    remaining, idle = iter(tape), torch.zeros_like(tape[0])
    return lambda _: next(remaining, idle)
