"""Every experiment at the quick scale, on small files in the official formats."""

import dataclasses
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from math import nan
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import same_weights
from official import WRITERS, publish

import capslib
from capslib.experiments import (
    arms_table,
    catalogue,
    claims_table,
    list_experiments,
    load_results,
    reproduce,
    stored_runs,
    timing,
    trial,
    verdicts,
)
from capslib.experiments.claims import UNJUDGED, column
from capslib.experiments.engine import Bench
from capslib.experiments.papers.orthcaps_arms import seven
from capslib.experiments.search import Search
from capslib.experiments.study import SCALES, Arm, Study
from capslib.experiments.viewpoints import VIEWS

WHOLE_SETS = {"fashion-mnist": 55_000, "cifar10": 45_000}  # their training images


@pytest.fixture
def quick(tmp_path, server, monkeypatch):
    for name in WRITERS:
        publish(name, server, monkeypatch)
    monkeypatch.chdir(tmp_path)
    return lambda name, **settings: reproduce(name, "quick", progress=False, **settings)


@pytest.mark.parametrize("name", list_experiments())
def test_an_experiment_runs_and_feeds_its_claims(name, quick, monkeypatch):
    """All arms run on the first data set, and on each other set two arms do."""
    monkeypatch.setattr(timing, "seconds_per_image", lambda *arguments: 0)
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *args, **kwargs: None)
    first, *others = catalogue.EXPERIMENTS[name](SCALES["quick"])
    runs = quick(name, data=first.data)
    assert sorted(runs.arm) == sorted(arm.label for arm in first.arms)
    claims = verdicts(name, scale="quick", folder="data/results").query("data == @first.data")
    assert len(claims) and not claims.verdict.isin(UNJUDGED).any()
    for metric in set(claims.metric) - {"novel at equal familiar"}:
        assert column(runs, metric).notna().any(), metric
    for study in others:
        runs = quick(
            name,
            data=study.data,
            arms=[study.arms[0].label, study.arms[-1].label][: 1 + name.startswith("rvc")],
        )
    assert runs.data.nunique() == 1 + len(others) and runs.accuracy.between(0, 1).all()
    assert first.arms[0].label in arms_table(name, "quick", "data/results")
    assert claims.claim.iloc[0] in claims_table(name, scale="quick", folder="data/results")


@pytest.mark.parametrize("name", list_experiments())
@pytest.mark.parametrize("scale", ["laptop", "paper"])
def test_the_larger_scales_are_fair_and_their_models_can_be_built(name, scale):
    seen = set()
    for study in catalogue.EXPERIMENTS[name](SCALES[scale]):
        assert len({arm.label for arm in study.arms}) == len(study.arms)
        if study.whole and scale == "laptop":  # as many images pass as in 5 epochs of 10,000
            stages = 2 if any(arm.label == "backbone" for arm in study.arms) else 1
            assert stages * study.recipe.epochs * WHOLE_SETS[study.data] >= 50_000
        else:
            assert study.recipe.epochs >= (5 if scale == "laptop" else 60)
        for arm in (
            a for a in study.arms if a.label not in seen and not a.model.startswith("timm")
        ):
            with torch.device("cpu" if name == "orthcaps-filters" else "meta"):  # QR needs values
                model = capslib.create_model(arm.model, **arm.options)
            if scale == "laptop":
                assert arm.large == (capslib.analysis.count_parameters(model) > 4e6)
            seen.add(arm.label)


def test_a_whole_study_takes_every_image_but_at_the_quick_scale(fashion):
    study = Study("fashion-mnist-sample", [], capslib.Recipe(), whole=True)
    few = dataclasses.replace(SCALES["laptop"], pictures=(100, 100, 100))
    assert len(study.load(few).train) == len(fashion.train)
    assert len(dataclasses.replace(study, whole=False).load(few).train) == 100
    assert len(study.load(SCALES["quick"]).train) == 20


def test_it_says_how_long_and_resumes_even_without_its_run_folder(quick, capsys, monkeypatch):
    assert quick("orthcaps-redundancy", dry_run=True).empty and not Path("runs").exists()
    assert "3 runs to go, about" in capsys.readouterr().err
    first = quick("orthcaps-redundancy", arms="CapsNet")
    shutil.rmtree("runs")
    runs = quick("orthcaps-redundancy", arms="CapsNet", seeds=[0, 4])
    assert "1 run to go" in capsys.readouterr().err and len(list(Path("runs").iterdir())) == 1
    assert runs.seed.tolist() == [0, 4] and runs.seconds[0] == first.seconds[0]
    monkeypatch.setitem(SCALES, "quick", dataclasses.replace(SCALES["quick"], epochs=2))
    assert quick("orthcaps-redundancy", arms="CapsNet").epochs.tolist() == [2, 1]


def test_it_warns_before_it_adds_to_runs_on_other_pictures(quick, recwarn):
    (stored,) = quick("orthcaps-redundancy", arms="CapsNet").data_sha256
    quick("orthcaps-redundancy", dry_run=True)
    assert not [w for w in recwarn if "other images" in str(w.message)]
    path = Path("data/results/quick/orthcaps-redundancy.jsonl")
    path.write_text(path.read_text().replace(stored, "0" * 16))
    with pytest.warns(UserWarning, match=r"runs of \['CapsNet'\] on mnist had other images"):
        quick("orthcaps-redundancy", dry_run=True)


def test_the_estimate_counts_a_backbone_until_the_run_folder_has_it(quick, monkeypatch):
    timed = []
    monkeypatch.setattr(timing, "estimate", lambda *given: timed.append(given[1:]) or 0)

    def counted(name, **settings):
        timed.clear()
        quick(name, data="cifar10", **settings)
        return [(arm.label, seeds) for arm, seeds in timed]

    assert counted("rvc-attacks", arms="RVC", dry_run=True) == [("RVC", [0]), ("backbone", [0])]
    assert not Path("runs").exists()
    assert counted("rvc-heads", arms=["backbone", "linear"]) == [("backbone", [0]), ("linear", [0])]
    later = {"arms": ["RVC", "EM"], "seeds": [0, 1], "dry_run": True}
    assert counted("rvc-heads", **later) == [("EM", [0, 1]), ("RVC", [0, 1]), ("backbone", [1])]
    shutil.rmtree("runs")
    assert counted("rvc-heads", **later)[-1] == ("backbone", [0, 1])


def test_the_estimate_does_not_measure_a_backbone_that_is_only_groundwork(quick, monkeypatch):
    monkeypatch.setattr(timing, "seconds_per_image", lambda *given: 1)
    scale = SCALES["quick"]
    study = catalogue.EXPERIMENTS["rvc-attacks"](scale)[0]
    bench = Bench(study, scale, Search(), Path("none"), Path("runs"), torch.device("cpu"), False)
    head = study.arms[0]
    training = len(bench.data(0).train) + len(bench.data(0).val) / 3
    assert timing.estimate(bench, head.after, [0]) == pytest.approx(training)
    assert timing.estimate(bench, head, [0]) > training + study.passes


def test_heads_share_one_backbone_and_only_a_frozen_one_stays(quick):
    quick("rvc-heads", data="cifar10", arms=["linear", "RVC"])
    models = [capslib.load_model(path) for path in Path("runs").glob("*/weights.safetensors")]
    assert len(models) == 3 and all(same_weights(m.backbone, models[0].backbone) for m in models)
    quick("rvc-attacks", arms="RVC", run_dir="tuned")
    first, second = map(capslib.load_model, Path("tuned").glob("*/weights.safetensors"))
    assert not same_weights(first.backbone, second.backbone)


@pytest.mark.parametrize(
    ("peak", "tried"),
    [
        (1e-2, [3e-3, 1e-2, 3e-2]),
        (3e-4, [1e-4, 3e-4, 1e-3, 3e-3, 1e-2]),
        (0.2, [3e-3, 1e-2, 3e-2, 1e-1]),
        (3e-5, [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2]),
    ],
)
def test_the_search_climbs_on_validation_accuracy(peak, tried, quick, monkeypatch):
    def train(model, data, recipe, **settings):
        history = capslib.train(model, data, recipe=recipe, **settings)
        history.val_accuracy[-1] = min(recipe.learning_rate / peak, peak / recipe.learning_rate)
        if peak == 3e-5 and recipe.learning_rate > 5e-4:  # at chance, with a false peak
            history.val_accuracy[-1] = 0.02 + 0.01 * (recipe.learning_rate == 1e-2)
        return history

    arms = [Arm("a", "resnet20")]
    study = Study("mnist", arms, capslib.Recipe(epochs=6), lambda *given: {"accuracy": 0})
    monkeypatch.setattr(trial, "train", train)
    monkeypatch.setitem(catalogue.EXPERIMENTS, "mine", lambda scale: [study])
    monkeypatch.setitem(
        SCALES, "quick", dataclasses.replace(SCALES["quick"], rates=SCALES["laptop"].rates)
    )
    runs, search = quick("mine"), load_results("mine", "quick", "data/results", "search")
    assert search.learning_rate.tolist() == tried and set(search.epochs) == {2}
    assert runs.learning_rate.tolist() == [min(peak, 0.1)] and "accuracy" not in search


def test_an_ensemble_takes_the_rate_that_one_member_finds(quick, monkeypatch):
    def train(model, data, recipe, **settings):
        history = capslib.train(model, data, recipe=recipe, **settings)
        history.val_accuracy[-1] = 0.9 if recipe.learning_rate == 3e-3 else 0.5
        return history

    scale = dataclasses.replace(SCALES["quick"], rates=(3e-3, 1e-2))
    one = Arm("one", "resnet20")
    study = Study("mnist", [one, seven(scale, "many", one)], capslib.Recipe(1), lambda *given: {})
    monkeypatch.setattr(trial, "train", train)
    monkeypatch.setitem(catalogue.EXPERIMENTS, "mine", lambda scale: [study])
    monkeypatch.setitem(SCALES, "quick", scale)
    assert quick("mine", arms="many").learning_rate.tolist() == [3e-3]  # the recipe's is 0.01
    assert load_results("mine", "quick", "data/results", "search").arm.tolist() == ["one", "one"]


def test_held_out_views_are_only_in_the_test_split(tiny):
    for name in ("mnist, rotated", "mnist, affNIST-style"):
        data = VIEWS[name](tiny)
        novel = data.test.meta["novel"]
        assert torch.equal(data.test.labels[novel], tiny.test.labels) and len(novel) == 40
        assert not torch.equal(data.test.images[novel], data.test.images[~novel])
        assert data.train.meta["rotation"].abs().max() <= (30 if "rotated" in name else 0)


def row(seed):
    return {"data": "d", "arm": "a", "role": "run", "seed": seed}


def test_jobs_that_share_a_results_file_lose_no_row(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seed: stored_runs.add_row(tmp_path / "r.jsonl", row(seed)), range(24)))
    assert [r["seed"] for r in stored_runs.read_rows(tmp_path / "r.jsonl")] == list(range(24))


def test_an_undefined_measure_is_stored_as_null(tmp_path):
    measured = {"a": float("nan"), "b": float("inf"), "c": 0.0, "d": {"e": [1, float("nan")]}}
    stored_runs.add_row(tmp_path / "r.jsonl", row(0) | measured)
    text = (tmp_path / "r.jsonl").read_text()
    assert '"a": null, "b": null, "c": 0.0, "d": {"e": [1, null]}' in text


def test_a_null_in_a_list_is_read_as_undefined():
    shares, curves = [[0.1, 0.3], [0.1, None], None], [{"loss": [x]} for x in (0.2, None, None)]
    runs = pd.DataFrame({"similar_by_layer": shares, "curves": curves})
    for metric in ("similar_mean", "loss"):
        assert column(runs, metric).tolist() == pytest.approx([0.2, nan, nan], nan_ok=True)


@pytest.mark.parametrize(
    ("line", "message"),
    [("{", "Line 2 of .* is damaged"), (json.dumps(row(1) | {"format_version": 9}), "Upgrade")],
)
def test_a_bad_results_file_is_named_and_kept(line, message, tmp_path):
    stored_runs.add_row(path := tmp_path / "r.jsonl", row(0))
    path.write_text(text := path.read_text() + line)
    with pytest.raises(ValueError, match=message):
        stored_runs.add_row(path, row(2))
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "rvc-head"}, "Did you mean 'rvc-heads'"),
        ({"scale": "labtop"}, "Did you mean 'laptop'"),
        ({"data": ["cifar"]}, "Did you mean 'cifar10'"),
        ({"arms": ["rvc"]}, "Unknown arm"),
    ],
)
def test_slips_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        reproduce(**{"name": "rvc-heads"} | settings)
