"""Each equation against its plain loop, and through gradcheck."""

import loops
import pytest
import torch
from helpers import assert_same_function, doubles
from loops import each
from torch.func import functional_call
from torch.testing import assert_close

from capslib import functional as cf
from capslib import layers
from capslib.layers.capsules import to_capsules, to_channels


def test_squash_of_3_4():
    assert_close(cf.squash(torch.tensor([3.0, 4.0])), torch.tensor([15 / 26, 20 / 26]))
    assert_close(cf.squash(torch.tensor([3, 4])), torch.tensor([15 / 26, 20 / 26]))


@pytest.mark.parametrize("name", ["squash", "unit"])
def test_squash_and_unit(name):
    assert_same_function(getattr(cf, name), lambda s: each(getattr(loops, name), s), doubles(5, 3))


def test_margin_loss():
    lengths, labels = torch.rand(6, 4, dtype=torch.float64).requires_grad_(), torch.arange(6) % 4
    assert_same_function(
        lambda x: cf.margin_loss(x, labels), lambda x: loops.margin_loss(x, labels), lengths
    )
    assert cf.margin_loss(torch.full((3, 10), 0.5), torch.tensor([0, 4, 9])) == pytest.approx(0.88)


def test_margin_loss_refuses_capsules_for_lengths():
    with pytest.raises(ValueError, match=r"lengths \[B, classes\]"):
        cf.margin_loss(torch.rand(3, 3, 3), torch.arange(3))


def test_reconstruction_term():
    loss = cf.reconstruction_loss(torch.ones(3, 1, 28, 28), torch.zeros(3, 1, 28, 28))
    assert loss == pytest.approx(0.392)


@pytest.mark.parametrize(("k", "d"), [(1, 2), (3, 5), (6, 6), (7, 4)])
def test_householder(k, d):
    assert_same_function(cf.householder, lambda b: each(loops.householder, b), doubles(2, k, d))
    assert_same_function(
        lambda b: cf.householder(b, columns=2),
        lambda b: each(loops.householder, b)[..., :2],
        doubles(2, k, d),
    )


def test_orthogonality_error():
    assert cf.orthogonality_error(2 * torch.eye(4)) == pytest.approx(6)  # ‖3I‖
    assert (
        cf.orthogonality_error(torch.eye(5)[:2]) == cf.orthogonality_error(torch.eye(5)[:2].T) == 0
    )


@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.7])
@pytest.mark.parametrize("shape", [(4, 7, 3), (4, 9, 2, 1, 2)])
def test_prune(threshold, shape):
    u = doubles(*shape)
    assert (cf.prune(u, threshold) == 0).any()
    assert_same_function(
        lambda u: cf.prune(u, threshold), lambda u: each(loops.prune, u, threshold), u
    )


@pytest.mark.parametrize("copies", [2, 40])
def test_of_equal_capsules_the_first_stays(copies):
    pruned = cf.prune(torch.ones(1, copies, 3))
    assert pruned[0, 0].all() and not pruned[0, 1:].any()


def test_a_pruned_capsule_still_prunes_shorter_ones():
    angles = torch.tensor([0.0, 0.7, 1.4])  # neighbours have cosine 0.76, the two ends 0.17
    u = torch.stack([angles.cos(), angles.sin()], 1) * torch.tensor([[3.0], [2.0], [1.0]])
    assert cf.prune(u[None])[0].any(1).tolist() == [True, False, False]


@pytest.mark.parametrize("alpha", [1, 1.25, 1.5, 2])
def test_normalise(alpha):
    assert_same_function(
        lambda z: cf.normalise(z, alpha), lambda z: each(loops.entmax, z, alpha), doubles(4, 6)
    )
    assert (cf.normalise(torch.tensor([9.0, 0.0]), alpha)[1] == 0) == (alpha > 1)


@pytest.mark.parametrize("alpha", [1, 1.25, 1.5, 2])
def test_normalise_passes_nan_on(alpha):
    assert cf.normalise(torch.full((2, 4), torch.nan), alpha).isnan().all()


@pytest.mark.parametrize("alpha", [1, 1.5, 2])
@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 4, 2, 5, 3)])
def test_simplified_attention(alpha, shape):
    assert_same_function(
        lambda u, w: cf.simplified_attention(u, w, alpha)[0],
        lambda u, w: each(loops.simplified_attention, u, w, alpha),
        doubles(*shape),
        doubles(3, 3),
    )


@pytest.mark.parametrize("alpha", [1, 1.5])
@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 4, 3, 1, 3), (2, 4, 2, 5, 3)])
def test_complete_attention(alpha, shape):
    assert_same_function(
        lambda u, qkv, merge: cf.complete_attention(u, qkv, merge, alpha)[0],
        lambda u, qkv, merge: each(loops.complete_attention, u, qkv, merge, alpha),
        doubles(*shape),
        doubles(3, 2, 3, 3),
        doubles(2, 3, 3),
    )


@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 4, 2, 5, 3)])
def test_complete_attention_switched_off_treats_each_type_as_if_it_were_alone(shape):
    def alone(u, qkv, merge):
        types = [each(loops.complete_attention, one, qkv, merge, 1) for one in u.split(1, dim=1)]
        return torch.cat(types, 1)

    assert_same_function(
        lambda u, qkv, merge: cf.complete_attention(u, qkv, merge, attend=False)[0],
        alone,
        doubles(*shape),
        doubles(3, 2, 3, 3),
        doubles(2, 3, 3),
    )


@pytest.mark.parametrize("form", ["simplified", "complete"])
@pytest.mark.parametrize("attention", [True, False])
def test_only_attention_lets_types_mix(form, attention):
    layer = layers.OrthogonalAttention(4, 3, form, "softmax", attention=attention).eval()
    u = torch.randn(2, 4, 2, 2, 3)
    before, u[:, 0] = layer(u), 1
    assert torch.allclose(layer(u).poses[:, 1:], before.poses[:, 1:], atol=1e-6) != attention
    assert_close(before.couplings.sum(1), torch.ones(2, 4))  # over the senders


def test_residual_vector_routing():
    layer = layers.ResidualVectorRouting(4, 3, 5, 2, temperature=0.7)
    names = ["prevote.linear.weight", "key1", "key2", "radius", "length_weight", "pose_weight"]

    def fast(u, *weights):
        return functional_call(layer, dict(zip(names, weights, strict=True)), (u, None)).poses

    def slow(u, w, *squares):
        return each(loops.residual_vector_routing, u, w.view(5, 2, 4, 3), *squares, 0.7)

    squares = [doubles(5, 5) for _ in range(5)]
    assert_same_function(fast, slow, doubles(2, 4, 3), doubles(10, 12), *squares)


def test_attention_off_is_rvc_as_printed():
    """With the value indexed by j, each column of AT only sums to 1."""
    layer, u = layers.ResidualVectorRouting(4, 3, 5, 2, attention=False), torch.randn(2, 4, 3)
    votes = layer.prevote(u).poses
    x = layer.length_weight @ votes.norm(dim=2, keepdim=True)
    assert_close(layer(u, None).poses, x**2 / (1 + x**2) * cf.unit(layer.pose_weight @ votes))


@pytest.mark.parametrize("squared", [False, True])
def test_capsule_relu(squared):
    layer, s = layers.CapsuleReLU(3, squared).double(), doubles(9, 3, 4)
    eps = layer.eps if squared else 0
    assert_close(layer(s), loops.capsule_relu(s, 0.3, 1, squared, eps), atol=1e-6, rtol=0)
    layer.norm.reset_parameters()  # gain 1 and bias 0, at which it zeroes the short capsules
    assert (layer(s) == 0).all(2).any()
    assert_same_function(layer, lambda s: loops.capsule_relu(s, 1, 0, squared, eps), s)


def test_batchnorm_squash():
    def slow(s):
        axes = {"dim": (0, 2), "keepdim": True}
        normed = (s - s.mean(**axes)) / (s.var(**axes, correction=0) + 1e-5).sqrt()
        return each(loops.squash, normed.reshape(-1, 4)).view(s.shape)

    assert_same_function(layers.BatchNormSquash(3, 4).double(), slow, doubles(5, 3, 2, 4))


def test_a_capsule_takes_its_channels_from_one_position():
    channels = torch.randn(2, 12, 5, 7)
    poses = to_capsules(channels, 4)
    assert_close(poses[1, 2, 3, 6], channels[1, 8:12, 3, 6])
    assert_close(to_channels(poses), channels)


def test_convolutional_capsules_map_2d_back_to_d():
    layer = layers.ConvCapsules(2, 3, layers.OrthogonalAttention(2, 3)).eval()
    u = torch.randn(1, 2, 3, 3, 3)
    routed, kernels = layer.routing(u).poses[0], layer.conv.weight.reshape(2, 6, 3, 3)
    for t, a in [(0, 0), (1, 2)]:
        centre = sum((routed[t, :, :, c] * kernels[t, c]).sum() for c in (a, a + 3))
        assert_close(layer(u)[0, t, 1, 1, a], centre)


def test_capsule_relu_has_a_finite_gradient_at_every_length():
    """Dynamic routing with entmax starves some parents down to such lengths."""
    s = (torch.randn(25, 1, 4) * torch.logspace(-24, 0, 25)[:, None, None]).requires_grad_()
    (layers.CapsuleReLU(1)(s) * 100).sum().backward()
    assert s.grad.isfinite().all()
