"""The settings that every task has. A task subclasses these and sets its own defaults."""

from dataclasses import dataclass, field
from typing import Literal

from crosslab.errors import UserError
from crosslab.settings import Count, Finite, Fraction, NonNegative, Positive, PositiveInterval
from crosslab.sim.physics import Physics


@dataclass(frozen=True, kw_only=True)
class Ppo:
    """How a task is learnt, on every engine alike."""

    steps: Count = 131_072
    """The budget in transitions, rounded up to whole iterations."""
    num_envs: Count = 32
    rollout_steps: Count = 32
    hidden: tuple[Count, ...] = (256, 256, 128)
    activation: Literal["elu", "relu", "tanh"] = "elu"
    normalize_observations: bool = True
    initial_noise: Positive = 1.0
    epochs: Count = 5
    minibatches: Count = 4
    learning_rate: Positive = 1e-3
    schedule: Literal["adaptive", "halve_or_double", "decay", "fixed"] = "adaptive"
    """The first two follow `desired_kl`: by rsl_rl's rule, or by factors of two and never above
    `learning_rate`. `decay` halves every `half_life` steps. None goes below 1e-5."""
    desired_kl: Positive = 0.01
    half_life: Count = 16_384
    gamma: Fraction = 0.99
    gae_lambda: Fraction = 0.95
    clip: Positive = 0.2
    clip_value_loss: bool = True
    value_coefficient: NonNegative = 1.0
    entropy_coefficient: NonNegative = 0.0
    max_gradient_norm: Positive = 1.0
    mirror: bool = False
    """Make the networks symmetric under the task's swap of left and right."""
    threads: Count = 1
    """For the update on a CPU. Their number changes the rounding, and so the result."""
    validate_every: Count = 8
    """In iterations, as is `checkpoint_every`. The last iteration does both. A slow training saves
    sooner, so that a kill loses under a minute."""
    checkpoint_every: Count = 4

    def __post_init__(self) -> None:
        if not self.hidden:
            raise UserError("ppo.hidden needs at least one layer width, as in ppo.hidden=64,64")

    @property
    def steps_per_iteration(self) -> int:
        return self.num_envs * self.rollout_steps

    @property
    def iterations(self) -> int:
        return -(-self.steps // self.steps_per_iteration)


@dataclass(frozen=True, kw_only=True)
class RewardWeights:
    """A task adds a weight for each of its reward terms."""

    success: Finite = 0.0
    failure: Finite = 0.0
    """An overload, a numerical failure or the task's own failure."""


@dataclass(frozen=True, kw_only=True)
class DomainRandomization:
    """Bounds of uniform factors on the scene's own values, unless said otherwise."""

    enabled: bool = False
    link_mass: PositiveInterval = (0.9, 1.1)
    """Masses are drawn for each body, once per world. The rest are drawn for each episode."""
    object_mass: PositiveInterval = (0.5, 1.5)
    friction: PositiveInterval = (0.5, 1.5)
    gains: PositiveInterval = (0.8, 1.2)
    """One factor on the controller's stiffnesses, and another on its dampings."""
    latency_share: Fraction = 0.5
    """The share of episodes in which each action arrives one step late."""
    contact_time_constant: PositiveInterval = (0.004, 0.02)
    """In seconds."""


CONDITIONS = ("dr", "force_penalty")
"""Settings that shape training alone, and belong to neither the contract nor the recipe."""


@dataclass(frozen=True, kw_only=True)
class TaskConfig:
    time_limit: Positive
    control_period: Positive = 0.02
    action_clip: Positive = 1.0
    dr: DomainRandomization = field(default_factory=DomainRandomization)
    force_penalty: NonNegative = 0.0
    """Each step costs this times the square of its peak force, as a share of the overload limit."""
    rewards: RewardWeights = field(default_factory=RewardWeights)
    ppo: Ppo = field(default_factory=Ppo)
    physics: Physics = field(default_factory=Physics)
