"""The networks, one to a file, and the table of their names."""

from capslib.models.base import CapsuleNetwork, Classifier
from capslib.models.factory import create_model, list_models
from capslib.models.weights import list_pretrained, load_model, save_model

__all__ = [
    "CapsuleNetwork",
    "Classifier",
    "create_model",
    "list_models",
    "list_pretrained",
    "load_model",
    "save_model",
]
