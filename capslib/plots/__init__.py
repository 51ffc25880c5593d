"""Numbers in, a matplotlib Figure out."""

from capslib.plots.orthogonality import orthogonality_curves
from capslib.plots.pictures import class_capsules, gallery, perturbation_grid
from capslib.plots.similarity import similarity_histogram
from capslib.training.curves import training_curves

__all__ = [
    "class_capsules",
    "gallery",
    "orthogonality_curves",
    "perturbation_grid",
    "similarity_histogram",
    "training_curves",
]
