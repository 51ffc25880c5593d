"""What holds for any input, awkward ones included."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from capslib import functional as cf
from capslib import layers
from capslib.datasets import augment


@st.composite
def capsules(draw):
    shape = [draw(st.integers(low, high)) for low, high in ((1, 3), (1, 8), (2, 8))]
    generator = torch.Generator().manual_seed(draw(st.integers(0, 1000)))
    return torch.randn(shape, generator=generator).double() * 10 ** draw(st.floats(-3, 3))


@given(capsules())
def test_squash_keeps_direction_and_order(s):
    lengths = cf.length(cf.squash(s))
    assert (lengths < 1).all()
    assert_close(cf.unit(cf.squash(s)), cf.unit(s))
    assert torch.equal(lengths.argsort(), cf.length(s).argsort())


@given(capsules())
def test_householder_is_orthogonal_and_flips_once_a_row(b):
    w = cf.householder(b)
    assert cf.orthogonality_error(w).max() < 1e-10
    assert_close(w.det(), torch.full_like(w.det(), (-1) ** b.shape[1]))


@given(capsules(), st.floats(0, 0.99))
def test_pruning_leaves_no_similar_pair_and_keeps_the_longest(u, threshold):
    pruned = cf.prune(u, threshold)
    assert cf.cosines(pruned).triu(1).max() <= threshold
    assert_close(cf.length(pruned).amax(1), cf.length(u).amax(1))
    assert_close(cf.prune(pruned, threshold), pruned)
    assert_close(cf.prune(u.flip(1), threshold), pruned.flip(1))


@given(capsules(), st.sampled_from([1, 1.1, 1.5, 2, 3]))
def test_normalise_gives_a_distribution(scores, alpha):
    weights = cf.normalise(scores, alpha)
    assert (weights >= 0).all()
    assert_close(weights.sum(-1), torch.ones_like(weights[..., 0]))


@given(st.integers(0, 3), st.booleans(), st.integers(0, 100))
def test_augment_only_shifts_and_flips(shift, flip, seed):
    torch.manual_seed(seed)
    images = torch.randint(1, 256, (4, 2, 6, 9), dtype=torch.uint8)
    for image, changed in zip(images, augment(images, shift, flip), strict=True):
        views = [
            torch.nn.functional.pad(v, (shift,) * 4) for v in (image, image.flip(2))[: 1 + flip]
        ]
        corners = [(y, x) for y in range(2 * shift + 1) for x in range(2 * shift + 1)]
        assert any(
            torch.equal(changed, v[:, y : y + 6, x : x + 9]) for v in views for y, x in corners
        )


def test_augment_reaches_every_shift_and_flip():
    images = torch.arange(25, dtype=torch.uint8).view(1, 1, 5, 5).expand(500, -1, -1, -1)
    assert len(augment(images, 1, True).unique(dim=0)) == 18


DTYPES = [torch.float32, torch.bfloat16, torch.float16]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("function", [cf.squash, cf.unit, layers.CapsuleReLU(1).eval()])
def test_extreme_lengths(function, dtype):
    lengths = torch.logspace(-20, 4, 49).double()[:, None, None]
    s = (lengths * torch.tensor([0.6, -0.8])).to(dtype)
    out = function(s)
    assert out.dtype == dtype and out.isfinite().all()
    exact = cf.squash(s.double()) if function is cf.squash else s.double()
    normal = (exact.abs() >= torch.finfo(dtype).tiny).all(-1)
    assert normal.sum() > 10
    assert_close(cf.unit(out.double())[normal], cf.unit(s.double())[normal], atol=0.01, rtol=0)


@pytest.mark.parametrize("zeros", [slice(0, 1), slice(None)], ids=["one", "all"])
@pytest.mark.parametrize(
    "function",
    [
        cf.squash,
        cf.unit,
        cf.prune,
        cf.householder,
        layers.CapsuleReLU(3),
        layers.CapsuleReLU(3, squared=True),
        layers.BatchNormSquash(3, 4),
        lambda u: layers.ResidualVectorRouting(3, 4, 2, 5)(u, cf.length(u)).activations,
        lambda u: layers.OrthogonalAttention(3, 4, "simplified")(u).activations,
        lambda u: layers.OrthogonalAttention(3, 4, "complete")(u).activations,
    ],
)
def test_zero_capsules_give_finite_values_and_gradients(function, zeros):
    u = torch.randn(2, 3, 4)
    u[:, zeros] = 0
    out = function(u.requires_grad_())
    assert out.isfinite().all()
    assert torch.autograd.grad(out.sum(), u)[0].isfinite().all()
