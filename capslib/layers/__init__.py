"""Capsule layers and routings, one to a file."""

from capslib.layers.activations import BatchNormSquash, CapsuleReLU, Squash
from capslib.layers.attention import OrthogonalAttention
from capslib.layers.capsules import Capsules
from capslib.layers.convolutional import CapsuleBlock, ConvCapsules, FlatCapsules, PrimaryCapsules
from capslib.layers.decoder import Decoder
from capslib.layers.linear import LinearCapsules
from capslib.layers.orthogonal import OrthogonalMatrices
from capslib.layers.pruning import Pruning
from capslib.layers.residual_vector import ResidualVectorRouting

__all__ = [
    "BatchNormSquash",
    "CapsuleBlock",
    "CapsuleReLU",
    "Capsules",
    "ConvCapsules",
    "Decoder",
    "FlatCapsules",
    "LinearCapsules",
    "OrthogonalAttention",
    "OrthogonalMatrices",
    "PrimaryCapsules",
    "Pruning",
    "ResidualVectorRouting",
    "Squash",
]
