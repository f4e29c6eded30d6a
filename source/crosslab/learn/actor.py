"""A trained actor's mean action, straight from its weights. rsl_rl takes seconds to import."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from crosslab.env.env import Observations

_STD_FLOOR = 1e-2
"""What rsl_rl's normalizer adds to each standard deviation."""


@dataclass(frozen=True)
class Actor:
    """A policy without exploration noise.

    It computes in double precision. A float32 product is rounded differently at each batch size,
    and contact can grow that into another outcome.
    """

    normalizer: tuple[Tensor, Tensor] | None
    """What is taken from the observations, and what they are then divided by."""
    layers: list[tuple[Tensor, Tensor]]
    """Weights and biases."""
    activation: str

    @classmethod
    def of(cls, state: Mapping[str, Tensor], activation: str, device: object = "cpu") -> Actor:
        """`state` is the state dict of rsl_rl's model. Its values are copied."""
        own = {name: values.detach().double().to(str(device)) for name, values in state.items()}
        normalizer = None
        if "obs_normalizer._mean" in own:
            normalizer = own["obs_normalizer._mean"][0], own["obs_normalizer._std"][0] + _STD_FLOOR
        names = [name.removesuffix("weight") for name in own if name.endswith(".weight")]
        return cls(normalizer, [(own[f"{n}weight"], own[f"{n}bias"]) for n in names], activation)

    def __call__(self, observations: Observations) -> Tensor:
        values = observations["policy"].double()
        if self.normalizer:
            values = (values - self.normalizer[0]) / self.normalizer[1]
        for layer in self.layers[:-1]:
            values = getattr(functional, self.activation)(functional.linear(values, *layer))
        return functional.linear(values, *self.layers[-1]).float()
