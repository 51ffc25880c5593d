"""Orthogonality for any linear or convolutional layer."""

import pytest
import torch
from helpers import small
from torch import nn
from torch.nn.utils import parametrize
from torch.testing import assert_close

import capslib
from capslib import functional as cf
from capslib.layers import penalty

LAYERS = {
    "square": lambda: nn.Linear(5, 5),
    "wide": lambda: nn.Linear(7, 3),
    "tall": lambda: nn.Linear(3, 7),
    "conv": lambda: nn.Conv2d(3, 4, 3),
    "conv1d": lambda: nn.Conv1d(2, 9, 2),
}


@pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)
def test_householder_stays_exact_through_training(make):
    layer = make()
    start = nn.init.orthogonal_(layer.weight).detach().clone()
    capslib.orthogonalize(layer)
    assert parametrize.is_parametrized(layer)
    assert_close(layer.weight, start)
    optimizer, target = torch.optim.Adam(layer.parameters(), 0.1), torch.randn_like(start)
    for _ in range(10):
        optimizer.zero_grad()
        (layer.weight - target).square().sum().backward()
        optimizer.step()
    assert (layer.weight - target).norm() < (start - target).norm() - 0.1
    assert cf.orthogonality_error(layer.weight.flatten(1)) < 1e-5
    twin = capslib.orthogonalize(make())
    twin.load_state_dict(layer.state_dict())
    assert torch.equal(twin.weight, layer.weight)


@pytest.mark.parametrize("stride", [1, 2])
def test_ocnn_measures_the_whole_convolution(stride):
    """Write the convolution out as a matrix, and take the rows of one central position."""
    conv = capslib.orthogonalize(nn.Conv2d(2, 3, 3, stride, bias=False), "ocnn")
    matrix = conv(torch.eye(2 * 81).view(-1, 2, 9, 9)).permute(1, 2, 3, 0)  # [out, y, x, inputs]
    overlaps = torch.einsum("ai,byxi->abyx", matrix[:, 2, 2], matrix)
    overlaps[:, :, 2, 2] -= torch.eye(3)
    assert_close(penalty(conv), overlaps.square().sum())


def test_the_gram_penalty():
    layer = capslib.orthogonalize(nn.Linear(4, 2), "soft")
    layer.weight.data = 2 * torch.eye(4)[:2]
    assert penalty(layer) == 18 and penalty(nn.Linear(4, 2)) == 0


@pytest.mark.parametrize("kind", ["householder", "soft", "ocnn"])
def test_a_resnet_trains_and_saves_under_each_kind(kind, tiny, tmp_path):
    models = [small("resnet20", orthogonality=k, penalty_weight=1.0) for k in (kind, "none")]
    for model in models:
        capslib.train(model, tiny, 4, batch_size=4, progress=False)
    held, free = (cf.orthogonality_error(m.backbone[5].first[0].weight.flatten(1)) for m in models)
    assert held < free / 2
    capslib.save_model(models[0], tmp_path / "model.safetensors")
    loaded = capslib.load_model(tmp_path / "model.safetensors")
    assert_close(loaded(tiny.val.images), models[0](tiny.val.images))


def test_unsuitable_layers_are_named():
    with pytest.raises(TypeError, match="not a ReLU"):
        capslib.orthogonalize(nn.ReLU())
    with pytest.raises(ValueError, match="no groups"):
        capslib.orthogonalize(nn.Conv2d(4, 4, 3, groups=2), "ocnn")
    with pytest.raises(ValueError, match="already"):
        capslib.orthogonalize(capslib.orthogonalize(nn.Linear(2, 2)))
