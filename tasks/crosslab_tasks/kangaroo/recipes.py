"""Settings for budgets far below the default's 5.9 billion steps."""

from types import MappingProxyType

QUICK = MappingProxyType(
    {
        "physics.timestep": 0.005,
        "randomization.joint_friction": 0.0,
        "rewards.linear_sigma": 0.4,
        "rewards.angular_sigma": 0.4,
        "rewards.track_linear_velocity": 4.0,
        "rewards.track_angular_velocity": 3.0,
        "rewards.upright": 2.0,
        "rewards.air_time": 3.0,
        "rewards.air_time_alternates": True,
        "rewards.air_time_speed": 0.05,
        "rewards.air_time_range": (0.0, 0.45),
        "rewards.action_rate_l2": -0.04,
        "rewards.angular_momentum": -0.003,
        "rewards.foot_clearance": -4.0,
        "rewards.foot_slip": -0.3,
        "ppo.num_envs": 256,
        "ppo.steps": 8_601_600,
        "ppo.threads": 2,
        "ppo.mirror": True,
        "ppo.initial_noise": 0.5,
        "ppo.epochs": 4,
        "ppo.schedule": "adaptive",
        "ppo.learning_rate": 3e-4,
        "ppo.desired_kl": 0.02,
        "ppo.entropy_coefficient": 0.004,
        "ppo.gamma": 0.97,
        "ppo.gae_lambda": 0.9,
    }
)


def for_cpu(cores: int) -> dict[str, object]:
    """An iteration then takes about as long on any machine."""
    envs = min(128 * cores, 4096)
    return {"ppo.num_envs": envs, "ppo.steps": 3_000 * 24 * envs, "ppo.threads": min(cores, 8)}
