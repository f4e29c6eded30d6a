"""Checking the devices and arrays that users hand over."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from crosslab.errors import UserError

type TensorLike = Tensor | ArrayLike


def resolve_device(device: str | torch.device) -> torch.device:
    try:
        resolved = torch.device(device)
    except RuntimeError:
        resolved = None
    if resolved is None or resolved.type not in ("cpu", "cuda"):
        raise UserError(f"unknown device {str(device)!r}; use cpu, cuda or cuda:N")
    if resolved.type == "cpu":
        return torch.device("cpu")
    index, found = resolved.index or 0, torch.cuda.device_count()
    if index >= found:
        raise UserError(f"there is no device {device}: torch finds {found} CUDA GPUs; use cpu")
    return torch.device("cuda", index)


def as_rows(name: str, value: TensorLike, like: Tensor) -> Tensor:
    """Return `value` shaped as `like`. It may have a row per world, or one row for them all."""
    try:
        tensor = torch.as_tensor(value, dtype=like.dtype, device=like.device).detach()
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must be an array of numbers: {error}") from None
    if tensor.shape not in (like.shape, like.shape[1:]):
        raise UserError(f"{name} must have shape {tuple(like.shape)}, not {tuple(tensor.shape)}")
    return tensor.expand_as(like)


def assign(target: Tensor, mask: Tensor, value: Tensor | float) -> None:
    """Write the masked worlds' rows. Unlike indexing, this never waits for the device."""
    rows = mask.view(-1, *[1] * (target.dim() - 1)) if target.dim() > 1 else mask
    if isinstance(value, Tensor):
        torch.where(rows, value.to(target.dtype), target, out=target)
    else:
        target.masked_fill_(rows, value)
