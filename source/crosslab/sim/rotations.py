"""Quaternion arithmetic on tensors, wxyz, over any leading dimensions."""

import torch
from torch import Tensor


def multiply(first: Tensor, second: Tensor) -> Tensor:
    (w1, v1), (w2, v2) = first.split([1, 3], -1), second.split([1, 3], -1)
    scalar = w1 * w2 - (v1 * v2).sum(-1, keepdim=True)
    return torch.cat([scalar, w1 * v2 + w2 * v1 + _cross(v1, v2)], -1)


def inverse(quat: Tensor) -> Tensor:
    return torch.cat([quat[..., :1], -quat[..., 1:]], -1)


def rotate(quat: Tensor, vector: Tensor) -> Tensor:
    scalar, imaginary = quat.split([1, 3], -1)
    twice_cross = 2 * _cross(imaginary, vector)
    return vector + scalar * twice_cross + _cross(imaginary, twice_cross)


def down(quat: Tensor) -> Tensor:
    """Return the world's −z in the turned frame's axes."""
    w, x, y, z = quat.unbind(-1)
    return 2 * torch.stack([w * y - x * z, -w * x - y * z, x * x + y * y - 0.5], -1)


def from_rotation_vector(vector: Tensor) -> Tensor:
    half_angle = (0.5 * vector.norm(dim=-1, keepdim=True)).clamp(min=1e-12)
    return torch.cat([half_angle.cos(), vector * (0.5 * half_angle.sin() / half_angle)], -1)


def to_rotation_vector(quat: Tensor) -> Tensor:
    scalar, imaginary = torch.where(quat[..., :1] < 0, -quat, quat).split([1, 3], -1)
    half_sine = imaginary.norm(dim=-1, keepdim=True).clamp(min=1e-12)
    # Not atan2: torch rounds it differently in different places of a batch.
    return imaginary * (2 * (half_sine / scalar.abs()).atan() / half_sine)


def difference(target: Tensor, quat: Tensor) -> Tensor:
    """Return the rotation vector, in world axes, that turns `quat` into `target`."""
    return to_rotation_vector(multiply(target, inverse(quat)))


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return torch.linalg.cross(*torch.broadcast_tensors(first, second))
