"""Measures the mechanisms of shipped OrthCaps models: python scripts/measure_weights.py NAME ...

data/README.md has the table that this prints.
"""

import sys

import torch
from torch import Tensor, nn

import capslib
from capslib import functional as cf
from capslib.analysis.tracing import record_calls
from capslib.experiments.markdown import grid
from capslib.experiments.mechanisms import BATCH, IMAGES, mechanisms, some
from capslib.layers import OrthogonalAttention

HEADER = (
    "Name", "Couplings' distance from uniform", "Their change across images", "Exact zeros",
    "In the sparsest layer", "Types pruned",
)  # fmt: skip


@torch.no_grad()
def zeros_by_layer(model: nn.Module, images: Tensor) -> Tensor:
    """Count split heads' zeros one by one: a layer returns their mean, which hides them."""
    shares = []
    for layer, inputs, out in record_calls(model, images).values():
        if isinstance(layer, OrthogonalAttention):
            couplings = out.couplings
            if layer.split_heads:
                settings = layer.alpha, layer.attention, layer.printed_scale
                _, couplings = cf.split_attention(inputs[0], layer.matrices(), *settings)
            assert couplings is not None
            shares.append((couplings == 0).float().mean())
    return torch.stack(shares)


def measure(name: str) -> list[str]:
    """Return one model's row."""
    model = capslib.load_model(name)
    data = capslib.load_dataset(model.info["data"])
    found = mechanisms(model, data)
    batches = some(data.test, IMAGES).images.split(BATCH)
    zeros = torch.stack([zeros_by_layer(model, images) for images in batches]).mean(0)  # [layers]
    distances = [f"{found[key]:.3f}" for key in ("from_uniform", "across_pictures")]
    shares = [f"{share:.1%}" for share in (zeros.mean(), zeros.max(), found["masked"])]
    return [name, *distances, *shares]


if __name__ == "__main__":
    print(grid(HEADER, [measure(name) for name in sys.argv[1:]]))
