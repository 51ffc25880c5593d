"""How an experiment is written down: arms, the data that they share, and the three scales."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from capslib.datasets import Data, Split, hold_out, load_dataset
from capslib.experiments.search import Search
from capslib.experiments.trial import Carry, Remembered, Watch
from capslib.models import Classifier
from capslib.models.factory import all_models
from capslib.models.options import defaults_of
from capslib.models.presets import PAPER
from capslib.training import Recipe, get_recipe

TINY = {  # whichever of these options a model has, at the quick scale
    "width": 2, "size": 16, "types": 4, "blocks": 1, "dim": 4, "primary_types": 2,
    "hidden_types": 2, "members": 2,
}  # fmt: skip


@dataclass(frozen=True)
class Arm:
    """One model of a study. It may start from what `carry` takes over from another, trained."""

    label: str
    model: str
    options: Mapping[str, Any] = field(default_factory=dict)
    changes: Mapping[str, Any] = field(default_factory=dict)  # of the study's recipe
    after: "Arm | None" = None
    carry: Carry | None = None
    large: bool = False  # above 4M parameters, so that a laptop runs one seed
    rate_of: "Arm | None" = None  # takes that arm's learning rate, with no search of its own
    searched: bool = True  # False keeps the recipe's rate, where accuracy is not the arm's aim


@dataclass(frozen=True)
class Scale:
    """An experiment's images, epochs and seeds. None stands for all, or the paper's."""

    name: str
    pictures: tuple[int | None, int | None, int | None]  # train, validation, test
    epochs: int | None
    seeds: int
    rates: tuple[float, ...]  # the ladder of the learning-rate search
    attacked: int  # images for the gradient attacks, and for every other close look
    queried: int  # images for SimBA
    steps: int | None = None  # a cap on any attack's steps
    preset: str | None = None  # of the models that have one

    def small(self, laptop: Any, paper: Any) -> Any:
        """Choose by scale. The quick scale follows the laptop's."""
        return paper if self.name == "paper" else laptop

    def recipe(self, paper: str) -> Recipe:
        """Return the named paper's recipe, or at a smaller scale the one made for short runs."""
        return self.small(Recipe(epochs=self.epochs or 1), get_recipe(paper, pretraining=None))

    def options(self, model: str, options: Mapping[str, Any]) -> dict[str, Any]:
        if self.preset and model in PAPER:
            return {"preset": self.preset, **options}
        if self.name != "quick":
            return dict(options)
        known = defaults_of(all_models()[model], skip=2)
        return dict(options) | {key: value for key, value in TINY.items() if key in known}

    def cut(self, data: Data, whole: bool = False) -> Data:
        """Draw this scale's share of each split, evenly from the classes and always the same.

        A study that asks for the `whole` set gets it at every scale but the quick one.
        """
        if whole and self.name != "quick":
            return data
        train, val, test = map(sample, (data.train, data.val, data.test), self.pictures)
        return replace(data, train=train, val=val, test=test)


def sample(split: Split, count: int | None) -> Split:
    if count is None or count >= len(split):
        return split
    return hold_out(split, count / len(split))[1] or split  # with one a class, none can be drawn


LADDER = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
SCALES = {
    "quick": Scale("quick", (20, 10, 20), 1, 1, (), attacked=4, queried=2, steps=2),
    "laptop": Scale("laptop", (10_000, 2_000, None), 5, 3, LADDER, attacked=500, queried=100),
    "paper": Scale(
        "paper", (None, None, None), None, 3, (), attacked=10_000, queried=1_000, preset="paper"
    ),
}

Measures = Callable[[Classifier, Data, Scale], dict[str, Any]]


@dataclass(frozen=True)
class Study:
    """Arms on one data set, under one recipe, all measured in the same way."""

    data: str  # its name in the results
    arms: list[Arm]
    recipe: Recipe
    measure: Measures | None = None  # gets the model on the device, and returns the row's columns
    passes: float = 0  # about how many training images' worth of time the measuring takes
    watch: Watch | None = None
    view: Callable[[Data], Data] | None = None  # changes the set that `data` starts with
    make_data: Callable[[int], Data] | None = None  # from the seed, in place of a named set
    remembered: Mapping[str, Remembered] = field(default_factory=dict)  # kept in the run's folder
    seeds: int | None = None  # in place of the scale's
    search: Search | None = None  # in place of the scale's
    whole: bool = False  # takes every image at the laptop scale too

    def recipe_of(self, arm: Arm) -> Recipe:
        return replace(self.recipe, **arm.changes)

    def load(self, scale: Scale) -> Data:
        data = load_dataset(re.split("[ ,]", self.data)[0])
        if self.view:
            data = self.view(data)
        return replace(scale.cut(data, self.whole), name=self.data)
