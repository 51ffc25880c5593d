"""Experiments that train several models and set them side by side."""

from capslib.experiments.orthogonality import load_tracks, record_tracks, save_tracks

__all__ = ["load_tracks", "record_tracks", "save_tracks"]
