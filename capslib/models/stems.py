"""OrthCaps' four convolutions, whose widths and strides the paper leaves open."""

from typing import NamedTuple

from torch import nn

from capslib._support.names import check_name
from capslib.layers.norm import conv_bn_relu


class Conv(NamedTuple):
    channels: int
    kernel: int = 3
    stride: int = 1
    padding: int = 1
    dilation: int = 1


def dense(*widths: int) -> list[Conv]:
    """Keep every position. Dilation lets a unit see as far as strides would."""
    return [Conv(width, padding=2**i, dilation=2**i) for i, width in enumerate(widths)]


SHALLOW = {
    "strided": [Conv(32, 5, padding=0), Conv(48, stride=2, padding=0), Conv(64, padding=0)],
    "dense": dense(32, 48, 64),
}
DEEP = {
    "strided": [Conv(16), Conv(32), Conv(64, stride=2)],
    "wide": [Conv(48), Conv(64, stride=2), Conv(96)],
    "dense": dense(48, 64, 80),
}


def make_stem(stems: dict[str, list[Conv]], name: str, c_in: int, c_out: int) -> nn.Sequential:
    """Stack the three convolutions of `stems[name]`, and a 1×1 convolution up to `c_out`."""
    check_name(name, stems, "stem")
    stem = nn.Sequential()
    for conv in [*stems[name], Conv(c_out, kernel=1, padding=0)]:
        stem.append(
            conv_bn_relu(
                c_in, conv.channels, conv.kernel, conv.stride, conv.padding, dilation=conv.dilation
            )
        )
        c_in = conv.channels
    return stem


def side_after(side: int, convs: list[Conv]) -> int:
    """Work out the side of the map that `convs` make of one with this `side`."""
    for conv in convs:
        reach = conv.dilation * (conv.kernel - 1)
        side = (side + 2 * conv.padding - reach - 1) // conv.stride + 1
    return side
