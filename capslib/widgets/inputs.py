"""Turns what a reader hands a widget into a model and pictures."""

import os

from torch import Tensor, nn

from capslib.datasets import Split, load_dataset
from capslib.models import load_model

Model = nn.Module | str | os.PathLike[str]
Pictures = Split | Tensor | None


def as_model(model: Model) -> nn.Module:
    """Take a model as it is, or load it by its shipped name or its path."""
    return model if isinstance(model, nn.Module) else load_model(model)


def as_images(pictures: Pictures, model: nn.Module) -> Tensor:
    """Take a split or a tensor. With neither, use the bundled sample of the model's data."""
    if pictures is None:
        trained_on = getattr(model, "info", {}).get("data") or "fashion-mnist"
        sample = trained_on.removesuffix("-sample")
        if sample not in ("fashion-mnist", "mnist"):
            raise ValueError(f"This model was trained on {trained_on}: pass its pictures too.")
        pictures = load_dataset(f"{sample}-sample").val
    images = pictures.images if isinstance(pictures, Split) else pictures
    if not isinstance(images, Tensor) or images.ndim != 4 or not len(images):
        raise ValueError(
            "Pass the pictures as a split, such as data.val, or a tensor [N, C, H, W]."
        )
    return images
