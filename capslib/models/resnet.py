"""ResNet-20 (He et al. 2016): RVC's backbone, and a baseline by itself."""

from torch import Tensor, nn
from torch.nn.functional import pad

from capslib.layers import orthogonalize
from capslib.layers.norm import BatchNorm, conv_bn_relu
from capslib.models.base import Classifier, Shape


class ResidualBlock(nn.Module):
    """Two convolutions and a shortcut. One that doubles the channels also halves the map."""

    def __init__(self, c_in: int, c_out: int) -> None:
        super().__init__()
        self.added = c_out - c_in
        self.first = conv_bn_relu(c_in, c_out, 3, stride=2 if self.added else 1, padding=1)
        self.second = nn.Sequential(nn.Conv2d(c_out, c_out, 3, 1, 1, bias=False), BatchNorm(c_out))

    def forward(self, x: Tensor) -> Tensor:
        shortcut = pad(x[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.added)) if self.added else x
        return (self.second(self.first(x)) + shortcut).relu_()


def resnet20_backbone(channels: int, width: int) -> nn.Sequential:
    """Make the layers from a picture to its pooled features [B, 4·width]."""
    widths = [width] * 3 + [2 * width] * 3 + [4 * width] * 3
    return nn.Sequential(
        conv_bn_relu(channels, width, 3, padding=1),
        *map(ResidualBlock, [width, *widths], widths),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
    )


class ResNet20(Classifier):
    """The backbone under one linear layer. Pictures are resized to `size` × `size`.

    `orthogonality` applies to each block's first convolution, as in OCNN.
    """

    def __init__(
        self,
        input_shape: Shape,
        num_classes: int,
        width: int = 32,
        size: int = 32,
        orthogonality: str = "none",
        penalty_weight: float = 0.01,
    ) -> None:
        super().__init__(input_shape, num_classes, (size, size))
        self.backbone = resnet20_backbone(input_shape[0], width)
        self.head = nn.Linear(4 * width, num_classes)
        self.penalty_weight = penalty_weight
        for block in self.backbone:
            if isinstance(block, ResidualBlock):
                orthogonalize(block.first[0], orthogonality)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(self.prepare(images)))
