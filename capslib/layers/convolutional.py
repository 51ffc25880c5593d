"""OrthCaps' depthwise capsule layers. Their maps are [B, types, H, W, D]."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d

from capslib import functional as cf
from capslib.layers.capsules import Capsules, to_capsules, to_channels
from capslib.layers.conv_routing import RoutedTypes
from capslib.layers.dynamic import DynamicTypes
from capslib.layers.norm import BatchNorm
from capslib.layers.orthogonal_attention import OrthogonalAttention
from capslib.layers.wide_depthwise import WideDepthwise

TypeRouting = OrthogonalAttention | DynamicTypes | RoutedTypes


def depthwise(channels: int, kernel: int, stride: int = 1, padding: int = 0) -> nn.Conv2d:
    """Make a convolution that filters each channel on its own."""
    kind = WideDepthwise if kernel > 3 and (stride, padding) == (1, 0) else nn.Conv2d
    return kind(channels, channels, kernel, stride, padding, groups=channels, bias=False)


class TypeFilters(nn.Module):
    """A depthwise 3×3 convolution in which the `dim` channels of a pose share one filter."""

    def __init__(self, poses: int, dim: int, stride: int) -> None:
        super().__init__()
        self.dim = dim
        self.stride = stride
        self.weight = depthwise(poses, 3).weight

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.repeat_interleave(self.dim, 0)  # [poses·dim, 1, 3, 3]
        return conv2d(x, weight, stride=self.stride, padding=1, groups=len(weight))


class PrimaryCapsules(nn.Module):
    """Turn a feature map into the first capsules: depthwise convolution, BatchNorm, squash.

    With `relu`, all poses are non-negative and so more alike, which gives pruning work to do. It
    maps [B, types·D, H, W] to `Capsules` with poses [B, types, H', W', D]. Lesson 10.

    Args:
        types: The number of capsule types.
        dim: The dimension D of a pose.
        kernel: The side of the convolution's kernel.
        stride: Its stride.
        padding: Its padding on each side.
        relu: Put a ReLU before the squash.
        mean: Hold every channel's mean at this and its variance at 1, where the BatchNorm would
            learn both. The higher it is, the more alike the poses are.
    """

    def __init__(
        self,
        types: int,
        dim: int,
        kernel: int,
        stride: int,
        padding: int,
        relu: bool,
        mean: float | None = None,
    ) -> None:
        super().__init__()
        self.dim = dim
        self.relu = relu
        self.conv = depthwise(types * dim, kernel, stride, padding)
        self.norm = BatchNorm(types * dim, affine=mean is None)
        self.mean = mean

    def forward(self, features: Tensor) -> Capsules:
        channels = self.norm(self.conv(features))
        if self.mean:
            channels = channels + self.mean
        poses = to_capsules(channels.relu() if self.relu else channels, self.dim)
        return Capsules.from_vectors(cf.squash(poses))


class ConvCapsules(nn.Module):
    """One capsule layer: `routing` mixes the types, then a depthwise 3×3 mixes the positions.

    It maps [B, types, H, W, D] to [B, types, H / stride, W / stride, D]. Lesson 09.

    Args:
        types: The number of capsule types.
        dim: The dimension D of a pose.
        routing: The layer that routes among the types at each position.
        stride: The convolution's stride.
        type_filters: Give each type one filter, and not each dimension of its pose.
    """

    conv: nn.Conv2d | TypeFilters

    def __init__(
        self,
        types: int,
        dim: int,
        routing: TypeRouting,
        stride: int = 1,
        type_filters: bool = False,
    ) -> None:
        super().__init__()
        self.dim = dim
        self.routing = routing
        channels = types * routing.dim_out
        if type_filters:
            self.conv = TypeFilters(channels // dim, dim, stride)
        else:
            self.conv = depthwise(channels, 3, stride, padding=1)

    def forward(self, u: Tensor) -> Tensor:
        poses = to_capsules(self.conv(to_channels(self.routing(u).poses)), self.routing.dim_out)
        if self.routing.dim_out == self.dim:
            return poses
        # The simplified routing's s and û, filtered. Cut in this order, their gradient comes back
        # channels last, as the convolution wants it.
        routed, predicted = poses.movedim(1, 3).chunk(2, -1)
        return (routed + predicted).movedim(3, 1)


class CapsuleBlock(nn.Module):
    """Capsule layers in a row, with a residual connection around them.

    A residual block on maps [B, types, H, W, D]. Lesson 09.

    Args:
        layers: The layers, in order. At most one may have stride 2.
        shortcut: Add the input to the output, average-pooled if the map was halved.
    """

    def __init__(self, layers: list[ConvCapsules], shortcut: bool = True) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.shortcut = shortcut

    def forward(self, u: Tensor) -> Tensor:
        out = self.layers(u)
        if not self.shortcut:
            return out
        if out.shape != u.shape:  # a layer had stride 2
            u = to_capsules(avg_pool2d(to_channels(u), 3, 2, padding=1), u.shape[-1])
        return u + out


class FlatCapsules(nn.Module):
    """Shrink maps of `size` to one capsule a type: [B, types, H, W, d_in] -> [B, types, d_out].

    Depthwise 3×3 convolutions of stride 2 halve the map, and a pointwise one sets the dimension.
    Lesson 10.

    Args:
        types: The number of capsule types.
        d_in: The dimension of a pose in the map.
        d_out: The dimension of a flat capsule.
        size: The larger of H and W.
    """

    def __init__(self, types: int, d_in: int, d_out: int, size: int) -> None:
        super().__init__()
        halvings = (size - 1).bit_length()
        self.shrink = nn.Sequential(*(depthwise(types * d_in, 3, 2, 1) for _ in range(halvings)))
        self.pointwise = nn.Parameter(torch.randn(types, d_out, d_in) / d_in**0.5)
        self.norm = BatchNorm(types * d_out)

    def forward(self, u: Tensor) -> Capsules:
        shrunk = self.shrink(to_channels(u)).reshape(u.shape[0], u.shape[1], u.shape[-1])
        poses = torch.einsum("bna,nea->bne", shrunk, self.pointwise)
        return Capsules.from_vectors(self.norm(poses.flatten(1)).view(poses.shape))
