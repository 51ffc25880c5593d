"""One training loop for every model."""

import copy
import math
import os
import random
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from capslib.datasets import Data, augment
from capslib.devices import Device, borrowed, choose_device
from capslib.memory import check_batch, keep_freed_memory
from capslib.models import Classifier, create_model
from capslib.models.base import as_input
from capslib.models.inputs import check_labels, check_shape
from capslib.training.checkpoint import Checkpoint, describe_run
from capslib.training.evaluation import evaluate
from capslib.training.history import History
from capslib.training.optimizers import make_optimizers
from capslib.training.progress import Progress
from capslib.training.recipe import Recipe, get_recipe

Callback = Callable[[nn.Module, History], None]

STEPS_PER_REPORT = 10  # reading a loss makes a GPU wait, so the losses are read in bunches
SECONDS_PER_CHECKPOINT = 60


def train(
    model: nn.Module,
    data: Data,
    epochs: int | None = None,
    *,
    recipe: str | Recipe = "default",
    seed: int = 0,
    run_dir: str | os.PathLike[str] | None = None,
    device: Device = None,
    progress: bool = True,
    callback: Callback | None = None,
    **changes: Any,
) -> History:
    """Train `model` in place, and leave it in eval mode on the device that it came from.

    `epochs` and `changes`, such as `learning_rate=1e-3`, override the recipe. With `run_dir` the
    same call resumes; without it nothing is written. `callback(model, history)` is called at the
    start and after every few steps. A module with no `loss` method trains on cross-entropy.
    """
    recipe = get_recipe(recipe, **changes, **({} if epochs is None else {"epochs": epochs}))
    device, folder = choose_device(device), None if run_dir is None else Path(run_dir).expanduser()
    check_fit(model, data)
    keep_freed_memory()
    if recipe.pretraining:
        twin, inner = plain_twin(model, seed), folder / "pretraining" if folder else None
        train(
            twin, data, recipe=recipe.pretraining, seed=seed, run_dir=inner, device=device,
            progress=progress,
        )  # fmt: skip
    gpus = [device] if device.type == "cuda" else []
    with borrowed(model.eval(), device), torch.random.fork_rng(gpus), torch.enable_grad():
        check_batch(
            model,
            as_input(model, data.train.images[:1], device),
            min(recipe.batch_size, len(data.train)),
        )
        run = Run(model, data, recipe, seed, device, folder)
        with Progress(run.history, progress) as display:
            run.finish([display.update, *([callback] if callback else [])])
    if isinstance(model, Classifier):
        model.classes = list(data.classes)
        model.info = {"data": data.name, "recipe": asdict(recipe), "seed": seed}
        if run.history.val_accuracy:
            model.info |= {"accuracy": run.history.val_accuracy[-1], "accuracy_split": "val"}
    return run.history


def check_fit(model: nn.Module, data: Data) -> None:
    """Refuse a model and data that do not belong together, before any work is done."""
    if not isinstance(data, Data):
        raise TypeError(f"train takes what load_dataset returns, not a {type(data).__name__}.")
    if not len(data.train):
        raise ValueError(f"{data.name} has no training pictures.")
    check_labels(data.train.labels, len(data.train), len(data.classes))
    if isinstance(model, Classifier):
        check_shape(data.train.images, model.input_shape)
        if model.num_classes != len(data.classes):
            raise ValueError(
                f"The model has {model.num_classes} classes, but {data.name} has "
                f"{len(data.classes)}. Create it with num_classes={len(data.classes)}."
            )


def plain_twin(model: nn.Module, seed: int) -> Classifier:
    """Make a resnet20 that shares the backbone of `model`, so training it pre-trains `model`."""
    if not isinstance(model, Classifier) or not {"width", "size"} <= model.options.keys():
        raise ValueError(
            "This recipe pre-trains a ResNet-20 backbone, and the model has none. "
            "Pass pretraining=None, or choose another recipe."
        )
    options = {key: model.options[key] for key in ("width", "size")}
    twin = create_model("resnet20", model.input_shape, model.num_classes, seed, **options)
    twin.head.to(next(model.parameters()))
    twin.backbone = model.backbone
    return twin


class Run:
    """A run in progress. All its randomness follows from the seed and the step's number."""

    def __init__(
        self,
        model: nn.Module,
        data: Data,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        folder: Path | None,
    ) -> None:
        self.model, self.data, self.recipe, self.seed = model, data, recipe, seed
        self.images, self.labels = data.train.images.to(device), data.train.labels.to(device)
        self.optimizers = make_optimizers(model, recipe)
        self.history = History(recipe.epochs, math.ceil(len(data.train) / recipe.batch_size))
        self.checkpoint = None
        if folder is not None:
            description = describe_run(model, data, recipe, seed)
            self.checkpoint = Checkpoint(folder, description, model, self.optimizers)
            self.history = self.checkpoint.resume(self.history)
        self.good_weights, self.saved_at = copy.deepcopy(model.state_dict()), -math.inf

    def finish(self, callbacks: list[Callback]) -> None:
        """Take all the steps that are left."""
        history = self.history
        for callback in callbacks:
            callback(self.model, history)
        while history.step < history.steps:
            epoch, done = divmod(history.step, history.steps_per_epoch)
            batches = self.shuffle(epoch)[done:]
            for first in range(0, len(batches), STEPS_PER_REPORT):
                self.advance(batches[first : first + STEPS_PER_REPORT])
                for callback in callbacks:
                    callback(self.model, history)

    def shuffle(self, epoch: int) -> tuple[Tensor, ...]:
        """Deal the training pictures' row numbers into batches."""
        generator = torch.Generator().manual_seed(mix(self.seed, "epoch", epoch))
        order = torch.randperm(len(self.labels), generator=generator)
        return order.to(self.labels.device).split(self.recipe.batch_size)

    def advance(self, batches: tuple[Tensor, ...]) -> None:
        """Take a few steps, then validate and save if either is due."""
        history, started = self.history, time.perf_counter()
        self.model.train()
        losses = torch.stack([self.step(rows, history.step + i) for i, rows in enumerate(batches)])
        self.check_finite([losses])
        history.step_loss += losses.tolist()
        history.seconds += time.perf_counter() - started
        epoch_over = history.step % history.steps_per_epoch == 0
        if epoch_over or time.monotonic() - self.saved_at > SECONDS_PER_CHECKPOINT:
            self.check_finite(list(self.model.state_dict().values()))
            if epoch_over and len(self.data.val):
                result = evaluate(self.model, self.data.val, device=self.labels.device)
                history.val_accuracy.append(result.accuracy)
            self.good_weights = copy.deepcopy(self.model.state_dict())
            self.saved_at = time.monotonic()
            if self.checkpoint:
                self.checkpoint.save(history)

    def step(self, rows: Tensor, number: int) -> Tensor:
        """Learn from one batch, and return its loss."""
        torch.manual_seed(mix(self.seed, "step", number))
        model, recipe, labels = self.model, self.recipe, self.labels[rows]
        images = augment(self.images[rows], recipe.shift, recipe.flip and self.data.mirrorable)
        images = as_input(model, images, labels.device)
        own_loss = getattr(model, "loss", None)
        with torch.autocast(labels.device.type, torch.bfloat16, recipe.precision == "bfloat16"):
            loss = own_loss(images, labels) if own_loss else cross_entropy(model(images), labels)
        model.zero_grad()
        loss.backward()
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = recipe.rate(number, self.history.steps)
            optimizer.step()
        return loss.detach()

    def check_finite(self, tensors: list[Tensor]) -> None:
        """Stop a diverged run, and put its last good weights back."""
        if not all(tensor.isfinite().all() for tensor in tensors):
            self.model.load_state_dict(self.good_weights)
            raise FloatingPointError(
                f"The loss diverged after step {self.history.step}: it is no longer a finite "
                "number. The model has its last good weights back, and no checkpoint was harmed. "
                f"Train a new model with a learning_rate below {self.recipe.learning_rate:g}"
                f"{', in a new run_dir' if self.checkpoint else ''}."
            )


def mix(*parts: object) -> int:
    """Make one seed out of several parts."""
    return random.Random("/".join(map(str, parts))).getrandbits(32)
