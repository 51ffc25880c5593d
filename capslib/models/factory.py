"""Builds a model from its name."""

import inspect
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import torch
from torch import nn

from capslib.models.base import Classifier
from capslib.models.orthcaps import OrthCapsD, OrthCapsS
from capslib.models.resnet import ResNet20
from capslib.models.rvc import rvc
from capslib.names import check_name

MODELS: dict[str, Callable[..., Classifier]] = {
    "orthcaps-s": OrthCapsS,
    "orthcaps-d": OrthCapsD,
    "rvc": rvc,
    "resnet20": ResNet20,
}


def list_models() -> list[str]:
    """Return the names that `create_model` takes."""
    return list(MODELS)


def create_model(
    name: str,
    input_shape: Sequence[int] = (1, 28, 28),
    num_classes: int = 10,
    seed: int | None = None,
    **options: Any,
) -> Classifier:
    """Build an untrained model on the CPU. With no options it has its paper's size.

    The same `seed` gives the same weights, and leaves PyTorch's own random stream untouched.
    """
    check_name(name, MODELS, "model")
    if not (isinstance(input_shape, Sequence) and len(input_shape) == 3) or not all(
        isinstance(n, Integral) and n > 0 for n in input_shape
    ):
        raise ValueError(f"input_shape must be (channels, height, width), but is {input_shape}.")
    if input_shape[2] <= 4 < min(input_shape[:2]):
        raise ValueError(f"input_shape has the channels first, but {input_shape} has them last.")
    if not isinstance(num_classes, Integral) or num_classes < 2:
        raise ValueError(f"num_classes must be a whole number from 2 up, but is {num_classes!r}.")
    options = with_defaults(name, options)
    with torch.random.fork_rng(devices=[], enabled=seed is not None):
        if seed is not None:
            torch.default_generator.manual_seed(seed)
        model = MODELS[name](tuple(map(int, input_shape)), int(num_classes), **options)
    model.name, model.options = name, options
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    return model


def with_defaults(name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Fill in all of a model's options, so that a saved model does not depend on the defaults."""
    parameters = list(inspect.signature(MODELS[name]).parameters.values())[2:]
    defaults = {parameter.name: parameter.default for parameter in parameters}
    for option, value in options.items():
        check_name(option, defaults, f"{name} option")
        if isinstance(defaults[option], bool):
            if value not in (True, False):
                raise ValueError(f"{option} must be True or False, but is {value!r}.")
        elif isinstance(defaults[option], int) and not (isinstance(value, Integral) and value > 0):
            raise ValueError(f"{option} must be a whole number from 1 up, but is {value!r}.")
    return defaults | options
