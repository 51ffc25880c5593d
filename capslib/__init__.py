"""capslib: the models, training and measurements under a course on capsule networks."""

from capslib import functional
from capslib.analysis import trace
from capslib.datasets import Data, Split, list_datasets, load_dataset
from capslib.layers import Capsules
from capslib.models import (
    CapsuleNetwork,
    Classifier,
    create_model,
    list_models,
    list_pretrained,
    load_model,
    save_model,
)
from capslib.training import History, Recipe, evaluate, get_recipe, train

__version__ = "0.1.0"

__all__ = [
    "CapsuleNetwork",
    "Capsules",
    "Classifier",
    "Data",
    "History",
    "Recipe",
    "Split",
    "create_model",
    "evaluate",
    "functional",
    "get_recipe",
    "list_datasets",
    "list_models",
    "list_pretrained",
    "load_dataset",
    "load_model",
    "save_model",
    "trace",
    "train",
]
