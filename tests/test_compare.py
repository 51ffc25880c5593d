import dataclasses
import json
import math

import pandas as pd
import pytest
from scipy import stats

import capslib
from capslib.experiments import run_variants, summarise, trial

SMALL = {"model": "resnet20", "width": 2, "size": 8}
VARIANTS = {"plain": SMALL, "capsules": SMALL | {"model": "rvc"}}


@pytest.fixture
def trainings(monkeypatch):
    """Lists the model, seed and rate of every training that starts."""
    started = []

    def train(model, data, **settings):
        started.append((model.name, settings["seed"], settings["recipe"].learning_rate))
        return capslib.train(model, data, **settings | {"progress": False})

    monkeypatch.setattr(trial, "train", train)
    return started


def test_a_row_is_what_training_by_hand_gives(tiny, trainings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = capslib.compare(VARIANTS, tiny, seeds=[4, 7], epochs=2, batch_size=16)
    model = capslib.create_model("rvc", seed=7, width=2, size=8)
    history = capslib.train(model, tiny, 2, seed=7, batch_size=16, progress=False)
    run = table.attrs["runs"][-1]
    assert run["accuracy"] == capslib.evaluate(model, tiny.test).accuracy
    assert (run["seed"], run["val_accuracy"]) == (7, history.val_accuracy[-1])
    assert list(table.index) == ["plain", "capsules"] and not list(tmp_path.iterdir())
    row = table.loc["capsules"]
    assert (row.seeds, row.data, row.recipe["epochs"]) == ((4, 7), "tiny", 2)
    assert row.device.startswith("cpu") and row.versions["capslib"] == capslib.__version__
    assert row.difference == pytest.approx(row.accuracy - table.accuracy["plain"])


def test_only_what_is_new_is_trained(tiny, trainings, tmp_path):
    def again(variants=VARIANTS, data=tiny, **settings):
        trainings.clear()
        return run_variants(
            variants, data, **{"seeds": 1, "epochs": 1} | settings, run_dir=tmp_path
        )

    first = again()
    pd.testing.assert_frame_equal(again(), first)
    assert trainings == []
    measured = again({"renamed": SMALL}, measures={"bias": lambda m, _: m.head.bias[0].item()})
    assert trainings == [] and measured.bias[0] != 0 and measured.accuracy[0] == first.accuracy[0]
    again(seeds=2)
    assert trainings == [("resnet20", 1, 0.01), ("rvc", 1, 0.01)]
    for change in ({"epochs": 2}, {"data": dataclasses.replace(tiny, test=tiny.test[:9])}):
        again(**change)
        assert len(trainings) == 2


def test_the_rate_is_chosen_on_validation_data(fashion, trainings, tmp_path):
    data = dataclasses.replace(fashion, train=fashion.train[:1500], test=fashion.test[:50])
    with pytest.warns(UserWarning, match="diverged"):
        runs = run_variants(
            {"a": SMALL}, data, 2, 1, learning_rates=[0, 1e30, 0.02], run_dir=tmp_path
        )
    assert runs.learning_rate.tolist() == [0.02, 0.02] and trainings[3:] == [("resnet20", 1, 0.02)]
    stored = [json.loads(path.read_text()) for path in tmp_path.glob("*/result.json")]
    assert [row["recipe"]["learning_rate"] for row in stored if "accuracy" in row] == [0.02, 0.02]


def test_a_diverged_arm_is_not_averaged_away(tiny, trainings):
    with pytest.warns(UserWarning, match="diverged"):
        table = capslib.compare(VARIANTS, tiny, 1, 3, learning_rate=1e30)
    assert math.isnan(table.accuracy["capsules"]) and table.verdict["capsules"] == "a run failed"


def test_intervals_equal_scipys():
    scores = {"a": [0.8, 0.85, 0.9], "b": [0.81, 0.861, 0.912], "c": [0.9, 0.8, 0.86]}
    rows = [
        {"variant": name, "seed": seed, "accuracy": values[seed]}
        for name, values in scores.items()
        for seed in ((2, 0, 1) if name == "b" else (0, 1, 2))
    ]
    table = summarise(pd.DataFrame(rows))
    b = table.loc["b"]
    assert (b.low, b.high) == pytest.approx(stats.ttest_1samp(scores["b"], 0).confidence_interval())
    paired = stats.ttest_rel(scores["b"], scores["a"]).confidence_interval()
    assert (b.difference_low, b.difference_high) == pytest.approx(paired)
    assert table.verdict.tolist() == ["baseline", "higher", "no difference seen"]
    assert summarise(pd.DataFrame(rows), baseline="b").verdict["a"] == "lower"
    assert summarise(pd.DataFrame(rows).query("seed == 0")).verdict["b"] == "too few seeds"


@pytest.mark.parametrize(
    ("variants", "settings", "message"),
    [
        (["orthcaps-s", "capsnt"], {}, "Did you mean 'capsnet'"),
        ({"a": SMALL, "b": SMALL | {"epochs": 9}}, {}, "option 'epochs'"),
        ({"a": {"width": 2}}, {}, "must be a model's name"),
        ([], {}, "at least one variant"),
        (VARIANTS, {"seeds": [1, 1]}, "no repeats"),
        (VARIANTS, {"baseline": "plane"}, "Did you mean 'plain'"),
        (VARIANTS, {"measures": {"seed": len}}, "already has a column"),
    ],
)
def test_slips_are_found_before_any_training(variants, settings, message, tiny, trainings):
    with pytest.raises(ValueError, match=message):
        capslib.compare(variants, tiny, **settings)
    assert trainings == []


def test_a_damaged_result_is_named_and_can_be_rebuilt(tiny, trainings, tmp_path):
    first = run_variants({"a": SMALL}, tiny, 1, 1, run_dir=tmp_path)
    (path,) = tmp_path.glob("*/result.json")
    path.write_text("{")
    with pytest.raises(ValueError, match=r"result\.json is damaged.*Delete it"):
        run_variants({"a": SMALL}, tiny, 1, 1, run_dir=tmp_path)
    path.unlink()
    pd.testing.assert_frame_equal(run_variants({"a": SMALL}, tiny, 1, 1, run_dir=tmp_path), first)
