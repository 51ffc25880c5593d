"""EM routing (Hinton, Sabour and Frosst 2018)."""

import torch
from torch import Tensor, nn

from capslib import functional as cf
from capslib.layers.capsules import Capsules
from capslib.layers.voting import VoteWeights


class EMRouting(nn.Module):
    """A parent is active when its votes form a tight cluster. `uniform` is the control."""

    def __init__(
        self,
        n_in: int,
        d_in: int,
        n_out: int,
        d_out: int,
        iterations: int = 3,
        uniform: bool = False,
    ) -> None:
        super().__init__()
        self.iterations = 1 if uniform else iterations
        self.votes = VoteWeights(n_in, d_in, n_out, d_out, gain=n_in**0.5, matrix_poses=True)
        self.beta_a = nn.Parameter(torch.zeros(n_out))
        self.beta_u = nn.Parameter(torch.zeros(n_out))

    def forward(self, poses: Tensor, activations: Tensor) -> Capsules:
        beta_a = 10 * self.beta_a  # λ is 0.1, so the parameter moves the logit one for one
        return Capsules(
            *cf.em_routing(poses, activations, self.votes(), beta_a, self.beta_u, self.iterations)
        )
