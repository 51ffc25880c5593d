"""Lengths and directions."""

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """Return `x` in at least float32: squares leave the range of half precision early."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def no_autocast(x: Tensor) -> torch.autocast:
    """Switch mixed precision off, on the device of `x`, for a `with` block."""
    return torch.autocast("cpu" if x.is_meta else x.device.type, enabled=False)


def length(s: Tensor) -> Tensor:
    """Measure each capsule, in at least float32: [..., D] -> [...]."""
    return torch.linalg.vector_norm(widen(s), dim=-1)


def scale(s: Tensor, factors: Tensor) -> Tensor:
    """Multiply each capsule of `s` [..., D] by its own factor [...]."""
    return (s * factors[..., None]).to(torch.result_type(s, 1.0))


def divide(x: Tensor, y: Tensor) -> Tensor:
    """Return x / y, taking a zero in `y` as one, so that value and gradient stay finite."""
    return x / torch.where(y == 0, 1, y)


def unit(s: Tensor) -> Tensor:
    """Give each capsule length 1 (RVC, eq. 3). A zero capsule stays zero."""
    return divide(s, length(s)[..., None]).to(torch.result_type(s, 1.0))


def squash(s: Tensor) -> Tensor:
    """Keep each capsule's direction, and turn its length n into n² / (1 + n²) (RVC, eq. 1)."""
    lengths = length(s)
    return scale(s, lengths / (1 + lengths**2))  # n cancels, so nothing divides by zero


def exp_squash(s: Tensor) -> Tensor:
    """Keep the direction, and turn the length n into 1 − e⁻ⁿ (Efficient-CapsNet)."""
    return scale(unit(s), -(-length(s)).expm1())
