"""Controls wired to the analyses and the plots."""

from capslib.widgets.explorer import Explorer
from capslib.widgets.headline import orthogonality, perturbation, similarity

__all__ = ["Explorer", "orthogonality", "perturbation", "similarity"]
