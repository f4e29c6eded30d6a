"""A task: written once against `Simulation`, with no word about any engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import mujoco
import torch
from torch import Tensor

from crosslab.env.config import TaskConfig
from crosslab.env.draws import Draws
from crosslab.errors import UserError
from crosslab.settings import Positive
from crosslab.sim.controllers import Controller
from crosslab.sim.engine import Worlds
from crosslab.sim.scene import Scene
from crosslab.sim.simulation import Simulation

type Terms = dict[str, Tensor]
type Layouts = dict[str, Tensor]
"""What sets up an episode, as named columns with a value per episode."""
type Uniform = Callable[[float, float], Tensor]
"""Draws a value per episode between two bounds."""


class Mirror(NamedTuple):
    """When left and right swap, column k becomes `sign[k]` times column `source[k]`."""

    source: tuple[int, ...]
    sign: tuple[int, ...]


class ReportedMetric(NamedTuple):
    """A column of the table of results: a statistic of a metric, over completed episodes."""

    heading: str
    name: str
    statistic: Literal["mean", "median", "max"]
    scale: float = 1.0

    def text(self, spreads: Mapping[str, Mapping[str, float]]) -> str:
        return f"{spreads[self.name][self.statistic] * self.scale:#.3g}" if spreads else ""


class Marker(NamedTuple):
    """A goal as viewers draw it: a ball at `tip`, on a stem from `tail`. Both are (worlds, 3)."""

    tail: Tensor
    tip: Tensor
    radius: float


@dataclass(frozen=True)
class Overload:
    """An episode fails if the contact wrench on a probed body ever exceeds either limit."""

    body: str | tuple[str, ...]
    """Several are each judged alone."""
    force: Positive
    torque: Positive

    @property
    def bodies(self) -> tuple[str, ...]:
        return (self.body,) if isinstance(self.body, str) else self.body


class Task[Config: TaskConfig](ABC):
    """Methods see all worlds at once, and should not wait for the device: no `item`, no `nonzero`.

    `Env.step` gives the order in which they are called.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when code changes what the task means in a way that no setting shows."""
    defaults: ClassVar[TaskConfig]
    num_actions: ClassVar[int]
    start_settings: ClassVar[tuple[str, ...]] = ()
    """Settings that only choose among starts, and so are not part of the contract."""
    training_settings: ClassVar[tuple[str, ...]] = ()
    """Settings, or sections of them, that evaluation puts back to their defaults."""
    evaluation_settings: ClassVar[Mapping[str, object]] = {}
    """Those of `training_settings` that have another value in evaluation."""
    layout_variations: ClassVar[Mapping[str, Mapping[str, float]]] = {}
    """By label, changes to every layout. Evaluation plays its starts again with each."""
    own_randomization: ClassVar[str | None] = None
    """The section of settings that takes the place of `dr`."""
    play_settings: ClassVar[Mapping[str, object]] = {}
    """What `crosslab play` changes beyond that."""
    recipes: ClassVar[Mapping[str, Mapping[str, object]]] = {}
    """Named sets of settings, for `--recipe`."""
    outcome_names: ClassVar[Mapping[str, str]] = {}
    """What results call `lost` and `timeout`."""
    reported_metrics: ClassVar[tuple[ReportedMetric, ...]] = ()
    sliders: ClassVar[tuple[tuple[str, float, float], ...]] = ()
    """The label and bounds of each value that `steer` takes."""
    focus: ClassVar[tuple[str, float] | None] = None
    """The body that viewers look at, and the width in m that they show around it."""
    shipped_policy: ClassVar[Path | None] = None

    # The env sets these.
    world_draws: Draws
    """On the CPU, for what is drawn once per world."""
    sim: Simulation
    episode_steps: Tensor
    env_steps: Tensor
    """(1,) steps since the last seeded reset, for curricula."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.memory: dict[str, Tensor] = {}

    @classmethod
    def cpu_settings(cls, cores: int) -> dict[str, object]:
        """Changes to defaults that are meant for a GPU."""
        return {}

    # The problem.

    @abstractmethod
    def scene(self) -> Scene: ...

    def controller(self) -> Controller | None:
        """Without one, the command goes straight to the scene's actuators."""
        return None

    def overload(self) -> Overload | None:
        return None

    def variants(self) -> tuple[int, ...]:
        """The scene variants that worlds and frozen layouts take in turn."""
        return (0,)

    def vary_worlds(self, worlds: Worlds, model: mujoco.MjModel) -> Worlds:
        """Change the masses and inertias that the worlds are built with."""
        return worlds

    @abstractmethod
    def draw_layouts(self, uniform: Uniform) -> Layouts: ...

    def regression_cases(self) -> list[dict[str, float]]:
        """Chosen layouts, each with its `variant`, that the scripted controller must solve."""
        return [self.nominal_layout() | {"variant": each} for each in self.variants()]

    def nominal_layout(self) -> dict[str, float]:
        """The centre of the starts. By default, every draw is the middle of its range."""
        middle = self.draw_layouts(lambda low, high: torch.tensor([(low + high) / 2]))
        return {name: round(float(column), 6) for name, column in middle.items()}

    # An episode.

    def setup(self) -> None:  # noqa: B027 - optional
        """Make constants and call `remember`, once `sim` exists."""

    def remember(self, name: str, *shape: int) -> Tensor:
        """Return per-world memory that is zeroed at each reset and kept in checkpoints.

        Change it in place.
        """
        self.memory[name] = torch.zeros(self.sim.num_worlds, *shape, device=self.sim.device)
        return self.memory[name]

    @abstractmethod
    def start_state(self, layouts: Layouts) -> Tensor:
        """Return the `qpos` from which each world would start, at rest."""

    @abstractmethod
    def begin(self, mask: Tensor, layouts: Layouts) -> None:
        """Fill the memory of the masked worlds, which are in their first state."""

    @abstractmethod
    def command(self, action: Tensor) -> Tensor:
        """Turn a clipped action into the controller's command."""

    def measure(self) -> None:  # noqa: B027 - optional
        """Update the memory after the physics, before the outcome and the rewards."""

    def succeeded(self) -> Tensor:
        """Called once per step. Success ends the episode."""
        return self._nowhere()

    def succeeded_at_time_limit(self) -> Tensor:
        """Whether an episode that timed out now would be a success all the same."""
        return self._nowhere()

    def lost(self) -> Tensor:
        """Called once per step: failure by the task's own rules, which ends the episode."""
        return self._nowhere()

    @abstractmethod
    def rewards(self) -> Terms:
        """Called once per step: the unweighted terms, named as in `config.rewards`."""

    def metrics(self) -> Terms:
        """Figures of the episode so far. Logs and results keep their last values."""
        return {}

    def advance(self) -> None:  # noqa: B027 - optional
        """Move the goals on, after the rewards and before the observations."""

    @abstractmethod
    def observe(self) -> Terms:
        """The policy's terms, each (worlds, n). It may be called any number of times."""

    def corrupt(self, terms: Terms) -> Terms:
        """Return the terms as the policy's sensors give them. The critic gets the true ones."""
        return terms

    def observe_privileged(self) -> Terms:
        """Terms that the critic gets as well as, or in place of, the policy's."""
        return {}

    def scripted_action(self) -> Tensor:
        """A hand-written solution. If it fails on an engine, suspect the port, not the policy."""
        raise UserError(f"{self.name} has no scripted controller")

    @property
    def is_scripted(self) -> bool:
        return type(self).scripted_action is not Task.scripted_action

    # For learning, studies, viewing and export.

    def mirrors(self) -> dict[str, Mirror]:
        """For `ppo.mirror`: one for each observation term, and one named `actions`."""
        return {}

    def steer(self, values: tuple[float, ...] | None) -> None:  # noqa: B027 - optional
        """Take the goal from `sliders`, or with None draw it again."""

    def hand_position(self) -> Tensor:
        """The point whose paths are compared. By default the `focus` body, or else the last."""
        body = self.focus[0] if self.focus else self.sim.model.nbody - 1
        return self.sim.kinematics.body(body).pos

    def marker(self) -> Marker | None:
        return None

    def action_description(self) -> dict[str, Any]:
        """What someone who deploys a policy must know, beyond the scene and the settings."""
        return {}

    def _nowhere(self) -> Tensor:
        return torch.zeros(self.sim.num_worlds, dtype=torch.bool, device=self.sim.device)
