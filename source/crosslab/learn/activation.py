"""An ELU that is ten times faster on a CPU than torch's, whose `expm1` is not vectorized."""

from typing import Any

import torch
from torch import Tensor


class _Elu(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor) -> Tensor:
        below_zero = inputs.clamp(max=0)
        slope = below_zero.exp()
        context.save_for_backward(slope)
        return (inputs - below_zero).add_(slope - 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return gradient * context.saved_tensors[0]


class Elu(torch.nn.ELU):
    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.is_cpu and inputs.dtype == torch.float32:
            return _Elu.apply(inputs)
        return super().forward(inputs)
