"""Lets the models learn from nothing that would otherwise stay at chance.

RVC pre-trains its backbone, and without that a short run stays at chance. An untrained backbone
gives all images much the same features, and AdamW's steps along that shared direction saturate
squash before any class is told from another. Efficient-CapsNet and the EM capsules stay at chance
when they have many classes.
"""

import torch
from torch import Tensor, nn

from capslib.layers import ResidualVectorRouting
from capslib.models.base import is_frozen
from capslib.models.efficient import SelfAttentionRouting
from capslib.models.em_capsnet import ClassEM
from capslib.models.rvc import RoutedResNet
from capslib.training.recipe import Recipe

HEAD_RATE = 0.1  # as a share of the backbone's
PAPER_CLASSES = 10  # the number that the class layers' usual starts are made for


def needing_help(model: nn.Module, recipe: Recipe) -> list[nn.Module]:
    """List the parts that need help. The papers' optimizers get none."""
    if recipe.optimizer != "muon" or recipe.pretraining:
        return []
    return [*routed_networks(model), *crowded_layers(model)]


def give_start(parts: list[nn.Module]) -> set[Tensor]:
    """Change the untrained parts in place, and return the parameters that get `HEAD_RATE`."""
    slow: set[Tensor] = set()
    for part in parts:
        if isinstance(part, RoutedResNet):
            sharpen(part)
            slow.update(head_parameters(part))
        elif isinstance(part, SelfAttentionRouting):
            soften(part)
        elif isinstance(part, ClassEM):
            level(part)
    return slow


def routed_networks(model: nn.Module) -> list[RoutedResNet]:
    """Every routing is treated alike, a user's too, or no comparison would be fair."""
    networks = [m for m in model.modules() if isinstance(m, RoutedResNet) and not is_frozen(m)]
    return [m for m in networks if not m.options.get("standardise")]


def head_parameters(network: RoutedResNet) -> list[Tensor]:
    layers = network.primary, network.hidden, network.output
    return [parameter for layer in layers for parameter in layer.parameters()]


@torch.no_grad()
def sharpen(network: RoutedResNet) -> None:
    """Give RVC's routing a start from which the classes can come apart."""
    hidden = network.hidden
    output = network.output
    if isinstance(hidden, ResidualVectorRouting) and isinstance(output, ResidualVectorRouting):
        # Attention that is nearly uniform gives every class the same length.
        hidden.radius.diagonal().add_(7)
        output.radius.diagonal().add_(7)
        # Under W^φ = I no length passes 0.5, and the margin loss drives squash into saturation.
        output.length_weight.diagonal().add_(2)
        output.prevote.linear.weight.mul_(0.4)
        if network.num_classes < PAPER_CLASSES:
            centre(network.primary.get_parameter("linear.weight"), output)


def centre(primary_weight: Tensor, output: ResidualVectorRouting) -> None:
    """Take away what all the features share, and what all the votes share.

    The votes for a few classes soon point the same way. The attention is then uniform again, and
    every class has the same length, whatever the image.
    """
    primary_weight.sub_(primary_weight.mean(dim=1, keepdim=True))
    for key in (output.key1, output.key2):
        key.sub_(key.mean(dim=1, keepdim=True))


def crowded_layers(model: nn.Module) -> list[nn.Module]:
    layers = [m for m in model.modules() if isinstance(m, (SelfAttentionRouting, ClassEM))]
    return [layer for layer in layers if layer.votes.matrices.weight.shape[1] > PAPER_CLASSES]


def soften(layer: SelfAttentionRouting) -> None:
    """Give Efficient-CapsNet's votes the length that they have with ten classes.

    They grow with the number of classes, and their agreements with its square. With a hundred, each
    child sends all to one class, whose length saturates at 1, and the rest get no gradient.
    """
    children = len(layer.prior)
    layer.votes.gain.fill_(PAPER_CLASSES / children**0.5)


@torch.no_grad()
def level(layer: ClassEM) -> None:
    """Start EM's classes alike and inactive, so that each wakes as children are routed to it.

    Among many random classes, those that fit a few votes by chance are the most active. The spread
    loss then spends the run on evening them out.
    """
    weight = layer.votes.matrices.weight  # [types, classes, 4, 4]
    weight[:, 1:] = weight[:, :1]
    layer.beta_a.fill_(-3)
    layer.beta_u.fill_(-1.5)
