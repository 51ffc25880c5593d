"""Each equation as a plain loop over one example, with nothing taken from capslib."""

import torch


def each(function, batch, *shared):
    return torch.stack([function(example, *shared) for example in batch])


def unit(s):
    return s / (s @ s).sqrt()


def squash(s):
    return (s @ s) / (1 + s @ s) * unit(s)


def margin_loss(lengths, labels):
    total = 0
    for row, label in zip(lengths, labels, strict=True):
        for k, length in enumerate(row):
            total += max(0.9 - length, 0) ** 2 if k == label else 0.5 * max(length - 0.1, 0) ** 2
    return total / len(labels)


def householder(b):
    eye = product = torch.eye(b.shape[1], dtype=b.dtype)
    for row in b:
        product = product @ (eye - 2 * torch.outer(row, row) / (row @ row))
    return product


def prune(u, threshold):
    flat, out = u.flatten(1), list(u)
    order = sorted(range(len(u)), key=lambda i: -flat[i].norm().item())
    for rank, i in enumerate(order):
        if any(unit(flat[i]) @ unit(flat[j]) > threshold for j in order[:rank]):
            out[i] = 0 * u[i]
    return torch.stack(out)


def entmax(scores, alpha):
    """Solve Σ max((α−1)z − τ, 0)^(1/(α−1)) = 1. A last Newton step gives τ its gradient."""
    if alpha == 1:
        return scores.exp() / scores.exp().sum()
    z, power = (alpha - 1) * scores, 1 / (alpha - 1)
    low, high = z.max().item() - 1, z.max().item()
    for _ in range(55):
        tau = (low + high) / 2
        low, high = (tau, high) if ((z - tau).relu() ** power).sum() > 1 else (low, tau)
    gaps = (z - tau)[z > tau]
    tau = tau + ((gaps**power).sum() - 1) / (power * gaps ** (power - 1)).sum().detach()
    return (z - tau).relu() ** power


def mix(weight, capsules):
    return [sum(w * capsule for w, capsule in zip(row, capsules, strict=True)) for row in weight]


def residual_vector_routing(u, w, key1, key2, radius, length_weight, pose_weight, tau):
    """RVC, eqs. 1 to 8. w is [parents, d_out, children, d_in]."""
    n = range(len(w))
    votes = [squash(sum(w[j, :, i] @ u[i] for i in range(len(u)))) for j in n]
    lengths, poses = [v.norm() for v in votes], [unit(v) for v in votes]
    first, second = ([unit(k) for k in mix(key, poses)] for key in (key1, key2))
    distance = [[(first[i] - second[j]).square().sum() for j in n] for i in n]
    score = [[-sum(distance[i][k] * radius[k, j] for k in n) / tau for j in n] for i in n]
    out = []
    for j in n:
        column = entmax(torch.stack([score[i][j] for i in n]), 1)
        x = mix([column], mix(length_weight, lengths))[0]
        out.append(x**2 / (x**2 + 1) * unit(mix([column], mix(pose_weight, votes))[0]))
    return torch.stack(out)


def attend(queries, keys, values, alpha):
    rows = [torch.stack([(q * k).sum() for k in keys]) / q.numel() ** 0.5 for q in queries]
    return torch.stack(mix([entmax(row, alpha) for row in rows], values))


def simplified_attention(u, weight, alpha):
    predictions = u @ weight.T
    return torch.cat([attend(predictions, u, u, alpha), predictions], -1)


def complete_attention(u, qkv, merge, alpha):
    heads = [attend(u @ q.T, u @ k.T, u @ v.T, alpha) for q, k, v in zip(*qkv, strict=True)]
    return torch.cat(heads, -1) @ torch.cat(list(merge), 1).T


def dynamic_routing(u, w, iterations, alpha=1):
    children, parents = range(w.shape[0]), range(w.shape[1])
    logits = [[torch.zeros((), dtype=u.dtype) for _ in parents] for _ in children]
    for _ in range(iterations):
        c = [entmax(torch.stack(row), alpha) for row in logits]
        v = [squash(sum(c[i][j] * w[i, j] @ u[i] for i in children)) for j in parents]
        logits = [[logits[i][j] + w[i, j] @ u[i] @ v[j] for j in parents] for i in children]
    return torch.stack(v)


def capsule_relu(s, gain, bias, squared, eps):
    """OrthCaps, eq. 4, on a batch [B, types, D] in training mode."""
    out = []
    for t in range(s.shape[1]):
        size = s[:, t].norm(dim=1) ** (2 if squared else 1)
        normed = (size - size.mean()) / (size.var(correction=0) + 1e-5).sqrt() * gain + bias
        out.append(normed.relu()[:, None] * s[:, t] / (size[:, None] + eps))
    return torch.stack(out, 1)
