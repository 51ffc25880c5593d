"""Dynamic routing by agreement (Sabour, Frosst and Hinton 2017)."""

from torch import Tensor, nn

from capslib import functional as cf
from capslib.layers.attention import alpha_of
from capslib.layers.capsules import Capsules
from capslib.layers.voting import VoteWeights


class DynamicRouting(nn.Module):
    """Children send more to the parents that agree with their votes. `uniform` is the control."""

    def __init__(
        self,
        n_in: int,
        d_in: int,
        n_out: int,
        d_out: int,
        iterations: int = 3,
        normaliser: str | float = "softmax",
        orthogonality: str = "none",
        uniform: bool = False,
    ) -> None:
        super().__init__()
        self.iterations, self.alpha = 1 if uniform else iterations, alpha_of(normaliser)
        # A first sum is then about as long as a child. Twice that saturates squash, and stalls.
        gain = n_out / n_in**0.5
        self.votes = VoteWeights(n_in, d_in, n_out, d_out, gain, orthogonality)

    def forward(self, poses: Tensor, activations: Tensor) -> Capsules:
        parents, couplings = cf.agreement_routing(poses, self.votes(), self.iterations, self.alpha)
        return Capsules.from_vectors(parents, couplings)
