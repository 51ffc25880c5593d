"""Votes in the plane, few enough to watch, and what each routing makes of them."""

import torch
from torch import Tensor

from capslib import functional as cf
from capslib.layers import Capsules


def toy_votes() -> Tensor:
    """Return the votes [7, 2, 2] of 7 children for 2 parents.

    The first five agree about parent 0, and the last two about parent 1.
    """
    first = [
        [0.6, 0.5],
        [0.7, 0.3],
        [0.4, 0.6],
        [0.5, 0.35],
        [0.75, 0.55],
        [-0.7, 0.4],
        [0.3, -0.8],
    ]
    second = [
        [0.7, 0.1],
        [-0.5, 0.6],
        [0.1, 0.7],
        [0.4, -0.6],
        [-0.2, -0.1],
        [-0.8, -0.6],
        [-0.6, -0.8],
    ]
    return torch.tensor([first, second]).transpose(0, 1).contiguous()


def route_votes(votes: Tensor, iterations: int = 3) -> dict[str, Capsules]:
    """Route `votes` [I, J, D] in four ways, with all children active and nothing learned.

    The results have no batch axis.
    """
    children, parents, dim = votes.shape
    # A child of value 1, with its votes for weights, votes exactly those.
    u, active, weight = torch.ones(1, children, 1), torch.ones(1, children), votes[..., None]
    zeros, router = torch.zeros(parents), torch.zeros(children, parents, 1)
    # LayerNorm would leave two numbers no freedom, so the inverted routing sees (v, −v).
    mirrored, gain = torch.cat([weight, -weight], 2), torch.ones(2 * dim)
    poses, couplings = cf.inverted_routing(u, mirrored, gain, 0 * gain, iterations)
    results = {
        "dynamic": Capsules.from_vectors(*cf.agreement_routing(u, weight, iterations)),
        "EM": cf.em_routing(u, active, weight, zeros, zeros, iterations),
        "self-routing": cf.self_routing(u, active, weight, router, router[..., 0]),
        "inverted": Capsules.from_vectors(poses[..., :dim], couplings),
    }
    return {
        name: Capsules._make(t[0] for t in out if t is not None) for name, out in results.items()
    }
