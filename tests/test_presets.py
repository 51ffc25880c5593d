"""`preset="paper"` meets OrthCaps' Table 1, and its new options compute what they say."""

import math
from dataclasses import replace

import pytest
import torch
from helpers import assert_same_function, doubles, noise

import capslib
from capslib import functional as cf
from capslib.analysis import count_flops, count_parameters
from capslib.experiments import measures
from capslib.experiments.papers.orthcaps_arms import activations
from capslib.experiments.study import SCALES
from capslib.layers.convolutional import TypeFilters
from capslib.models import remove_types

MNIST = (1, 28, 28)
CIFAR = (3, 32, 32)


@pytest.mark.parametrize(
    ("name", "routing", "shape", "parameters", "multiply_adds"),
    [
        ("orthcaps-s", "simplified", MNIST, 105.5e3, 67.3e6),
        ("orthcaps-d", "simplified", CIFAR, 164e3, 315.6e6),
        ("orthcaps-d", "complete", CIFAR, 574e3, 334.5e6),
    ],
)
def test_the_preset_has_the_papers_size(name, routing, shape, parameters, multiply_adds):
    model = capslib.create_model(name, shape, 10, preset="paper", routing=routing)
    assert count_parameters(model) == pytest.approx(parameters, rel=0.1)
    assert count_flops(model) / 2 == pytest.approx(multiply_adds, rel=0.25)
    assert min(capslib.trace(model, noise(2, shape).images)["pruned"].poses.shape[2:4]) >= 16


def test_the_wide_stem_keeps_the_small_maps_and_the_papers_weights():
    images = noise(2, CIFAR).images
    default = capslib.create_model("orthcaps-d", CIFAR, 10, routing="simplified")
    wide = capslib.create_model(
        "orthcaps-d", CIFAR, 10, routing="simplified", stem="wide", type_filters=True
    )
    maps = [capslib.trace(model, images)["pruned"].poses.shape for model in (default, wide)]
    assert maps[0] == maps[1]
    assert count_parameters(wide) == pytest.approx(164e3, rel=0.1)
    assert count_parameters(wide.stem) > 2 * count_parameters(default.stem)


def test_pruning_takes_s_from_127k_to_the_presets_size():
    whole = capslib.create_model("orthcaps-s", preset="paper", types=16)
    pruned = remove_types(whole, [1, 5, 6, 12])
    assert count_parameters(whole) == pytest.approx(127e3, rel=0.02)
    assert count_parameters(pruned) == pytest.approx(105.5e3, rel=0.02)
    assert pruned.options == capslib.create_model("orthcaps-s", preset="paper").options


@pytest.mark.parametrize("routing", ["simplified", "complete", "dynamic"])
def test_a_paper_size_model_saves_and_loads(routing, tmp_path):
    options = {"preset": "paper", "routing": routing, "blocks": 1, "types": 3}
    model = capslib.create_model("orthcaps-d", (1, 13, 9), 10, **options).eval()
    images = noise(2, (1, 13, 9)).images
    capslib.save_model(model, tmp_path / "model.safetensors")
    assert torch.equal(capslib.load_model(tmp_path / "model.safetensors")(images), model(images))


def test_removing_types_keeps_the_other_types_own_matrices():
    model = capslib.create_model("orthcaps-d", preset="paper", blocks=1, types=4)
    before = model.blocks[0].layers[0]
    after = remove_types(model, [1]).blocks[0].layers[0]
    assert torch.equal(after.routing.matrices.weight, before.routing.matrices.weight[:, [0, 2, 3]])
    assert torch.equal(after.conv.weight, before.conv.weight[[0, 2, 3]])


def test_an_option_beats_the_preset_and_other_models_have_their_size_already():
    model = capslib.create_model("orthcaps-s", preset="paper", primary_relu=False)
    assert (model.options["primary_relu"], model.options["stem"]) == (False, "dense")
    plain = capslib.create_model("rvc").options
    assert capslib.create_model("rvc", preset="paper").options == plain


def test_an_unknown_preset_or_stem_is_refused():
    with pytest.raises(ValueError, match="paper"):
        capslib.create_model("orthcaps-s", preset="papre")
    with pytest.raises(ValueError, match="dense"):
        capslib.create_model("orthcaps-s", stem="wide")


@pytest.mark.parametrize("printed", [False, True])
def test_split_attention_is_one_attention_for_each_pose_dimension(printed):
    def plain(u, qkv):
        query, key, value = torch.einsum("bnhwa,tnea->tebnhw", u, qkv).flatten(-2)
        root = math.sqrt(4 if printed else 6)
        heads = [
            cf.normalise(q @ k.mT / root) @ v for q, k, v in zip(query, key, value, strict=True)
        ]
        return torch.stack(heads, -1).view(u.shape)

    def ours(u, qkv):
        return cf.split_attention(u, qkv, printed_scale=printed)[0]

    assert_same_function(ours, plain, doubles(2, 3, 2, 3, 4), doubles(3, 3, 4, 4))


def test_split_attention_switched_off_gives_each_type_its_own_value():
    u = doubles(2, 3, 5, 4)
    qkv = doubles(3, 3, 4, 4)
    torch.testing.assert_close(cf.split_attention(u, qkv, attend=False)[0], u @ qkv[2].mT)


def test_type_filters_treat_all_dimensions_of_a_pose_alike():
    same_maps = torch.randn(1, 1, 5, 5).expand(1, 6, 5, 5)
    first, second = TypeFilters(2, 3, stride=1)(same_maps)[0].split(3)
    torch.testing.assert_close(first, first[:1].expand(3, 5, 5))
    assert not torch.allclose(first, second)


def test_the_paper_scale_uses_the_preset_and_compare_does_not(tiny):
    assert SCALES["paper"].options("orthcaps-s", {"types": 16}) == {"preset": "paper", "types": 16}
    assert SCALES["laptop"].options("orthcaps-s", {}) == {}
    table = capslib.compare(["orthcaps-s"], tiny, epochs=1, seeds=1, progress=False)
    assert table.parameters.item() == count_parameters(capslib.create_model("orthcaps-s"))


def test_the_attention_of_s_mixes_types_where_the_printed_scale_would_saturate(fashion):
    def largest_coupling(**options):
        model = capslib.create_model("orthcaps-s", preset="paper", seed=0, **options)
        images = fashion.val.images[:16]
        torch.optim.swa_utils.update_bn([images], model)
        return capslib.trace(model, images)["routing"].couplings.amax(1).mean()

    assert largest_coupling() < 0.5 < 0.9 < largest_coupling(printed_scale=True)


@pytest.mark.parametrize("type_filters", [False, True])
def test_a_block_that_starts_at_zero_passes_its_input_on_and_can_learn(type_filters):
    options = {"blocks": 2, "types": 3, "type_filters": type_filters}
    block = capslib.create_model("orthcaps-d", zero_init_residual=True, **options).blocks[1]
    u = torch.randn(4, 3, 5, 5, 16)
    out = block(u)
    assert torch.equal(out, u)
    out.square().sum().backward()
    assert block.layers[-1].conv.weight.grad.abs().min() > 0
    assert not torch.equal(capslib.create_model("orthcaps-d", **options).blocks[1](u), u)


def test_blocks_with_no_shortcut_may_not_start_at_zero():
    with pytest.raises(ValueError, match="zero_init_residual=False"):
        capslib.create_model("orthcaps-d", preset="paper", shortcuts=False)


def test_the_gradient_of_the_paper_size_d_does_not_explode(fashion):
    def gain(**options):
        model = capslib.create_model("orthcaps-d", seed=0, preset="paper", dropout=0.0, **options)
        batch = fashion.train[:4]
        model.train().loss(batch.images, batch.labels).backward()
        first, last = next(model.stem.parameters()), next(model.output.parameters())
        return first.grad.norm() / last.grad.norm()

    assert gain() < 1 < 10 < gain(zero_init_residual=False)


def test_every_arm_of_the_activations_is_built_at_the_paper_scale():
    scale = SCALES["paper"]
    (study,) = activations(scale)
    for arm in study.arms:
        options = capslib.create_model(arm.model, **scale.options(arm.model, arm.options)).options
        assert not options.get("zero_init_residual")


@pytest.mark.parametrize("depth", ["deep", "deep with no shortcuts"])
def test_the_deep_arms_of_the_activations_have_a_gradient_at_the_paper_scale(depth, fashion):
    scale = SCALES["paper"]
    (study,) = activations(scale)
    arm = next(arm for arm in study.arms if arm.label == f"{depth}, Capsule ReLU")
    model = capslib.create_model(arm.model, **scale.options(arm.model, arm.options))
    model.info["seed"] = 0
    few = replace(fashion, train=fashion.train[:2], test=fashion.test[:2])
    assert 0 < measures.gradients(model, few, scale)["gradient_share"] < math.inf
