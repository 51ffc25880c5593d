"""The equations, as pure functions. A capsule's pose is always the last axis."""

import math

import entmax
import torch
from torch import Tensor
from torch.nn.functional import one_hot

ALPHAS = {"softmax": 1.0, "entmax": 1.5, "sparsemax": 2.0}


def widen(x: Tensor) -> Tensor:
    """Return `x` in at least float32: squares leave the range of half precision early."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def length(s: Tensor) -> Tensor:
    """Measure each capsule, in at least float32: [..., D] -> [...]."""
    return torch.linalg.vector_norm(widen(s), dim=-1)


def scale(s: Tensor, factors: Tensor) -> Tensor:
    """Multiply each capsule of `s` [..., D] by its own factor [...]."""
    return (s * factors[..., None]).to(torch.result_type(s, 1.0))


def divide(x: Tensor, y: Tensor) -> Tensor:
    """Return x / y, taking a zero in `y` as one, so that value and gradient stay finite."""
    return x / torch.where(y == 0, 1, y)


def unit(s: Tensor) -> Tensor:
    """Give each capsule length 1 (RVC, eq. 3). A zero capsule stays zero."""
    return divide(s, length(s)[..., None]).to(torch.result_type(s, 1.0))


def squash(s: Tensor) -> Tensor:
    """Keep each capsule's direction, and turn its length n into n² / (1 + n²) (RVC, eq. 1)."""
    lengths = length(s)
    return scale(s, lengths / (1 + lengths**2))  # n cancels, so nothing divides by zero


def margin_loss(
    lengths: Tensor, labels: Tensor, upper: float = 0.9, lower: float = 0.1, weight: float = 0.5
) -> Tensor:
    """Push the true class's length above `upper` (m⁺) and the others below `lower` (m⁻).

    Summed over the classes of `lengths` [B, classes], and averaged over the batch.
    """
    if lengths.ndim != 2 or labels.shape != lengths.shape[:1]:
        raise ValueError(
            "margin_loss takes lengths [B, classes] and labels [B], "
            f"but got {list(lengths.shape)} and {list(labels.shape)}."
        )
    present = one_hot(labels.long(), lengths.shape[1])  # [B, classes]
    too_short = (upper - lengths).relu() ** 2
    too_long = (lengths - lower).relu() ** 2
    return (present * too_short + weight * (1 - present) * too_long).sum(1).mean()


def reconstruction_loss(pictures: Tensor, targets: Tensor, weight: float = 0.0005) -> Tensor:
    """Weigh the squared error, summed over each picture and averaged over the batch."""
    return weight * (pictures - targets).square().flatten(1).sum(1).mean()


def mask(capsules: Tensor, labels: Tensor | None = None) -> Tensor:
    """Zero all of `capsules` [B, classes, D] but the labelled one, or else the longest."""
    if labels is None:
        labels = length(capsules).argmax(1)
    return capsules * one_hot(labels.long(), capsules.shape[1])[..., None]


def cosines(u: Tensor) -> Tensor:
    """Compare all pairs of capsules, each flattened to one vector: [B, N, ...] -> [B, N, N]."""
    directions = unit(widen(u).flatten(2))
    return (directions @ directions.mT).clamp(-1, 1)


def redundancy(u: Tensor) -> Tensor:
    """Find each capsule's highest cosine with a longer one: [B, N, ...] -> [B, N].

    The longest gets −1. Of two equal lengths, the first counts as the longer.
    """
    with torch.no_grad(), torch.autocast("cuda" if u.is_cuda else "cpu", enabled=False):
        ranks = length(u.flatten(2)).argsort(dim=1, descending=True, stable=True).argsort(dim=1)
        longer = ranks[:, None, :] < ranks[:, :, None]  # [B, N, N]: is j longer than i?
        return torch.where(longer, cosines(u), -1).amax(2)


def prune(u: Tensor, threshold: float = 0.7) -> Tensor:
    """Zero the redundant capsules of `u` [B, N, ...], keeping the order (OrthCaps, Algorithm 1)."""
    keep = ~(redundancy(u) > threshold)
    return u * keep.view(keep.shape + (1,) * (u.ndim - 2))


def householder(b: Tensor) -> Tensor:
    """Multiply the reflections in the rows of `b` into one orthogonal matrix (OrthCaps, eq. 3).

    One triangular solve replaces the chain of k products. A zero row reflects nothing.
    """
    k, d = b.shape[-2:]
    with torch.autocast("cuda" if b.is_cuda else "cpu", enabled=False):
        normals = unit(widen(b))  # [..., k, d]
        overlaps = (normals @ normals.mT).triu(1) + torch.eye(k, device=b.device) / 2
        solved = torch.linalg.solve_triangular(overlaps, normals, upper=True)
        product = torch.eye(d, device=b.device) - normals.mT @ solved  # [..., d, d]
    return product.to(torch.result_type(b, 1.0))


def gram_residual(weight: Tensor) -> Tensor:
    """Return WᵀW − I for matrices [..., rows, columns], or WWᵀ − I where that is the smaller."""
    tall = weight if weight.shape[-2] >= weight.shape[-1] else weight.mT
    return tall.mT @ tall - torch.eye(tall.shape[-1], device=weight.device)


def orthogonality_error(weight: Tensor) -> Tensor:
    """Return the Frobenius norm ‖WᵀW − I‖ of each matrix (OrthCaps, Table 5)."""
    return torch.linalg.matrix_norm(gram_residual(weight))


def normalise(scores: Tensor, alpha: float = 1.5, dim: int = -1) -> Tensor:
    """Turn scores into weights that sum to 1 along `dim`, by α-entmax.

    α = 1 is softmax and α = 2 is sparsemax. Above 1, low scores get exactly zero.
    """
    if not alpha >= 1:
        raise ValueError(f"alpha must be at least 1 (softmax), but is {alpha}.")
    if alpha == 1:
        return scores.softmax(dim)
    # entmax takes no half precision, and fails on NaN with an index error.
    finite = widen(scores).nan_to_num(0, 0, 0)
    if alpha == 1.5:
        weights = entmax.entmax15(finite, dim)
    elif alpha == 2:
        weights = entmax.sparsemax(finite, dim)
    else:
        weights = entmax.entmax_bisect(finite, alpha, dim)
    return weights.to(scores.dtype) + 0 * scores.detach()  # a NaN that came in goes out


def residual_attention(
    poses: Tensor, key1: Tensor, key2: Tensor, radius: Tensor, temperature: float = 4.0
) -> Tensor:
    """Let capsules attend to those that point their way (RVC, eqs. 4 and 5).

    `poses` [B, C, D] have length 1. `key1`, `key2` and `radius` (W_Φ) are [C, C].
    Returns AT [B, senders, receivers], in which each receiver's column sums to 1.
    """
    first, second = unit(key1 @ poses), unit(key2 @ poses)  # [B, C, D]
    distances = 2 - 2 * first @ second.mT  # squared, between unit vectors
    return (-distances @ radius / temperature).softmax(1)


def residual_output(
    votes: Tensor, attention: Tensor, length_weight: Tensor, pose_weight: Tensor
) -> Tensor:
    """Mix the lengths and the poses of `votes` [B, C, D] by attention (RVC, eqs. 6 to 8)."""
    evidence = attention.mT @ (length_weight @ length(votes)[..., None].to(votes.dtype))
    poses = unit(attention.mT @ (pose_weight @ votes))  # [B, C, D]
    squared = widen(evidence[..., 0]) ** 2
    return scale(poses, squared / (1 + squared))


def simplified_attention(
    u: Tensor, weight: Tensor, alpha: float = 1.5, attend: bool = True
) -> tuple[Tensor, Tensor]:
    """Route capsule types [B, N, ..., d] with one matrix [d, d] (OrthCaps, section 3.3.1).

    Returns s joined with û [B, N, ..., 2d], and the couplings [B, senders, receivers].
    Without `attend`, each type listens only to itself.
    """
    u = u.contiguous()
    predictions = u @ weight.T  # û
    maps = u.flatten(2)  # [B, N, size]: a type's whole map is its feature
    if attend:
        scores = predictions.flatten(2) @ maps.mT / math.sqrt(maps.shape[2])
        attention = normalise(scores, alpha)  # [B, receivers, senders]
    else:
        attention = identity_couplings(u)
    return torch.cat([(attention @ maps).view(u.shape), predictions], -1), attention.mT


def complete_attention(
    u: Tensor, qkv: Tensor, merge: Tensor, alpha: float = 1.5, attend: bool = True
) -> tuple[Tensor, Tensor]:
    """Route capsule types [B, N, ..., d] by multi-head attention (OrthCaps, eq. 1).

    `qkv` [3, heads, d, d] holds W_Q, W_K and W_V, and `merge` [heads, d, d] joins the heads.
    Returns s, shaped like `u`, and the couplings [B, heads, senders, receivers].

    Q, K and V are never made. All heads read their scores off one Gram matrix of the input,
    and their values and the merge fold into one matrix that every position shares.
    """
    (batch, n, *_, d), (query, key, value) = u.shape, qkv
    rows = u.movedim(1, -2).reshape(batch, -1, n * d)  # [B, positions, N·d]
    if attend:
        gram = (rows.mT @ rows).view(batch, n, d, n, d)
        bilinear = query.mT @ key / math.sqrt(rows.shape[1] * d)  # [heads, d, d]
        attention = normalise(torch.einsum("bjaic,hac->bhji", gram, bilinear), alpha)
    else:
        attention = identity_couplings(u)[:, None].expand(-1, len(merge), -1, -1)
    mixer = torch.einsum("bhji,hea->biaje", attention, merge @ value).reshape(batch, n * d, n * d)
    return (rows @ mixer).view(u.movedim(1, -2).shape).movedim(-2, 1), attention.mT


def identity_couplings(u: Tensor) -> Tensor:
    """Couple each capsule of `u` [B, N, ...] to itself alone: attention, switched off."""
    return torch.eye(u.shape[1], dtype=u.dtype, device=u.device).expand(len(u), -1, -1)
