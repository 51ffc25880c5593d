"""Makes orthogonal matrices, and measures how far others are from it."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d

from capslib.functional.vectors import no_autocast, widen


def householder(b: Tensor, columns: int | None = None) -> Tensor:
    """Multiply the reflections in the rows of `b` into one orthogonal matrix (OrthCaps, eq. 3).

    [..., k, d] -> [..., d, d], or only its first `columns`. One triangular solve replaces the
    chain of k products. A zero row reflects nothing.
    """
    k, d = b.shape[-2:]
    rows = widen(b).reshape(-1, k, d)
    eye = torch.eye(max(k, d), dtype=rows.dtype, device=b.device)
    with no_autocast(b):
        # The product is I + bᵀ T⁻¹ b, where −T is the upper triangle of b bᵀ, diagonal halved.
        triangle = rows @ rows.mT * (eye[:k, :k] / 2 - 1)  # the solve ignores the lower part
        triangle -= 1e-30 * eye[:k, :k]  # so that a zero row does not make it singular
        solved = torch.linalg.solve_triangular(triangle, rows.mT, upper=True, left=False)
        product = torch.baddbmm(eye[:d, : columns or d], solved, rows[..., :columns])
    return product.view(*b.shape[:-2], d, -1).to(torch.result_type(b, 1.0))


def gram_residual(weight: Tensor) -> Tensor:
    """Return WᵀW − I for matrices [..., rows, columns], or WWᵀ − I where that is the smaller."""
    tall = weight if weight.shape[-2] >= weight.shape[-1] else weight.mT
    return tall.mT @ tall - torch.eye(tall.shape[-1], device=weight.device)


def orthogonality_error(weight: Tensor) -> Tensor:
    """Return the Frobenius norm ‖WᵀW − I‖ of each matrix (OrthCaps, Table 5)."""
    return torch.linalg.matrix_norm(gram_residual(weight))


def ocnn_residual(kernel: Tensor, stride: tuple[int, ...] = (1, 1)) -> Tensor:
    """Overlap each filter of [out, in, h, w] with each shifted filter, less the identity (OCNN).

    It is zero when the convolution as a whole, and not only its kernel, has orthonormal rows.
    """
    padding = [
        (size - 1) // step * step for size, step in zip(kernel.shape[2:], stride, strict=True)
    ]
    overlaps = conv2d(kernel, kernel, stride=stride, padding=padding)  # [out, out, shifts, shifts]
    target = torch.zeros_like(overlaps)
    target[:, :, overlaps.shape[2] // 2, overlaps.shape[3] // 2].diagonal().fill_(1)
    return overlaps - target
