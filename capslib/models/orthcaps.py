"""OrthCaps-S and OrthCaps-D (Fig. 2): pruning, orthogonal sparse attention and Capsule ReLU."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from torch import Tensor, nn

from capslib.layers import (
    CapsuleBlock,
    Capsules,
    ConvCapsules,
    Decoder,
    FlatCapsules,
    LinearCapsules,
    OrthogonalAttention,
    PrimaryCapsules,
    Pruning,
)
from capslib.layers.conv_routing import RoutedTypes
from capslib.layers.convolutional import TypeRouting
from capslib.layers.dynamic import DynamicTypes
from capslib.models.base import CapsuleNetwork, Shape, at_least
from capslib.models.options import check_placed
from capslib.models.routings import create_routing
from capslib.models.stems import DEEP, SHALLOW, Conv, make_stem, side_after

DIM = 16  # of the primary, convolutional and class capsules
FLAT_DIM = 8
ATTENTION = ("normaliser", "orthogonality", "attention", "printed_scale")  # its options
FORMS = {"simplified": ATTENTION, "complete": ATTENTION}


def type_routing(
    types: int,
    activation: str,
    routing: str,
    routing_options: dict[str, Any] | None,
    **attention: Any,
) -> TypeRouting:
    """Build one routing among the types: a form of attention, or any other by its name."""
    if routing in FORMS:
        return OrthogonalAttention(types, DIM, routing, activation=activation, **attention)
    build = partial(create_routing, routing, **routing_options or {})
    return RoutedTypes(build, types, DIM, activation)


class OrthCapsS(CapsuleNetwork):
    """The shallow network: stem → primary → pruning → `layers` → one routing → flat → classes.

    Its unpadded convolutions need 27 pixels a side, so smaller images are enlarged. Lesson 10.

    Args:
        input_shape: The (channels, height, width) of one image.
        num_classes: The number of classes.
        layers: The number of convolutional capsule layers: by default 0 for grey images, and 2 for
            colour.
        types: The number of capsule types.
        primary_relu: Put a ReLU before the primary capsules' squash, which makes them more alike.
        prune: Zero each primary capsule type that is redundant with a longer one.
        threshold: The cosine θ above which the shorter of two capsules is pruned.
        attention: If False, the couplings are the identity, or under dynamic routing all equal.
        normaliser: What turns logits into couplings: "softmax", "entmax" (α = 1.5), "sparsemax", or
            entmax's α as a number from 1 up.
        orthogonality: How the matrices are kept orthogonal: "householder" (exactly), "soft" (by a
            penalty) or "none".
        penalty_weight: The weight in the loss of any soft orthogonality penalty.
        activation: The capsule activation: "capsule-relu", "capsule-relu-squared", "squash",
            "batchnorm-squash" or "none".
        dropout: The dropout rate on the flat capsules.
        decoder: Add a decoder, whose reconstruction error joins the loss.
        routing: "simplified" or "complete" attention, "dynamic" routing (the baseline in Fig. 5b),
            or the name of any other routing, which then runs among the types at each position.
        iterations: The number of iterations of dynamic routing.
        printed_scale: Divide the attention scores by √d, as the paper prints it, and not by the
            root of a map's size.
        routing_options: Another routing's own options. `create_model` adds to them any option of
            the attention that it is given.
        stem: "strided", which is fast, or "dense", which keeps the image's resolution.
        primary_mean: Hold the mean of the primary capsules' channels at this, where by default it
            is learned. The higher it is, the more alike the capsules are.
    """

    WIRED: ClassVar = FORMS | {
        "dynamic": ("iterations", "normaliser", "orthogonality", "attention")
    }

    def __init__(
        self,
        input_shape: Shape,
        num_classes: int,
        layers: int | None = None,
        types: int = 16,
        primary_relu: bool = False,
        prune: bool = True,
        threshold: float = 0.7,
        attention: bool = True,
        normaliser: str | float = "entmax",
        orthogonality: str = "householder",
        penalty_weight: float = 0.01,
        activation: str = "capsule-relu",
        dropout: float = 0.25,
        decoder: bool = False,
        routing: str = "simplified",
        iterations: int = 3,
        printed_scale: bool = False,
        routing_options: dict[str, Any] | None = None,
        stem: str = "strided",
        primary_mean: float | None = None,
    ) -> None:
        settings = {
            "normaliser": normaliser,
            "orthogonality": orthogonality,
            "attention": attention,
            "printed_scale": printed_scale,
        }
        check_placed(OrthCapsS, routing, routing_options, iterations=iterations, **settings)
        channels = input_shape[0]
        super().__init__(input_shape, num_classes, at_least(28, input_shape))
        route: Callable[[], TypeRouting]
        route = partial(type_routing, types, activation, routing, routing_options, **settings)
        if routing == "dynamic":
            rounds = iterations if attention else 1
            route = partial(DynamicTypes, types, DIM, rounds, normaliser, orthogonality, activation)
        layers = (0 if channels == 1 else 2) if layers is None else layers
        self.stem = make_stem(SHALLOW, stem, channels, types * DIM)  # 28 → 9, or 28 if dense
        # → 1, or 20 if dense
        self.primary = PrimaryCapsules(types, DIM, 9, 1, 0, primary_relu, primary_mean)
        self.pruned = Pruning(threshold, prune)
        self.layers = nn.Sequential(*(ConvCapsules(types, DIM, route()) for _ in range(layers)))
        self.routing = route()
        side = side_after(max(self.size), [*SHALLOW[stem], Conv(types, 9, padding=0)])
        self.flat = FlatCapsules(types, self.routing.dim_out, FLAT_DIM, side)
        self.dropout = nn.Dropout(dropout)
        self.output = LinearCapsules(types, FLAT_DIM, num_classes, DIM, gain=0.25)
        self.decoder = Decoder(num_classes, DIM, input_shape) if decoder else None
        self.penalty_weight = penalty_weight

    def encode(self, x: Tensor) -> Capsules:
        u = self.pruned(self.primary(self.stem(x)).poses).poses  # [B, types, H, W, 16]
        v = self.routing(self.layers(u)).poses  # [B, types, H, W, 32]
        return self.output(self.dropout(self.flat(v).poses))


class OrthCapsD(CapsuleNetwork):
    """The deep network: stem → primary → pruning → `blocks` of three layers → flat → classes.

    Lessons 09 and 10.

    Args:
        input_shape: The (channels, height, width) of one image.
        num_classes: The number of classes.
        routing: "complete" or "simplified" attention, or the name of any other routing, which then
            runs among the types at each position.
        blocks: The number of residual blocks.
        shortcuts: Add each block's input to its output.
        types: The number of capsule types.
        primary_relu: Put a ReLU before the primary capsules' squash, which makes them more alike.
        prune: Zero each primary capsule type that is redundant with a longer one.
        threshold: The cosine θ above which the shorter of two capsules is pruned.
        attention: If False, the couplings are the identity.
        normaliser: What turns logits into couplings: "softmax", "entmax" (α = 1.5), "sparsemax", or
            entmax's α as a number from 1 up.
        orthogonality: How the matrices are kept orthogonal: "householder" (exactly), "soft" (by a
            penalty) or "none".
        penalty_weight: The weight in the loss of any soft orthogonality penalty.
        activation: The capsule activation: "capsule-relu", "capsule-relu-squared", "squash",
            "batchnorm-squash" or "none".
        dropout: The dropout rate on the flat capsules.
        decoder: Add a decoder, whose reconstruction error joins the loss.
        printed_scale: Divide the attention scores by √d, as the paper prints it, and not by the
            root of a map's size.
        routing_options: Another routing's own options. `create_model` adds to them any option of
            the attention that it is given.
        stem: "strided", which is fast; "wide", which has the same stride and more channels; or
            "dense", which keeps the image's resolution.
        primary_mean: Hold the mean of the primary capsules' channels at this, where by default it
            is learned. The higher it is, the more alike the capsules are.
        halve: Halve the capsules' map at the end of the first block.
        type_filters: Give each type one depthwise filter, and not each dimension of its pose.
        split_heads: In complete attention, give each type its own matrices, and each head one
            dimension of the poses.
        zero_init_residual: Start each block's last filters at zero, so that the block starts as
            its shortcut alone. It needs `shortcuts`.
    """

    WIRED: ClassVar = FORMS | {"complete": (*ATTENTION, "split_heads")}

    def __init__(
        self,
        input_shape: Shape,
        num_classes: int,
        routing: str = "complete",
        blocks: int = 7,
        shortcuts: bool = True,
        types: int = 16,
        primary_relu: bool = False,
        prune: bool = True,
        threshold: float = 0.7,
        attention: bool = True,
        normaliser: str | float = "entmax",
        orthogonality: str = "householder",
        penalty_weight: float = 0.01,
        activation: str = "capsule-relu",
        dropout: float = 0.25,
        decoder: bool = False,
        printed_scale: bool = False,
        routing_options: dict[str, Any] | None = None,
        stem: str = "strided",
        primary_mean: float | None = None,
        halve: bool = True,
        type_filters: bool = False,
        split_heads: bool = False,
        zero_init_residual: bool = False,
    ) -> None:
        if zero_init_residual and not shortcuts:
            raise ValueError("With no shortcuts, nothing would pass: set zero_init_residual=False.")
        settings = {
            "normaliser": normaliser,
            "orthogonality": orthogonality,
            "attention": attention,
            "printed_scale": printed_scale,
            "split_heads": split_heads,
        }
        check_placed(OrthCapsD, routing, routing_options, **settings)
        super().__init__(input_shape, num_classes)
        route = partial(type_routing, types, activation, routing, routing_options, **settings)
        self.stem = make_stem(DEEP, stem, input_shape[0], types * DIM)  # 28 → 14, or 28 if dense
        # → 7, or 14 if dense
        self.primary = PrimaryCapsules(types, DIM, 3, 2, 1, primary_relu, primary_mean)
        self.pruned = Pruning(threshold, prune)
        self.blocks = nn.Sequential()
        reduction = 2 if halve else 1  # → 4
        for block in range(blocks):
            strides = (1, 1, reduction if block == 0 else 1)
            layers = [ConvCapsules(types, DIM, route(), stride, type_filters) for stride in strides]
            if zero_init_residual:
                nn.init.zeros_(layers[-1].conv.weight)
            self.blocks.append(CapsuleBlock(layers, shortcuts))
        side = side_after(max(self.size), [*DEEP[stem], Conv(types, stride=2 * reduction)])
        self.flat = FlatCapsules(types, DIM, FLAT_DIM, side)
        self.dropout = nn.Dropout(dropout)
        self.output = LinearCapsules(types, FLAT_DIM, num_classes, DIM, gain=0.25)
        self.decoder = Decoder(num_classes, DIM, input_shape) if decoder else None
        self.penalty_weight = penalty_weight

    def encode(self, x: Tensor) -> Capsules:
        u = self.pruned(self.primary(self.stem(x)).poses).poses  # [B, types, H, W, 16]
        return self.output(self.dropout(self.flat(self.blocks(u)).poses))
