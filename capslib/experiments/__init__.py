"""Experiments that train several models and set them side by side."""

from capslib.experiments.comparison import compare, run_variants
from capslib.experiments.orthogonality import load_tracks, record_tracks, save_tracks
from capslib.experiments.summary import summarise

__all__ = ["compare", "load_tracks", "record_tracks", "run_variants", "save_tracks", "summarise"]
