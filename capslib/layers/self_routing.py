"""Self-routing (Hahn, Pyeon and Kim 2019)."""

import torch
from torch import Tensor, nn

from capslib import functional as cf
from capslib.layers.capsules import Capsules
from capslib.layers.voting import VoteWeights


class SelfRouting(nn.Module):
    """Each child chooses its parents alone, and a parent's activation is its share of them.

    `uniform` is the control. It gives all parents the same share, so there the activation is the
    length of the squashed pose.
    """

    def __init__(self, n_in: int, d_in: int, n_out: int, d_out: int, uniform: bool = False) -> None:
        super().__init__()
        self.uniform = uniform
        self.votes = VoteWeights(n_in, d_in, n_out, d_out, gain=2 * n_in**0.5)
        # Not zero: then no gradient would reach the layers below in the first step.
        self.router = nn.Parameter(torch.randn(n_in, n_out, d_in) / d_in**0.5)
        self.bias = nn.Parameter(torch.zeros(n_in, n_out))

    def forward(self, poses: Tensor, activations: Tensor) -> Capsules:
        on = 0 if self.uniform else 1
        parents, shares, couplings = cf.self_routing(
            poses, activations, self.votes(), on * self.router, on * self.bias
        )
        return Capsules(parents, shares if on else cf.length(cf.squash(parents)), couplings)
