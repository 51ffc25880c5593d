"""Square matrices that are kept orthogonal exactly, softly or not at all."""

import torch
from torch import Tensor, nn

from capslib import functional as cf
from capslib.names import check_name

ORTHOGONALITIES = ("householder", "soft", "none")


class OrthogonalMatrices(nn.Module):
    """Learned matrices [*count, dim, dim]; call the module to get them.

    All kinds start from the same orthogonal matrices. "householder" learns the reflections, so
    it stays orthogonal. "soft" learns the entries under a penalty, and "none" learns them freely.
    """

    def __init__(self, dim: int, kind: str = "householder", count: tuple[int, ...] = ()) -> None:
        super().__init__()
        check_name(kind, ORTHOGONALITIES, "orthogonality")
        self.kind = kind
        normals = cf.unit(torch.randn(*count, dim, dim))
        self.weight = nn.Parameter(normals if kind == "householder" else cf.householder(normals))

    def forward(self) -> Tensor:
        return cf.householder(self.weight) if self.kind == "householder" else self.weight

    def extra_repr(self) -> str:
        return f"{list(self.weight.shape)}, {self.kind}"


def soft_penalty(model: nn.Module) -> Tensor | float:
    """Sum ‖WᵀW − I‖² over the model's matrices of the kind "soft"."""
    soft = [m for m in model.modules() if isinstance(m, OrthogonalMatrices) and m.kind == "soft"]
    return sum(cf.gram_residual(matrices()).square().sum() for matrices in soft)
