"""One policy playing the same start in several engines, in step."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import mujoco
import torch

from crosslab.env.env import Env
from crosslab.env.layouts import LayoutSet, frozen_layouts
from crosslab.env.rollout import Policy, Row, episode_row, evaluation_env
from crosslab.env.task import Marker
from crosslab.errors import UserError
from crosslab.learn.trained import Trained
from crosslab.view.appearance import display_model


class Lane:
    """One engine's episode. When it ends, its last picture stays."""

    def __init__(self, env: Env, policy: Policy, model: mujoco.MjModel) -> None:
        self.env, self.engine, self._policy, self._model = env, env.sim.path.engine, policy, model
        self.data = mujoco.MjData(model)
        """Holds the poses to draw."""
        self.marker: Marker | None = None
        self.row: Row | None = None
        self._steps = 0

    @property
    def status(self) -> str:
        seconds = f"{self._steps * self.env.config.control_period:.1f} s"
        return f"{self.row['outcome'].replace('_', ' ')} at {seconds}" if self.row else seconds

    def restart(self, layout: LayoutSet) -> None:
        self._observations, _ = self.env.reset(seed=0, layouts=layout)
        self.row, self._steps = None, 0
        self._pose()

    @torch.no_grad()
    def step(self) -> None:
        if self.row:
            return
        action = self._policy(self._observations)
        self._observations, _, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if terminated or truncated:  # the env already shows its next episode
            self.row = episode_row(self.env, info, 0, timed_out=bool(truncated))
        else:
            self._pose()

    def _pose(self) -> None:
        sim, data = self.env.sim, self.data
        fixtures = sim.fixture_pose[0].numpy()
        data.qpos, data.mocap_pos, data.mocap_quat = sim.qpos[0], fixtures[:, :3], fixtures[:, 3:]
        mujoco.mj_kinematics(self._model, data)
        self.marker = self.env.task.marker()


class Playback:
    """The engines are built on entering it, so that other mistakes can be reported first."""

    def __init__(
        self,
        trained: Trained,
        engines: Sequence[str],
        start: int,
        overrides: Mapping[str, object],
        meshes: Path | None = None,
    ) -> None:
        """`start` numbers a start of the `dev` split."""
        self._trained, self._checkpoint, self._engines = trained, trained.best(), engines
        self._overrides = {**trained.task().play_settings, **overrides}
        self.task = trained.evaluated_task(self._overrides)
        self._layouts = frozen_layouts(self.task, "dev")
        if start >= len(self._layouts):
            raise UserError(f"--start must be below {len(self._layouts)}, not {start}")
        self.start = start
        self.model = display_model(self.task.scene().variants[self._layout().variants[0]], meshes)
        self.steering: tuple[float, ...] | None = None
        self.lanes: list[Lane] = []
        self._cleanup = ExitStack()

    @property
    def finished(self) -> bool:
        return all(lane.row for lane in self.lanes)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for engine in self._engines:
                task = self._trained.evaluated_task(self._overrides)
                env = stack.enter_context(evaluation_env(task, engine, self._layout()))
                self.lanes.append(Lane(env, self._checkpoint.policy(env), self.model))
            self._time_limit = self.lanes[0].env.max_episode_steps
            self.steer(self.steering)
            self.restart()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def step(self) -> None:
        for lane in self.lanes:
            lane.step()

    def restart(self) -> None:
        for lane in self.lanes:
            lane.restart(self._layout())

    def next_start(self) -> None:
        """Go to the next start that the worlds, as they were built, can play."""
        variants = self._layouts.variants
        later = [*range(self.start + 1, len(variants)), *range(self.start + 1)]
        self.start = next(start for start in later if variants[start] == variants[self.start])
        self.restart()

    def steer(self, values: tuple[float, ...] | None, *, endless: bool = False) -> None:
        """Replace the start's own goals by a value for each slider. `endless` lifts the limit."""
        labels = [label for label, _, _ in self.task.sliders]
        if values is not None and len(values) != len(labels):
            wanted = f"{len(labels)} values: {'; '.join(labels)}" if labels else "no steering"
            raise UserError(f"{self.task.name} takes {wanted}")
        self.steering = values
        for lane in self.lanes:
            lane.env.task.steer(values)
            lane.env.max_episode_steps = 2**24 if endless else self._time_limit

    def _layout(self) -> LayoutSet:
        return LayoutSet((self._layouts.rows[self.start],))
