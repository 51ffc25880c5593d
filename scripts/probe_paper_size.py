"""Trains the paper-size D briefly, and prints its mechanisms: probe_paper_size.py RUNS_FOLDER.

Each routing gets one epoch of the Fashion-MNIST sample, and resumes. Only training and validation
images are used. docs/readings.md has the table that this prints.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

import capslib
from capslib import Recipe
from capslib import functional as cf
from capslib.analysis.tracing import record_calls
from capslib.experiments.markdown import grid
from capslib.experiments.mechanisms import mechanisms
from capslib.layers import OrthogonalAttention

RECIPE = Recipe(epochs=1, batch_size=32, learning_rate=4e-3)
HEADER = (
    "Routing", "Validation accuracy", "Couplings' distance from uniform",
    "Their change across images", "Exact zeros, in the sparsest layer", "Types pruned",
)  # fmt: skip


@torch.no_grad()
def most_zeros(model: nn.Module, images: Tensor) -> float:
    """Count each head's zeros: a layer returns the mean of its heads, which hides them."""
    shares = []
    for layer, inputs, out in record_calls(model, images).values():
        if isinstance(layer, OrthogonalAttention):
            couplings = out.couplings
            if layer.split_heads:
                settings = layer.alpha, layer.attention, layer.printed_scale
                _, couplings = cf.split_attention(inputs[0], layer.matrices(), *settings)
            assert couplings is not None
            shares.append(float((couplings == 0).float().mean()))
    return max(shares)


def probe(routing: str, runs: Path) -> list[str]:
    """Train one form, and return its row."""
    data = capslib.load_dataset("fashion-mnist-sample")
    model = capslib.create_model("orthcaps-d", seed=0, preset="paper", routing=routing)
    history = capslib.train(model, data, recipe=RECIPE, run_dir=runs / routing)
    found = mechanisms(model, replace(data, test=data.val))
    distances = [f"{found[name]:.3f}" for name in ("from_uniform", "across_pictures")]
    shares = [
        f"{share:.1%}" for share in (most_zeros(model, data.val.images[:50]), found["masked"])
    ]
    return [routing, f"{history.val_accuracy[-1]:.1%}", *distances, *shares]


if __name__ == "__main__":
    rows = [probe(routing, Path(sys.argv[1])) for routing in ("complete", "simplified")]
    print(grid(HEADER, rows))
