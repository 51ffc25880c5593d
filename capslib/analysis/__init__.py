"""Tensors in, numbers out."""

from capslib.analysis.attacks import bim, fgsm, pgd, vote_attack
from capslib.analysis.cost import cost, count_flops, count_parameters, images_per_second
from capslib.analysis.orthogonality import OrthogonalityTrack, weight_matrix
from capslib.analysis.perturbation import perturb
from capslib.analysis.redundant import redundant_types
from capslib.analysis.robustness import robustness
from capslib.analysis.simba import simba
from capslib.analysis.similarity import Similarity, share_above
from capslib.analysis.trace import trace

__all__ = [
    "OrthogonalityTrack",
    "Similarity",
    "bim",
    "cost",
    "count_flops",
    "count_parameters",
    "fgsm",
    "images_per_second",
    "perturb",
    "pgd",
    "redundant_types",
    "robustness",
    "share_above",
    "simba",
    "trace",
    "vote_attack",
    "weight_matrix",
]
