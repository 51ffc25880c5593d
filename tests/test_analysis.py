import pytest
import torch
from helpers import same_weights, small
from torch import nn
from torch.testing import assert_close

import capslib
from capslib import functional as cf
from capslib.analysis import OrthogonalityTrack, Similarity, perturb, share_above, weight_matrix
from capslib.experiments import load_tracks, record_tracks, save_tracks


def test_trace_lists_the_layers_in_order_and_changes_nothing(tiny):
    model, images = small("orthcaps-s"), tiny.val.images
    layers = capslib.trace(model, images)
    assert list(layers) == ["primary", "pruned", "routing", "flat", "output"]
    assert model.training and same_weights(model, small("orthcaps-s"))
    assert not any(module._forward_hooks for module in model.modules())
    assert_close(layers["output"].activations, model.eval()(images))
    assert_close(layers["pruned"].poses, cf.prune(layers["primary"].poses))
    assert layers["routing"].couplings.shape == (20, 16, 16)


def test_trace_works_on_any_module(tiny):
    class Rows(nn.Module):
        def forward(self, poses):
            return capslib.Capsules.from_vectors(cf.squash(poses))

    class Mine(nn.Module):
        def __init__(self):
            super().__init__()
            self.rows = Rows()

        def forward(self, images):
            return self.rows(self.rows(images[:, 0]).poses).activations

    layers = capslib.trace(Mine(), tiny.val.images)
    assert list(layers) == ["rows", "rows#2"]
    assert_close(layers["rows"].poses, cf.squash(tiny.val.images[:, 0] / 255))


@pytest.mark.parametrize("threshold", [0.2, 0.7, 1.0])
def test_similarity_counts_what_pruning_leaves(threshold):
    u = torch.randn(3, 8, 3)
    u[0, 2] = 0

    def cosines(batch):
        alive = [[c for c in picture if c.any()] for picture in batch]
        pairs = [(a, b) for cs in alive for i, a in enumerate(cs) for b in cs[i + 1 :]]
        return torch.tensor([torch.cosine_similarity(a, b, 0) for a, b in pairs])

    result, kept = Similarity(u).prune(threshold), cf.prune(u, threshold)
    assert_close(result.before, cosines(u))
    assert_close(result.after, cosines(kept))
    assert result.removed == pytest.approx(1 - kept.any(2).sum().item() / 23)
    assert share_above(torch.tensor([0.0, 0.6, 0.66, 0.9])) == 0.5


def test_perturb_nudges_one_dimension_of_the_predicted_capsule(tiny):
    model = small("rvc", decoder=True).eval()
    result, capsules = perturb(model, tiny.val.images[0]), model.capsules(tiny.val.images[:1])
    assert_close(result.offsets, torch.arange(-5, 6) * 0.05)
    assert result.pictures.shape == (16, 11, 1, 28, 28)
    assert result.label == capsules[0].norm(dim=1).argmax()
    capsules[0, result.label, 7] -= 0.2
    assert_close(
        result.pictures[7, 1], model.reconstruct(capsules, torch.tensor([result.label]))[0]
    )
    assert_close(result.pictures[3, 5], result.reconstruction)


def test_tracks_follow_training_and_survive_saving(tiny, tmp_path):
    tracks = record_tracks(tiny, epochs=2)
    save_tracks(tracks, tmp_path / "tracks.safetensors")
    loaded = load_tracks(tmp_path / "tracks.safetensors")
    assert list(loaded) == ["householder", "soft", "none"] and loaded["none"].steps == [0, 1, 2]
    assert_close(loaded["none"].errors, tracks["none"].errors)
    assert tracks["none"].errors[0] < 1e-5 < tracks["none"].errors[-1]
    assert tracks["none"].at(1) is tracks["none"].matrices[1]


def test_weight_matrix_of_any_layer():
    assert weight_matrix(small("orthcaps-d")).shape == (16, 16)
    assert OrthogonalityTrack.of(small("orthcaps-s"), "stem.0.0").at(0).shape == (32, 25)
    with pytest.raises(ValueError, match=r"Did you mean 'routing\.matrices'"):
        weight_matrix(small("orthcaps-s"), "routing.matrix")


def test_the_stored_tracks_show_the_three_kinds_apart():
    errors = {kind: track.errors for kind, track in load_tracks().items()}
    assert errors["householder"].max() < 1e-5 < errors["soft"][-1] < errors["none"][-1] / 10
