"""The velocity task's settings. A half-range h means a uniform draw between −h and h."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from crosslab.env.config import Ppo, RewardWeights, TaskConfig
from crosslab.errors import UserError
from crosslab.settings import Count, Finite, Fraction, Interval, NonNegative, Positive
from crosslab.sim.physics import Physics
from crosslab_tasks.kangaroo.motors import MotorSet


@dataclass(frozen=True, kw_only=True)
class VelocityRewards(RewardWeights):
    """Weights are per second. The settings after them shape the terms."""

    track_linear_velocity: Finite = 2.0
    track_angular_velocity: Finite = 2.0
    upright: Finite = 1.0
    default_pose: Finite = 1.0
    air_time: Finite = 0.25
    joint_limits: Finite = -1.0
    action_rate_l2: Finite = -0.1
    foot_clearance: Finite = -2.0
    foot_swing_height: Finite = -0.25
    foot_slip: Finite = -0.1
    soft_landing: Finite = -1e-5
    self_collisions: Finite = -1.0
    body_ang_vel: Finite = -0.05
    angular_momentum: Finite = -0.02
    convex_hull_joint_limits_hip: Finite = -10.0
    convex_hull_joint_limits_ankle: Finite = -10.0

    linear_sigma: Positive = 0.5
    angular_sigma: Positive = 0.707
    swing_target: Positive = 0.1
    air_time_range: Interval = (0.05, 0.5)
    air_time_alternates: bool = False
    """A foot's air time counts only while the other foot bears the robot, and has not done so
    for over twice the longest air time. Then neither hopping nor standing on one leg pays."""
    walking_speed: NonNegative = 0.05
    """Speeds are commanded ones: the planar speed plus the size of the yaw rate."""
    air_time_speed: NonNegative = 0.5
    running_speed: NonNegative = 1.5


@dataclass(frozen=True, kw_only=True)
class Noise:
    """Half-ranges, on the policy's observations only."""

    enabled: bool = True
    base_ang_vel: NonNegative = 0.2
    joint_pos: NonNegative = 0.01
    joint_vel: NonNegative = 1.5
    imu_projected_gravity: NonNegative = 0.5
    base_lin_acc: NonNegative = 0.5


@dataclass(frozen=True, kw_only=True)
class Randomization:
    """Drawn once for each world. All but the foot friction are half-ranges."""

    enabled: bool = True
    foot_friction: Interval = (0.3, 1.2)
    joint_friction: NonNegative = 0.008
    """Draws below zero become zero."""
    torso_mass: Annotated[float, Field(ge=0, lt=13)] = 0.2
    torso_centre: tuple[NonNegative, NonNegative, NonNegative] = (0.025, 0.025, 0.03)
    encoder_bias: NonNegative = 0.015
    leg_length_encoder_bias: NonNegative = 0.005


@dataclass(frozen=True, kw_only=True)
class Pushes:
    """Half-ranges of what is added to the base's velocity, in world axes."""

    enabled: bool = True
    every: Interval = (1.0, 3.0)
    linear: tuple[NonNegative, NonNegative, NonNegative] = (0.5, 0.5, 0.5)
    angular: tuple[NonNegative, NonNegative, NonNegative] = (0.52, 0.52, 0.78)


@dataclass(frozen=True, kw_only=True)
class Commands:
    every: Interval = (3.0, 8.0)
    standing: Fraction = 0.1
    """The share of commands that are zero. So for `forward_only` and `heading`."""
    forward_only: Fraction = 0.2
    heading: Fraction = 0.3
    heading_gain: NonNegative = 0.5
    stage: Annotated[int, Field(ge=0, le=2)] | None = None
    """Holds the curriculum at one stage."""
    stage_starts: tuple[Count, Count] = (5_000 * 24, 10_000 * 24)
    """In steps of the env."""

    def __post_init__(self) -> None:
        if self.standing + self.forward_only + self.heading > 1 + 1e-9:
            raise UserError("commands.standing, forward_only and heading add up to more than 1")


@dataclass(frozen=True, kw_only=True)
class VelocityConfig(TaskConfig):
    time_limit: Positive = 20.0
    action_clip: Positive = 4.0
    actuators: MotorSet = "formulas"
    max_tilt_deg: Annotated[float, Field(gt=0, le=180)] = 70.0
    max_linear_error: Positive = 0.3
    """Success needs an episode's mean errors below this and `max_angular_error`."""
    max_angular_error: Positive = 0.3
    noise: Noise = field(default_factory=Noise)
    randomization: Randomization = field(default_factory=Randomization)
    pushes: Pushes = field(default_factory=Pushes)
    commands: Commands = field(default_factory=Commands)
    rewards: VelocityRewards = field(default_factory=VelocityRewards)
    physics: Physics = field(default=Physics(contact_time_constant=0.004))
    """At MuJoCo's default of 20 ms, a sole penetrates the floor by over 5 cm."""
    ppo: Ppo = field(
        default=Ppo(
            steps=30_000 * 24 * 8192,
            num_envs=8192,
            rollout_steps=24,
            hidden=(512, 256, 128),
            schedule="halve_or_double",
            entropy_coefficient=0.01,
            validate_every=100,
            checkpoint_every=10,
        )
    )
