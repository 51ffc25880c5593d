"""Training and evaluation that could go wrong without a word."""

import dataclasses
import warnings

import pytest
import torch
from helpers import noise_data, same_weights, small
from torch import nn
from torch.nn.functional import cross_entropy, interpolate

import capslib
from capslib import functional as cf
from capslib.training.preparation import check_precision


def train(model, data, epochs=1, **options):
    return capslib.train(model, data, epochs, progress=False, **options)


def smooth(count, side):
    return interpolate(torch.randn(count, 1, side, side), (28, 28), mode="bicubic")


def as_data(images, labels, count):
    split = capslib.Split((images.clamp(0, 1) * 255).byte(), labels)
    classes = [f"class {label}" for label in labels.unique().tolist()]
    return capslib.Data("made", split[:count], split[:0], split[count:], classes)


def patterns(classes, count=960):
    """Each class is one pattern, under a little noise."""
    labels = torch.arange(count + 300) % classes
    noise = 0.05 * torch.randn(len(labels), 1, 28, 28)
    return as_data(0.5 + 0.2 * smooth(classes, 6)[labels] + noise, labels, count)


def faint_texture():
    """Like X-rays: all images show much the same, and one class is faintly mottled."""
    labels = torch.arange(1260) % 2
    shared = 0.5 + 0.15 * smooth(1, 5) + 0.06 * smooth(1260, 4)
    mottling = 0.03 * labels.view(-1, 1, 1, 1) * smooth(1260, 10)
    return as_data(shared + 0.03 * torch.randn(1260, 1, 28, 28) + mottling, labels, 960)


@pytest.mark.parametrize(("classes", "epochs"), [(2, 12), (10, 5), (26, 5), (100, 5)])
def test_rvc_learns_from_scratch_with_the_default_recipe(classes, epochs):
    data = faint_texture() if classes == 2 else patterns(classes)
    model = small("rvc", classes=classes, width=8, size=16)
    train(model, data, epochs)
    assert capslib.evaluate(model, data.test).accuracy > 0.85


@pytest.mark.parametrize("classes", [2, 3, 9])
def test_rvc_tells_a_few_classes_apart_when_their_votes_nearly_align(classes):
    model = small("rvc", classes=classes)
    train(model, noise_data(classes=classes), learning_rate=0)
    layer, votes = model.output, cf.unit(1 + 0.1 * torch.randn(20, classes, 16))
    couplings = cf.residual_attention(votes, layer.key1, layer.key2, layer.radius)
    assert couplings.diagonal(dim1=1, dim2=2).mean() > 0.8


def test_efficient_capsnet_learns_a_hundred_classes(tmp_path):
    data = patterns(100)
    model = small("efficient-capsnet", classes=100)
    train(model, data, 3)
    capslib.save_model(model, tmp_path / "model.safetensors")  # with the gain that it trained with
    loaded = capslib.load_model(tmp_path / "model.safetensors")
    assert capslib.evaluate(loaded, data.test).accuracy > 0.85


def test_em_capsnet_leaves_chance_with_a_hundred_classes():
    data = patterns(100)
    model = small("em-capsnet", classes=100, width=16, primary_types=4, hidden_types=4, size=20)
    train(model, data, 5)
    assert capslib.evaluate(model, data.test).accuracy > 0.25


@pytest.mark.parametrize("name", ["efficient-capsnet", "em-capsnet"])
@pytest.mark.parametrize(
    ("classes", "optimizer", "fresh", "kept"),
    [
        (11, "muon", True, False),
        (10, "muon", True, True),
        (11, "adamw", True, True),
        (11, "muon", False, True),
    ],
)
def test_only_a_fresh_model_of_many_classes_gets_a_new_start(name, classes, optimizer, fresh, kept):
    model = small(name, classes=classes)
    if not fresh:
        nn.init.normal_(model.primary.conv.bias)
    train(model, noise_data(classes=classes), optimizer=optimizer, learning_rate=0)
    assert same_weights(model.output, small(name, classes=classes).output) == kept


def test_a_users_routing_is_trained_like_ours(tiny, own_routings):
    capslib.register_routing("copy", type("Copy", (capslib.layers.DynamicRouting,), {}))
    ours, theirs = (
        capslib.create_model(f"resnet20-{r}", seed=0, width=2) for r in ("dynamic", "copy")
    )
    for model in (ours, theirs):
        train(model, tiny, 2)
    assert same_weights(ours, theirs)


def test_a_short_run_scores_what_it_has_learned(monkeypatch):
    data, model = patterns(3, count=90), small("orthcaps-s", classes=3)
    train(model, data, 5, batch_size=45)
    monkeypatch.setattr(capslib.training.loop, "STEPS_TO_SETTLE", 0)
    lagging = small("orthcaps-s", classes=3)
    train(lagging, data, 5, batch_size=45)
    assert all(map(torch.equal, model.parameters(), lagging.parameters()))
    fresh, stale = (capslib.evaluate(m, data.test).accuracy for m in (model, lagging))
    assert fresh > 0.9 and fresh > stale + 0.2

    monkeypatch.undo()
    model = small("orthcaps-s", classes=3)
    train(model, data, 2, batch_size=45, shift=0)
    conv, norm, _ = model.stem[0]
    maps = conv(model.prepare(data.train.images))
    torch.testing.assert_close(norm.running_mean, maps.mean((0, 2, 3)), atol=1e-4, rtol=1e-3)
    assert norm.momentum == 0.1 and norm.num_batches_tracked == 4


def test_a_frozen_backbone_keeps_its_statistics(tiny):
    model = small("rvc")
    model.backbone.requires_grad_(False)
    train(model, tiny)
    assert same_weights(model.backbone, small("rvc").backbone)


def test_a_module_that_returns_lengths_trains_on_the_margin_loss(tiny):
    data = dataclasses.replace(tiny, train=tiny.train[:8])
    still = {"shift": 0, "flip": False, "learning_rate": 0}
    images, labels = data.train.images / 255, data.train.labels
    wrapped = nn.Sequential(small("capsnet"))
    with pytest.warns(UserWarning, match="margin loss"):
        (loss,) = train(wrapped, data, **still).step_loss
    assert loss == pytest.approx(cf.margin_loss(wrapped(images), labels).item())

    lucky = nn.Sequential(nn.Flatten(), nn.Linear(784, 10))  # logits that start within [0, 1]
    nn.init.zeros_(lucky[1].weight)
    nn.init.uniform_(lucky[1].bias)
    (loss,) = train(lucky, data, **still).step_loss
    assert loss == pytest.approx(cross_entropy(lucky(images), labels).item())


def test_data_parallel_is_refused_in_training_but_its_copies_work(tiny):
    model = small("orthcaps-s").eval()
    with pytest.raises(TypeError, match="torchrun"):
        train(nn.DataParallel(model), tiny)
    expected = model(tiny.val.images)
    for module in model.modules():  # as torch.nn.parallel.replicate leaves them
        weights, module._parameters = module._parameters, {}
        vars(module).update(weights)
    assert not list(model.parameters()) and torch.equal(model(tiny.val.images), expected)


def test_the_spread_loss_counts_steps_and_not_micro_batches(tiny):
    model = small("em-capsnet")
    history = train(model, tiny, batch_size=16, accumulate=4)
    assert model.steps == history.step == 4


def test_the_machines_settings_reach_the_pretraining():
    changes = {"precision": "bfloat16", "accumulate": 4, "batch_size": 16}
    pretraining = capslib.get_recipe("rvc", learning_rate=1, **changes).pretraining
    assert pretraining == capslib.get_recipe("rvc", pretraining=None, **changes)


def test_settings_of_the_wrong_type():
    assert capslib.Recipe(milestones=0.5).milestones == (0.5,)
    for setting in ({"flip": "no"}, {"pretraining": "rvc"}, {"milestones": "half"}):
        with pytest.raises(ValueError, match=next(iter(setting))):
            capslib.Recipe(**setting)


def test_evaluate_refuses_classes_that_the_model_does_not_know(tiny):
    model = small("resnet20", classes=3)
    model.classes, model.info = ["cat", "dog", "eel"], {"data": "pets"}
    images, labels = tiny.val.images[:2], torch.tensor([0, 1])
    with pytest.raises(ValueError, match="no class 'Dog': it knows 'cat', 'dog', 'eel'"):
        capslib.evaluate(model, capslib.Split(images, labels, classes=["Dog", "Eel"]))
    for classes in (["cat", "dog"], ["0", "1"], None):
        assert len(capslib.evaluate(model, capslib.Split(images, labels, classes=classes)).scores)


def test_a_trained_models_classes_may_be_given_other_names(tiny):
    model = small("resnet20")
    history = train(model, tiny)
    model.classes = [name.upper() for name in model.classes]
    result = capslib.evaluate(model, tiny.val)
    assert result.accuracy == history.val_accuracy[-1] and result.classes == model.classes


def test_evaluate_takes_fewer_images_when_memory_runs_out(tiny):
    model = small("resnet20")
    expected = capslib.evaluate(model, tiny.val).scores

    def starve(module, inputs):
        if len(inputs[0]) > 5:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")

    model.register_forward_pre_hook(starve)
    torch.testing.assert_close(capslib.evaluate(model, tiny.val).scores, expected)


def test_shrinking_images_is_told_unless_it_was_asked_for(tmp_path):
    with pytest.warns(UserWarning, match="shrinks these 224×224 images to 32×32"):
        model = small("rvc", (3, 224, 224))
    capslib.save_model(model, tmp_path / "model.safetensors")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        small("rvc", (3, 224, 224), size=32)
        small("rvc", (3, 32, 32))
        capslib.load_model(tmp_path / "model.safetensors")


def test_a_size_that_is_no_multiple_of_the_patch_is_told():
    with pytest.warns(UserWarning, match="ignores the last 12 rows"):
        capslib.create_model("timm", backbone="vit_tiny_patch16_224", size=28, pretrained=False)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", capslib.list_models())
def test_every_model_runs_in_half_precision(name, dtype, tiny):
    model, images = small(name).eval(), tiny.val.images[:2]
    expected = model(images)
    scores = model.to(dtype)(images).float()
    if (name, dtype) == ("em-capsnet", torch.bfloat16):  # three layers of variances, from 8 bits
        assert scores.min() >= 0 and scores.max() <= 1
    else:
        torch.testing.assert_close(scores, expected, atol=0.05, rtol=0.05)


@pytest.mark.parametrize("name", ["orthcaps-s", "orthcaps-d", "rvc", "capsnet", "resnet20-em"])
def test_float16_takes_the_step_of_float32(name, tiny):
    data = dataclasses.replace(tiny, train=tiny.train[:4])
    losses = [
        train(small(name), data, 2, optimizer="sgd", precision=precision).step_loss[0]
        for precision in ("float32", "float16")
    ]
    assert losses[0] != losses[1] and losses[1] == pytest.approx(losses[0], rel=0.05)


def test_loss_scaling_saves_gradients_that_float16_would_lose(tiny):
    def change(precision):
        torch.manual_seed(0)
        model = nn.Sequential(nn.Flatten(), nn.Linear(784, 10))
        model.loss = lambda x, y: 1e-7 * cross_entropy(model(x), y)
        before = model[1].weight.detach().clone()
        settings = {"optimizer": "sgd", "learning_rate": 1e6, "weight_decay": 0}
        train(model, tiny, precision=precision, **settings)
        return model[1].weight.detach() - before

    assert change("float32").abs().max() > 1e-3
    torch.testing.assert_close(change("float16"), change("float32"), atol=1e-4, rtol=0.02)


def test_emulated_bfloat16_is_told(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))  # a T4
    with pytest.warns(UserWarning, match="precision='float16'"):
        check_precision("bfloat16", torch.device("cuda"))
