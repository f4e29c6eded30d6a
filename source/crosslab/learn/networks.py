"""The actor and the critic, as rsl_rl models."""

import torch
from rsl_rl.models import MLPModel
from rsl_rl.modules.distribution import GaussianDistribution
from tensordict import TensorDict

from crosslab.env.config import Ppo
from crosslab.env.env import Env, Observations
from crosslab.learn.activation import Elu

_GROUPS = {"actor": ["policy"], "critic": ["critic"]}


def as_batch(observations: Observations) -> TensorDict:
    return TensorDict(observations, batch_size=[len(observations["policy"])])


def make_networks(env: Env, seed: int) -> tuple[MLPModel, MLPModel]:
    """Return the actor and critic. Their weights depend on the seed, not the engine or device."""
    ppo: Ppo = env.config.ppo
    shared = {
        "obs": as_batch(env.observe()),
        "obs_groups": _GROUPS,
        "hidden_dims": ppo.hidden,
        "activation": ppo.activation,
        "obs_normalization": ppo.normalize_observations,
    }
    noise = {"class_name": GaussianDistribution, "init_std": ppo.initial_noise, "std_type": "log"}
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        actor = MLPModel(
            obs_set="actor", output_dim=env.num_actions, distribution_cfg=noise, **shared
        )
        critic = MLPModel(obs_set="critic", output_dim=1, **shared)
    for layers in actor.mlp, critic.mlp:
        for index, layer in enumerate(layers):
            if isinstance(layer, torch.nn.ELU):
                layers[index] = Elu()
    with torch.no_grad():
        # The first actions are then noise around zero, not a drift that differs by seed.
        actor.mlp.output_layer.weight.mul_(0.01)
        actor.mlp.output_layer.bias.zero_()
    return actor.to(env.device), critic.to(env.device)
