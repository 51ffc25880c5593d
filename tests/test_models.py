"""The faults that other capsule projects shipped, tried on every model."""

import subprocess
import sys

import pytest
import torch
from helpers import SMALL, noise, noise_data, same_weights, small
from torch.testing import assert_close

import capslib
from capslib import functional as cf
from capslib.layers import OrthogonalMatrices

every_model = pytest.mark.parametrize("name", capslib.list_models())


def count(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_every_model_has_a_small_form():
    assert set(SMALL) == set(capslib.list_models())


def test_sizes_are_the_papers():
    def colour(name, **options):
        return capslib.create_model(name, (3, 32, 32), 10, **options)

    assert count(capslib.create_model("orthcaps-s")) == pytest.approx(105_500, rel=0.1)
    assert count(colour("orthcaps-d", routing="simplified")) == pytest.approx(164_000, rel=0.1)
    assert count(colour("rvc").backbone) == 1_072_672
    assert count(colour("resnet20", width=16)) == 269_722
    assert count(capslib.create_model("capsnet")) == 8_215_568
    assert count(capslib.create_model("capsnet", decoder=False)) == 6_804_224
    assert count(capslib.create_model("efficient-capsnet")) == 161_824
    assert count(capslib.create_model("cnn7")) == pytest.approx(4.6e6, rel=0.01)
    matrices = [m() for m in colour("orthcaps-d").modules() if isinstance(m, OrthogonalMatrices)]
    assert [tuple(m.shape) for m in matrices] == [(3, 16, 16, 16)] * 21
    assert len(colour("orthcaps-s").layers) == 2


@every_model
@pytest.mark.parametrize(
    ("shape", "classes"), [((1, 16, 16), 2), ((3, 48, 48), 68), ((2, 21, 40), 3)]
)
def test_other_shapes_train_even_with_a_last_batch_of_one(name, shape, classes):
    model, data = small(name, shape, classes), noise_data(shape, classes)
    history = capslib.train(model, data, epochs=1, batch_size=4, progress=False)
    assert history.step == 2 and not same_weights(model, small(name, shape, classes))
    assert model(data.test.images).shape == (2, classes)


@every_model
def test_scores_depend_on_the_picture_alone(name, tiny):
    model, images = small(name), tiny.val.images[:5]
    for _ in range(3):
        model(tiny.train.images[:16])  # gives BatchNorm some statistics
    scores = model.eval()(images)
    assert type(scores) is torch.Tensor and not torch.equal(scores[0], scores[1])
    assert_close(model(images[2:3]), scores[2:3], atol=1e-5, rtol=1e-4)
    assert_close(model(images / 255), scores)
    assert_close(model(images.double() / 255), scores, atol=1e-5, rtol=1e-4)
    assert torch.equal(model.logits(images).argmax(1), scores.argmax(1))


@every_model
def test_every_parameter_gets_a_gradient(name, tiny):
    """Self-routing scores classes without their poses, so there the decoder must ask for them."""
    model = small(name, **({"decoder": True} if name == "resnet20-self" else {}))
    model.loss(tiny.train.images[:8], tiny.train.labels[:8]).backward()
    dead = [n for n, p in model.named_parameters() if p.grad is None or not p.grad.any()]
    # The inverted routing ignores its children's activations, so the hidden layer's go unread.
    assert dead == ["hidden.readout.weight", "hidden.readout.bias"] * (name == "resnet20-idpa")


@every_model
def test_a_step_never_waits_for_the_device(name):
    model, batch = small(name).to("meta"), noise(2)
    model.loss(batch.images.to("meta"), batch.labels.to("meta")).backward()
    assert next(model.parameters()).grad.is_meta


@every_model
def test_autocast(name, tiny):
    model = small(name)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.loss(tiny.train.images[:2], tiny.train.labels[:2])
    loss.backward()
    assert (
        torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])
        .isfinite()
        .all()
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rvc", {}),
        ("capsnet", {}),
        ("efficient-capsnet", {}),
        ("em-capsnet", {"primary_types": 8, "hidden_types": 8, "size": 20}),
        ("ar-capsnet", {"layers": 4}),
        ("deepcaps", {}),
        *((f"resnet20-{routing}", {"size": 8}) for routing in capslib.list_routings()),
        ("orthcaps-s", {"layers": 2}),
        ("orthcaps-d", {}),
        ("orthcaps-d", {"routing": "simplified"}),
        ("orthcaps-d", {"routing": "simplified", "shortcuts": False}),
    ],
)
def test_full_depth_does_not_collapse_at_the_start(name, options, tiny):
    model, batch = capslib.create_model(name, seed=0, **options), tiny.train[:8]
    assert 0.01 < model(batch.images).mean() < 0.9
    model.loss(batch.images, batch.labels).backward()
    assert next(model.parameters()).grad.norm() > 1e-3


ORTHCAPS_OPTIONS = [
    {"prune": False},
    {"threshold": 0.1},
    {"attention": False},
    {"normaliser": "softmax"},
    {"normaliser": "sparsemax"},
    {"normaliser": 1.25},
    {"activation": "squash"},
    {"activation": "batchnorm-squash"},
    {"activation": "capsule-relu-squared"},
    {"primary_relu": False},
    {"dropout": 0.0},
]


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, options) for name in ("orthcaps-s", "orthcaps-d") for options in ORTHCAPS_OPTIONS]
    + [("orthcaps-d", {"routing": "simplified"}), ("orthcaps-d", {"shortcuts": False})]
    + [("rvc", {"attention": False}), ("rvc", {"temperature": 0.25})]
    + [("orthcaps-s", {"routing": "dynamic"}), ("orthcaps-d", {"printed_scale": True})],
    ids=str,
)
def test_each_ablation_changes_the_scores(name, options, tiny):
    def scores(**options):
        base = {} if name == "rvc" else {"threshold": 0.3, "primary_relu": True}
        torch.manual_seed(0)
        return small(name, **(base | options))(tiny.train.images[:6])

    changed = scores(**options)
    assert changed.isfinite().all() and not torch.allclose(changed, scores(), atol=1e-6)


def test_capsnet_can_mask_each_capsule_by_itself(tiny):
    def zeros(**options):
        model = small("capsnet", threshold=0.3, **options)
        return (capslib.trace(model, tiny.train.images[:4])["pruned"].poses == 0).all(-1)

    by_type = zeros(prune=True).flatten(2)
    by_each = zeros(prune_each=True).view_as(by_type)
    assert torch.equal(by_type.any(2), by_type.all(2)) and not zeros().any()
    assert (by_each.any(2) & ~by_each.all(2)).any()


def test_kinds_of_orthogonality_start_alike_and_end_apart(tiny):
    errors, starts = {}, []
    for kind in ("householder", "soft", "none"):
        model = small("orthcaps-s", orthogonality=kind, penalty_weight=1.0)
        starts.append(model.routing.matrices().detach().clone())
        capslib.train(model, tiny, epochs=2, batch_size=4, progress=False)
        errors[kind] = cf.orthogonality_error(model.routing.matrices()).item()
    assert torch.equal(starts[0], starts[1]) and torch.equal(starts[0], starts[2])
    assert errors["householder"] < 1e-5 < errors["soft"] < errors["none"] / 2


def test_the_decoder_masks_by_label_only_in_training(tiny):
    model, images = small("rvc", decoder=True), tiny.val.images[:4]
    for training in (True, False):
        capsules = model.train(training).capsules(images)
        lengths = capsules.norm(dim=2)
        wrong = (lengths.argmax(1) + 1) % 10
        pictures = model.reconstruct(capsules, wrong if training else None)
        error = 0.005 * (pictures - images / 255).square().sum() / 4
        assert_close(model.loss(images, wrong), cf.margin_loss(lengths, wrong) + error)
    assert pictures.shape == images.shape
    assert torch.equal(pictures, model.reconstruct(capsules, lengths.argmax(1)))
    assert not torch.equal(pictures, model.reconstruct(capsules, wrong))
    others = capsules.clone().index_fill(1, torch.arange(1, 10), 0.5)
    first = torch.zeros(4, dtype=torch.long)
    assert torch.equal(model.reconstruct(others, first), model.reconstruct(capsules, first))


@every_model
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x.float(), "Divide values in 0..255 by 255"),
        (lambda x: x / 127.5 - 1, "do not normalise"),
        (lambda x: x * torch.nan, "NaN"),
        (lambda x: x.permute(0, 2, 3, 1), "channels come last"),
        (lambda x: x[0], "batch axis is missing"),
        (lambda x: x[:, 0], "channel axis is missing"),
        (lambda x: x[..., :20], "Resize"),
        (lambda x: x.long(), "uint8"),
        (lambda x: x.numpy(), "torch.as_tensor"),
    ],
)
def test_bad_pictures_are_named(name, spoil, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small(name)(spoil(noise(2).images))


@pytest.mark.parametrize("name", ["rvc", "resnet20"])
@pytest.mark.parametrize("labels", [[0, 10], [0, -1], [0.0, 1.0], [[0], [1]]])
def test_bad_labels_are_named(name, labels):
    with pytest.raises(ValueError, match="Labels must"):
        small(name).loss(noise(2).images, torch.tensor(labels))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("orthcap-s", {}, "Did you mean 'orthcaps-s'"),
        ("RVC", {}, "Did you mean 'rvc'"),
        ("orthcaps-s", {"treshold": 0.5}, "Did you mean 'threshold'"),
        ("orthcaps-s", {"threshold": 70}, "cosine"),
        ("orthcaps-s", {"normaliser": "sparsmax"}, "Did you mean 'sparsemax'"),
        ("orthcaps-s", {"normaliser": 0.5}, "at least 1"),
        ("orthcaps-s", {"activation": "relu"}, "capsule-relu"),
        ("orthcaps-s", {"types": 0}, "types must be"),
        ("orthcaps-s", {"prune": "no"}, "prune must be"),
        ("orthcaps-d", {"routing": "simple"}, "Did you mean 'simplified'"),
        ("orthcaps-d", {"blocks": 0}, "blocks must be"),
        ("rvc", {"temperature": 0}, "above 0"),
        ("rvc", {"width": 2.5}, "width must be"),
        ("rvc", {"input_shape": (28, 28)}, "channels, height, width"),
        ("rvc", {"input_shape": (28, 28, 1)}, "channels first"),
        ("rvc", {"num_classes": 1}, "from 2 up"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        capslib.create_model(name, **arguments)


def test_reconstruct_names_what_is_missing():
    with pytest.raises(ValueError, match="decoder=True"):
        small("rvc").reconstruct(torch.zeros(1, 10, 16))
    with pytest.raises(ValueError, match=r"\[B, 10, 16\]"):
        small("rvc", decoder=True).reconstruct(torch.zeros(10, 16))


def test_a_seed_fixes_the_weights_and_leaves_the_global_stream():
    state = torch.get_rng_state()
    assert same_weights(small("rvc"), small("rvc"))
    assert not same_weights(small("rvc"), capslib.create_model("rvc", seed=1, width=4))
    assert torch.equal(state, torch.get_rng_state())


def test_a_script_loads_neither_jupyter_nor_matplotlib():
    code = """
import sys, capslib, dataclasses
data = capslib.load_dataset("mnist-sample")
data = dataclasses.replace(data, train=data.train[:8])
capslib.train(capslib.create_model("orthcaps-s"), data, 1)
print({"IPython", "ipywidgets", "matplotlib", "seaborn"} & set(sys.modules))
"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "set()"
    assert "1/1" in result.stderr and "validation" in result.stderr  # the progress bar
