"""Tensors in, numbers out."""

from capslib.analysis.orthogonality import OrthogonalityTrack, weight_matrix
from capslib.analysis.perturbation import perturb
from capslib.analysis.similarity import Similarity, share_above
from capslib.analysis.trace import trace

__all__ = ["OrthogonalityTrack", "Similarity", "perturb", "share_above", "trace", "weight_matrix"]
