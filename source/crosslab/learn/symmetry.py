"""Ties a network's weights so that a mirrored input gives exactly the mirrored output.

Unlike mirrored copies of each batch this costs no time, and the result is an ordinary network.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from rsl_rl.models import MLPModel
from torch import Tensor

from crosslab.env.env import Env
from crosslab.env.task import Mirror


def tie_mirrored_weights(env: Env, actor: MLPModel, critic: MLPModel) -> None:
    mirrors = env.task.mirrors()
    inputs = {
        group: _joined([mirrors[term] for term in layout])
        for group, layout in env.obs_layout.items()
    }
    actions = mirrors["actions"]
    _tie(actor, inputs["policy"], actions)
    _tie(critic, inputs["critic"], Mirror((0,), (1,)))
    _constrain(actor.distribution.log_std_param, Mirror(actions.source, (1,) * env.num_actions))


def _tie(model: MLPModel, inputs: Mirror, outputs: Mirror) -> None:
    layers = [layer for layer in model.mlp if isinstance(layer, torch.nn.Linear)]
    hidden = [
        Mirror(tuple(reversed(range(layer.out_features))), (1,) * layer.out_features)
        for layer in layers[:-1]
    ]
    for layer, (before, after) in zip(layers, pairwise([inputs, *hidden, outputs]), strict=True):
        _constrain(layer.weight, after, before)
        layer.weight.data *= 2**0.5  # averaging pairs of weights halved their variance
        _constrain(layer.bias, after)
    if model.obs_normalization:
        update, flip = model.obs_normalizer.update, _Flip(inputs, device=layers[0].weight.device)
        model.obs_normalizer.update = lambda rows: update(torch.cat([rows, flip(rows)]))


def _constrain(parameter: Tensor, *mirrors: Mirror) -> None:
    """Make the parameter symmetric. Adam keeps it so, since its gradients are."""
    flip = _Flip(*mirrors, device=parameter.device)
    with torch.no_grad():
        parameter.copy_(_symmetric_part(flip, parameter))
    parameter.register_hook(partial(_symmetric_part, flip))


def _symmetric_part(flip: _Flip, values: Tensor) -> Tensor:
    return (values + flip(values.flatten()).view_as(values)) / 2


class _Flip:
    """Applies a mirror per axis to a flattened array."""

    def __init__(self, *mirrors: Mirror, device: torch.device) -> None:
        source, sign = torch.tensor(0), torch.tensor(1.0)
        for mirror in mirrors:
            source = source[..., None] * len(mirror.source) + torch.tensor(mirror.source)
            sign = sign[..., None] * torch.tensor(mirror.sign)
        self._source, self._sign = source.flatten().to(device), sign.flatten().to(device)

    def __call__(self, values: Tensor) -> Tensor:
        return values.index_select(-1, self._source) * self._sign


def _joined(mirrors: Sequence[Mirror]) -> Mirror:
    source: list[int] = []
    for mirror in mirrors:
        source += [len(source) + at for at in mirror.source]
    return Mirror(tuple(source), tuple(sign for mirror in mirrors for sign in mirror.sign))
