"""Data sets in memory, and their augmentation."""

from capslib.datasets.augment import augment
from capslib.datasets.data import Data, Split, hold_out
from capslib.datasets.load import list_datasets, load_dataset

__all__ = ["Data", "Split", "augment", "hold_out", "list_datasets", "load_dataset"]
