"""RVC's experiments, each as a list of studies."""

from dataclasses import replace
from typing import Any

from capslib.datasets import Data
from capslib.experiments import measures
from capslib.experiments import viewpoints as views
from capslib.experiments.search import Search
from capslib.experiments.study import Arm, Scale, Study
from capslib.experiments.trial import Carry, Watch
from capslib.models import Classifier
from capslib.training import Recipe

HEADS = {  # the model, and the option that switches its routing off
    "dynamic": ("resnet20-dynamic", {"uniform": True}),
    "EM": ("resnet20-em", {"uniform": True}),
    "self-routing": ("resnet20-self", {"uniform": True}),
    "inverted": ("resnet20-idpa", {"uniform": True}),
    "RVC": ("rvc", {"attention": False}),
}
# As RVC's section IV-A asks. Dynamic routing's own is the margin loss, like RVC's.
OWN_LOSSES: dict[str, dict[str, Any]] = {
    "resnet20-em": {"class_loss": "spread"},
    "resnet20-self": {"class_loss": "cross-entropy"},
    "resnet20-idpa": {"class_loss": "cross-entropy", "exclusive": True},
}


def on_backbone(fresh: Classifier, trained: Classifier, data: Data, seed: int) -> Classifier:
    fresh.backbone.load_state_dict(trained.backbone.state_dict())
    return fresh


def on_frozen_backbone(fresh: Classifier, trained: Classifier, data: Data, seed: int) -> Classifier:
    fresh.backbone.requires_grad_(False)
    return on_backbone(fresh, trained, data, seed)


BACKBONE = Carry("on_backbone", on_backbone)
FROZEN_BACKBONE = Carry("on_frozen_backbone", on_frozen_backbone, frozen=True)


def head_arms(width: int, controls: bool = False) -> list[Arm]:
    """List the linear head and the five routings, from nothing, with or without their controls."""
    arms = [Arm("linear", "resnet20", {"width": width})]
    for label, (model, off) in HEADS.items():
        arms.append(Arm(label, model, {"width": width}))
        if controls:
            arms.append(Arm(f"{label}, off", model, {"width": width, **off}))
    return arms


def standardised(arms: list[Arm]) -> list[Arm]:
    """Standardise each arm's features, without which a capsule head wastes a short run."""
    return [replace(arm, options={**arm.options, "standardise": True}) for arm in arms]


def own_losses(arms: list[Arm]) -> list[Arm]:
    """Give each baseline routing, and its ablation, the loss of its own paper."""
    return [replace(arm, options={**arm.options, **OWN_LOSSES.get(arm.model, {})}) for arm in arms]


def pretrained(arms: list[Arm], carry: Carry = BACKBONE, **changes: int) -> list[Arm]:
    """Put all `arms` on one backbone a seed, which is trained first, under a linear head."""
    backbone = Arm("backbone", "resnet20", {"width": arms[0].options["width"]})
    return [backbone, *(replace(a, after=backbone, carry=carry, changes=changes) for a in arms)]


def heads(scale: Scale) -> list[Study]:
    """Table 1: the accuracy and size of each head on one backbone."""
    arms = scale.small(
        pretrained(standardised(head_arms(16, controls=True)), FROZEN_BACKBONE, shift=0),
        pretrained(own_losses(head_arms(32, controls=True))),
    )
    sets = ["fashion-mnist", "cifar10", "cifar100", *scale.small([], ["mnist", "svhn"])]
    return [Study(name, arms, scale.recipe("rvc"), measures.head) for name in sets]


def end_to_end(scale: Scale) -> list[Study]:
    """The attention against its ablation, at the paper's width and with no weight frozen."""
    options = {"width": 32, "standardise": True}
    arms = [Arm("RVC", "rvc", options), Arm("RVC, off", "rvc", options | {"attention": False})]
    short = Recipe(epochs=1, batch_size=64, learning_rate=3e-3)
    recipe = scale.small(short, scale.recipe("rvc"))
    return [Study("cifar10", pretrained(arms), recipe, measures.head, search=Search(), whole=True)]


def poses(scale: Scale) -> list[Study]:
    """Tables 3 and 4: what each dimension of a pose draws, and whether the class stays."""
    options = {"width": scale.small(8, 32), "reconstruction_weight": 0.01}
    arms = [
        Arm("RVC", "rvc", options | {"decoder": True}),
        Arm("CNN", "drawing-resnet20", options | {"masked": False}),
        Arm("CNN, told the class", "drawing-resnet20", options),
    ]
    arms = scale.small(standardised(arms), pretrained(arms)[1:])
    recipe = replace(scale.recipe("rvc"), shift=0, flip=False)  # still images draw sharper
    sets = ["fashion-mnist", *scale.small([], ["mnist"])]
    return [Study(name, arms, recipe, measures.drawing, 10 * scale.attacked) for name in sets]


def viewpoints(scale: Scale) -> list[Study]:
    """Table 2: accuracy on views that training never showed."""
    arms = [arm for arm in head_arms(scale.small(8, 32)) if arm.label != "inverted"]
    arms = scale.small(standardised(arms), pretrained(own_losses(arms))[1:])
    arms += [Arm("OrthCaps-S", "orthcaps-s")]
    recipe = replace(scale.recipe("rvc"), shift=scale.small(1, 4))
    watch = Watch("novel_accuracy", measures.novel_accuracy)
    return [
        Study(name, arms, recipe, measures.views, watch=watch, view=view)
        for name, view in views.VIEWS.items()
    ]


def attacks(scale: Scale) -> list[Study]:
    """Fig. 4: the success of FGSM and BIM against each head, and of three stronger attacks."""
    arms = scale.small(
        pretrained(standardised(head_arms(16)), epochs=min(scale.epochs or 2, 2)),
        pretrained(own_losses(head_arms(32))),
    )
    passes = 80 * scale.attacked + 200 * scale.queried
    sets = ["cifar10", *scale.small([], ["svhn"])]
    return [Study(name, arms[1:], scale.recipe("rvc"), measures.curves, passes) for name in sets]
