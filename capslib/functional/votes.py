"""Works with the votes W_ij u_i of all children i for all parents j, without making them.

Routing asks the votes two questions, and each is a matrix product once it is reordered:

    the weighted sum   s_j = Σ_i c_ij W_ij u_i = [W_1j … W_Ij] · [c_1j u_1; …; c_Ij u_I]
    the agreement      a_ij = (W_ij u_i) · v_j = u_i · (W_ijᵀ v_j)

Both are derivatives of the one number Σ_ij c_ij v_j · W_ij u_i, by v and by c. So each is the
other's gradient, and they share their gradients by u and W. We write those out: autograd would
keep every intermediate, while ours are made a few children at a time and stay in the cache.

Inside this file the batch is the last axis, so that elementwise work runs along memory:
u [I, Din, B], W [I, Din, J, Dout], c [I, J, B], v [J, Dout, B].
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from capslib.functional.vectors import no_autocast, widen


class Votes:
    """The votes of `u` [B, I, Din] under `weight` [I, J, Dout, Din], in at least float32."""

    def __init__(self, u: Tensor, weight: Tensor) -> None:
        self.u = batch_last(u, weight)
        self.weight = widen(weight).permute(0, 3, 1, 2).contiguous()

    def total(self) -> Tensor:
        """Sum each parent's votes with weight 1: [B, J, Dout]."""
        with no_autocast(self.u):
            sums = self.weight.flatten(2).flatten(0, 1).T @ self.u.flatten(0, 1)
        return sums.T.unflatten(1, self.weight.shape[2:])

    def weighted_sum(self, couplings: Tensor) -> Tensor:
        """Sum each parent's votes under `couplings` [I, J, B]: [B, J, Dout]."""
        with no_autocast(self.u):
            return WeightedSum.apply(self.u, self.weight, couplings).permute(2, 0, 1)

    def agreement(self, parents: Tensor) -> Tensor:
        """Multiply each vote with its parent in `parents` [B, J, Dout]: [I, J, B]."""
        with no_autocast(self.u):
            return Agreement.apply(self.u, self.weight, parents.permute(1, 2, 0).contiguous())


def batch_last(u: Tensor, weight: Tensor) -> Tensor:
    """Check that `u` [B, I, Din] fits `weight` [I, J, Dout, Din], and return it as [I, Din, B]."""
    if u.ndim != 3 or weight.ndim != 4 or u.shape[1:] != weight.shape[::3]:
        raise ValueError(
            "Routing takes capsules [B, I, Din] and weights [I, J, Dout, Din], "
            f"but got {list(u.shape)} and {list(weight.shape)}."
        )
    return widen(u).flatten(1).T.contiguous().unflatten(0, u.shape[1:])


def tiles(u: Tensor, per_child: int) -> Iterator[tuple[slice, Tensor]]:
    """Cut the children into tiles that fit a CPU's cache, or fill a GPU.

    Yields each tile's slice, and scratch space [tile, per_child, B]: the same memory every time.
    """
    children, _, batch = u.shape
    size = max(2 ** (19 if u.is_cpu else 26) // max(per_child * batch, 1), 1)
    scratch = u.new_empty(min(size, children), per_child, batch)
    for first in range(0, children, size):
        yield slice(first, first + size), scratch[: children - first]


def by_parent(weight: Tensor) -> Tensor:
    """View a tile of weights as one tall matrix a parent: [J, tile·Din, Dout]."""
    return weight.flatten(0, 1).transpose(0, 1)


def couple(u: Tensor, c: Tensor, scratch: Tensor) -> Tensor:
    """Stack c_ij u_i for each parent: [J, tile·Din, B]."""
    out = scratch.view(c.shape[1], *u.shape)
    return torch.mul(c.transpose(0, 1)[:, :, None], u, out=out).flatten(1, 2)


def pull_back(u: Tensor, weight: Tensor, v: Tensor, scratch: Tensor) -> Tensor:
    """Work out W_ijᵀ v_j, the parent as each child sees it: [J, tile, Din, B]."""
    out = scratch.view(len(v), *u.shape)
    torch.bmm(by_parent(weight), v, out=out.flatten(1, 2))
    return out


def gradients(u: Tensor, weight: Tensor, c: Tensor, v: Tensor, by: str) -> tuple[Tensor, ...]:
    """Differentiate Σ c_ij v_j · W_ij u_i by u, by W, and `by` either "c" or "v"."""
    by_u, by_weight = torch.empty_like(u), torch.empty_like(weight)
    by_last = c.new_empty(c.shape) if by == "c" else torch.zeros_like(v)
    for i, scratch in tiles(u, len(v) * u.shape[1]):
        stacked = couple(u[i], c[i], scratch)
        by_parent(by_weight[i]).copy_(stacked @ v.mT)
        if by == "v":
            by_last.baddbmm_(by_parent(weight[i]).mT, stacked)
        seen = pull_back(u[i], weight[i], v, scratch)
        if by == "c":
            by_last[i] = (seen * u[i]).sum(2).transpose(0, 1)
        torch.sum(seen.mul_(c[i].transpose(0, 1)[:, :, None]), 0, out=by_u[i])
    return by_u, by_weight, by_last


class WeightedSum(torch.autograd.Function):
    """s_j = Σ_i c_ij W_ij u_i."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, weight: Tensor, c: Tensor) -> Tensor:
        ctx.save_for_backward(u, weight, c)
        sums = u.new_zeros(*weight.shape[2:], u.shape[2])
        for i, scratch in tiles(u, len(sums) * u.shape[1]):
            sums += by_parent(weight[i]).mT @ couple(u[i], c[i], scratch)
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        u, weight, c = ctx.saved_tensors
        return gradients(u, weight, c, gradient.contiguous(), by="c")


class Agreement(torch.autograd.Function):
    """a_ij = u_i · W_ijᵀ v_j."""

    @staticmethod
    def forward(ctx: Any, u: Tensor, weight: Tensor, v: Tensor) -> Tensor:
        ctx.save_for_backward(u, weight, v)
        agreements = u.new_empty(len(u), len(v), u.shape[2])
        for i, scratch in tiles(u, len(v) * u.shape[1]):
            agreements[i] = pull_back(u[i], weight[i], v, scratch).mul_(u[i]).sum(2).transpose(0, 1)
        return agreements

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        u, weight, v = ctx.saved_tensors
        return gradients(u, weight, gradient.contiguous(), v, by="v")
