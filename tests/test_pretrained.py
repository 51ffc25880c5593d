"""Routings on timm's backbones. The tests with real weights need the Hugging Face hub, once."""

import dataclasses
import os
import socket
import sys

import pytest
import timm
import torch
from helpers import noise, same_weights
from torch.testing import assert_close

import capslib
from capslib.training.frozen import known_features

NAME = "timm/resnet18.a1_in1k"


def real(name, shape=(1, 28, 28), **options):
    try:
        return capslib.create_model(name, shape, 10, 0, backbone=NAME, size=32, **options)
    except OSError:
        if os.environ.get("CAPSLIB_REQUIRE_HUB"):
            raise
        pytest.skip("the Hugging Face hub cannot be reached")


def blank(name, shape=(1, 28, 28), **options):
    options = {"backbone": "test_resnet", "size": 32, "pretrained": False} | options
    return capslib.create_model(name, shape, 10, 0, **options)


@pytest.mark.hub
def test_the_features_are_timms_own():
    model, images = real("timm", (3, 32, 32)).eval(), noise(2, (3, 32, 32)).images
    theirs = timm.create_model(f"hf-hub:{NAME}", pretrained=True, num_classes=0).eval()
    mean, std = (torch.tensor(theirs.pretrained_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    expected = theirs((images / 255 - mean) / std)
    assert_close(model.backbone(model.prepare(images)), expected, atol=1e-4, rtol=1e-3)


@pytest.mark.hub
def test_it_learns_from_few_pictures_and_loads_with_no_network(fashion, tmp_path, monkeypatch):
    data = dataclasses.replace(fashion, train=fashion.train[:200], val=fashion.val[:100])
    model = real("timm-dynamic")
    history = capslib.train(
        model, data, 8, shift=0, flip=False, learning_rate=3e-3, batch_size=32, progress=False
    )
    assert history.val_accuracy[-1] > 0.55
    capslib.save_model(model, tmp_path / "mine.safetensors")
    monkeypatch.setattr(socket.socket, "connect", None)
    monkeypatch.setattr(timm.models._builder, "load_pretrained", None)  # nor its cache
    loaded = capslib.load_model(tmp_path / "mine.safetensors")
    assert same_weights(loaded, model) and loaded.options == model.options
    assert torch.equal(loaded(data.val.images), model(data.val.images))


@pytest.mark.parametrize("name", ["timm", *(f"timm-{r}" for r in capslib.list_routings())])
@pytest.mark.parametrize("frozen", [True, False])
def test_any_routing_trains_frozen_or_fine_tuned(name, frozen, tiny):
    model = blank(name, frozen=frozen)
    capslib.train(model, dataclasses.replace(tiny, train=tiny.train[:4]), 1, progress=False)
    assert same_weights(model.backbone, blank(name).backbone) == frozen
    assert all(map(torch.equal, model.backbone.buffers(), blank(name).backbone.buffers()))
    assert not same_weights(model, blank(name))


def test_a_frozen_backbone_sees_each_picture_once(tiny):
    known_features.cache_clear()
    model, plain, seen = blank("timm"), blank("timm"), []
    model.backbone.network.register_forward_hook(lambda m, x, y: seen.append(len(y)))
    capslib.train(model, tiny, 4, shift=0, progress=False)
    assert sum(seen) == 2 * 49 + 20 + 5  # mirrored too; validation; the check of memory
    assert "forward" not in vars(model.backbone)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("capslib.training.frozen.is_frozen", lambda model: False)
        capslib.train(plain, tiny, 4, shift=0, progress=False)
    assert_close(model.head[1].weight, plain.head[1].weight, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("backbone", ["resnet19", "hf-hub:someone/else", "local-dir:."])
def test_only_timms_own_names_are_taken(backbone):
    with pytest.raises(ValueError, match="Unknown timm backbone"):
        blank("timm", backbone=backbone)


def test_a_missing_timm_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ImportError, match="pip install timm"):
        blank("timm")
