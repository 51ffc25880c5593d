"""From runs to verdicts, and from the stored results to the docs and the lessons."""

import ast
import math
import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from helpers import LESSONS
from PIL import Image
from scipy import stats

import capslib
from capslib import experiments, plots
from capslib.experiments import catalogue, list_experiments, load_results
from capslib.experiments.claims import (
    AND,
    CLAIMS,
    MATCHED,
    UNJUDGED,
    Claim,
    column,
    judge,
    with_probes,
)
from capslib.experiments.engine import describe
from capslib.experiments.judging import MECHANISMS
from capslib.experiments.markdown import TABLES, UNITS, written
from capslib.experiments.stored_runs import add_row, results_file
from capslib.experiments.study import SCALES
from scripts import write_results
from scripts.write_results import PAGES, refreshed

SETTINGS = {"data": "d", "pictures": 9, "epochs": 1, "settings": {}, "diverged": False}


def runs(validation=(), **arms):
    return pd.DataFrame(
        {
            **SETTINGS,
            "arm": arm,
            "seed": seed,
            "accuracy": value,
            "val_accuracy": dict(validation).get(arm, 0.5),
        }
        for arm, values in arms.items()
        for seed, value in enumerate(values)
    )


def claim(control="b", **settings):
    return Claim("e", "d", "text", "paper", "a", control, **settings)


@pytest.mark.parametrize(
    ("a", "expect", "verdict"),
    [
        ([0.61, 0.711, 0.812], "higher", "held"),
        ([0.61, 0.711, 0.812], "no lower", "held"),
        ([0.61, 0.711, 0.812], "lower", "did not hold"),
        ([0.5, 0.601, 0.702], "higher", "did not hold"),
        ([0.5, 0.601, 0.702], "no lower", "did not hold"),
        ([0.5, 0.601, 0.702], "lower", "held"),
        ([0.7, 0.7, 0.82], "higher", "no difference seen"),
        ([0.6, 0.7, 0.8], "no lower", "no difference seen"),
        ([0.9, math.nan, 0.9], "higher", "a run failed"),
        ([], "higher", "not run yet"),
    ],
)
def test_verdicts(a, expect, verdict):
    assert judge(claim(expect=expect), runs(a=a, b=[0.6, 0.7, 0.8]))["verdict"] == verdict


@pytest.mark.parametrize(
    ("b", "test"), [([0.6, 0.75, 0.8], stats.ttest_rel), ([0.6], stats.ttest_ind)]
)
def test_intervals_equal_scipys(b, test):
    result = judge(claim(), runs(a=(a := [0.7, 0.72, 0.9]), b=b))
    expected = test(a, b).confidence_interval()
    assert (result["difference_low"], result["difference_high"]) == pytest.approx(expected)
    assert judge(claim(), runs(a=[0.9], b=[0.1]))["verdict"] == "too few seeds"


TIE = {"a": [0.7, 0.7, 0.82], "b": [0.6, 0.7, 0.8]}


@pytest.mark.parametrize("expect", ["higher", "lower"])
def test_a_tie_gives_the_gain_that_it_rules_out(expect):
    low, high = stats.ttest_rel(*TIE.values()).confidence_interval()
    result = judge(claim(expect=expect), runs(**TIE))
    ends = (high, -low) if expect == "higher" else (-low, high)
    assert (result["gain_ruled_out"], result["loss_ruled_out"]) == pytest.approx(ends)
    assert math.isnan(judge(claim(), runs(a=[0.9, 0.91], b=[0.1, 0.11]))["gain_ruled_out"])
    table = experiments.summarise(runs(**TIE), baseline="b")
    assert list(table.gain_ruled_out) == pytest.approx([high, math.nan], nan_ok=True)


@pytest.mark.parametrize(
    ("mechanism", "ours", "theirs", "state"),
    [
        ("routing", {"from_uniform": 0.5, "across_pictures": 0.3}, {}, "at work"),
        ("routing", {"from_uniform": 0.05, "across_pictures": 0.04}, {}, "idle"),
        ("routing", {"from_uniform": 1.0, "across_pictures": 0.0}, {}, "idle"),
        ("routing", {}, {"from_uniform": 0.0}, "not measured"),
        ("sparsity", {"zero_couplings": 0.0}, {}, "idle"),
        ("pruning", {"masked": 0.4}, {"masked": 0.0}, "at work"),
        ("orthogonality", {"weight_error": 0.0}, {"weight_error": 2.0}, "at work"),
        ("orthogonality", {"weight_error": 0.0}, {"weight_error": 0.01}, "idle"),
    ],
)
def test_a_tie_says_whether_the_mechanism_was_at_work(mechanism, ours, theirs, state):
    table = pd.concat([runs(a=TIE["a"]).assign(**ours), runs(b=TIE["b"]).assign(**theirs)])
    result = judge(claim(mechanism=mechanism), table)
    assert result["mechanism_state"] == state
    assert result["verdict"] == ("mechanism idle" if state == "idle" else "no difference seen")


def test_an_idle_mechanism_hides_no_difference_that_was_seen():
    table = runs(a=[0.9, 0.91], b=[0.1, 0.11]).assign(masked=0.0)
    assert judge(claim(mechanism="pruning"), table)["verdict"] == "held"


def test_a_control_that_is_idle_by_design_leaves_the_verdict_alone():
    table = runs(**TIE).assign(masked=[0.5] * 3 + [0.0] * 3)
    summary = experiments.summarise(table, mechanism="pruning")
    assert list(summary.mechanism_state) == ["at work", "idle"]
    assert summary.verdict["b"] == "no difference seen"
    both = experiments.summarise(table.assign(masked=0.0), mechanism="pruning")
    assert both.verdict["b"] == "mechanism idle"
    with pytest.raises(ValueError, match="Did you mean 'pruning'"):
        experiments.summarise(table, mechanism="prune")


def test_new_runs_record_their_mechanisms(tiny):
    small = {"model": "capsnet", "width": 2, "types": 2, "decoder": False}
    variants = {
        "off": small | {"uniform": True, "orthogonality": "householder"},
        "pruned": small | {"prune_each": True},
        "plain": {"model": "resnet20", "width": 1, "size": 8},
    }
    own = {"zero_couplings": lambda model, data: 7}  # a user's measure keeps its name
    table = capslib.compare(variants, tiny, 1, 1, measures=own, progress=False)
    assert list(table.mechanism_state[["off", "plain"]]) == ["idle", "not measured"]
    assert table.from_uniform["off"] < 1e-6 < table.from_uniform["pruned"]
    assert table.masked["off"] == 0 < table.masked["pruned"]
    assert table.weight_error["off"] < 1e-4 < table.weight_error["pruned"]
    assert set(table.zero_couplings) == {7}


def test_every_claim_names_a_mechanism_that_exists():
    assert {c.mechanism for c in CLAIMS} - {""} == set(MECHANISMS.mechanism)
    assert set(MECHANISMS.measure) <= set(UNITS)


def test_the_best_rival_is_chosen_on_validation_data_once_all_have_run():
    table = runs({"c": 0.6}, a=[0.5, 0.5], b=[0.9, 0.9], c=[0.1, 0.1])
    assert judge(claim("b | c"), table)["control"] == "c"
    assert judge(claim("b | c | d"), table)["verdict"] == "not run yet"


def test_a_set_that_we_lack_is_judged_once_someone_runs_it():
    table, on_svhn = runs(a=[0.9, 0.91], b=[0.1, 0.11]), claim(left_out=True)._replace(data="svhn")
    assert judge(on_svhn, table)["verdict"] == "not tested here"
    assert judge(on_svhn, table.assign(data="svhn"))["verdict"] == "held"


def test_the_stored_study_is_complete_but_for_the_sets_that_it_leaves_out():
    claims = experiments.verdicts()
    left = claims[claims.verdict.isin(UNJUDGED)]
    assert set(left.verdict) == {"not tested here"}
    elsewhere = left[left.experiment != "orthcaps-accuracy"]
    assert elsewhere.data.str.startswith(("svhn", "smallnorb")).all()
    studies = catalogue.EXPERIMENTS["orthcaps-accuracy"](SCALES["laptop"])
    stored = load_results("orthcaps-accuracy")
    planned = {arm.label for study in studies for arm in study.arms}
    assert set(stored.arm[stored.data == "fashion-mnist"]) == planned


def test_novel_views_are_compared_at_equal_familiar_accuracy():
    table = runs(a=[0], b=[0])
    table["curves"] = [
        {"val_accuracy": [0.8, 1.0], "novel_accuracy": [0.1, 0.4, 0.8]},
        {"val_accuracy": [0.7, 0.85], "novel_accuracy": [0.1, 0.3, 0.55]},
    ]
    result = judge(claim(metric=MATCHED), table)
    assert (result["ours"], result["control_value"]) == pytest.approx((0.5, 0.55))


def test_similarity_is_averaged_over_the_layers_of_each_run_that_has_them():
    table = pd.DataFrame([{"similar_by_layer": [0, 0.1, 0.5]}, {"diverged": True}])
    assert list(column(table, "similar_mean")) == pytest.approx([0.2, math.nan], nan_ok=True)


def test_numbers_are_written_in_their_units():
    assert written("accuracy", 0.9, 0.912) == "90.00% ± 1.20"
    assert written("accuracy", -0.01, 0.02, "+") == "−1.00 ± 3.00"
    assert [written(m, 0.25) for m in ("similar", "weight_similarity")] == ["25.00%", "0.25"]
    assert written("queries", 68_940, 69_143, "+") == "+68,900 ± 200"
    assert written("weight_error", 2.4512e-6, 2.9124e-6) == "2.45e−06 ± 4.6e−07"


def test_every_claim_names_arms_that_exist():
    for c in CLAIMS:
        studies = {s.data: s for s in catalogue.EXPERIMENTS[c.experiment](SCALES["laptop"])}
        named = {n for x in (c.arm, c.control) for n in x.split(AND)}
        assert named <= {arm.label for arm in studies[c.data].arms}
    assert {c.experiment for c in CLAIMS} == set(list_experiments())


def test_every_stored_tie_says_what_it_rules_out_and_whether_its_mechanism_was_at_work():
    ties = experiments.verdicts().query("verdict == 'no difference seen'")
    assert len(ties) and ties.gain_ruled_out.notna().all()
    assert set(ties.mechanism_state[ties.mechanism != ""]) == {"at work"}


def test_the_trained_full_size_s_attends_sparsely_and_by_the_image():
    runs = experiments.load_results("orthcaps-ablations").query("arm == 'OrthCaps-S'")
    assert len(runs) == 3 and runs.zero_couplings.min() >= 0.1
    assert runs.across_pictures.min() > 0.1 and runs.masked.min() > 0


def test_a_probe_gives_only_the_mechanisms_that_its_arm_lacks(tmp_path):
    path = results_file("rvc-poses", "laptop", tmp_path)
    for row in runs(a=[0.7, 0.8], b=[0.5], c=[0.6]).to_dict("records"):
        own = {"from_uniform": 0.3} if row["arm"] == "b" else {}
        add_row(path, row | own | {"role": "run"})
    for arm in "ab":
        probe = {"arm": arm, "role": "probe", "seed": 0, "from_uniform": 0.02, "accuracy": 0.1}
        add_row(path, SETTINGS | probe)
    table = with_probes("rvc-poses", "laptop", tmp_path)
    assert list(table.from_uniform.fillna(-1)) == [0.02, 0.02, 0.3, -1]
    assert list(table.accuracy) == [0.7, 0.8, 0.5, 0.6]


@pytest.mark.parametrize("name", [n for n in list_experiments() if len(load_results(n))])
def test_stored_runs_follow_todays_plan_and_the_rules_of_fairness(name):
    scale, search = SCALES["laptop"], load_results(name, role="search")
    plan = {(s.data, a.label): (s, a) for s in catalogue.EXPERIMENTS[name](scale) for a in s.arms}
    stored = load_results(name)
    assert (stored.groupby("data").data_sha256.nunique() == 1).all() and not stored.diverged.any()
    for (data, label), group in stored.groupby(["data", "arm"]):
        study, arm = plan[data, label]
        assert list(group.settings) == [describe(study, arm, scale)] * len(group)
        assert len(group) >= (1 if arm.large else 3)
        assert group.pictures.min() >= (
            500 if name == "transfer" else 9_999
        )  # MNIST's classes round down
        if study.whole:  # no arm is tuned, and those that are compared share one recipe
            compared = [a for a in study.arms if a.label != "backbone"]
            assert search.empty and len({study.recipe_of(a) for a in compared}) == 1
            assert set(group.learning_rate) == {study.recipe_of(arm).learning_rate}
            assert group.pictures.min() >= 45_000
            continue
        searched = (search.data == data) & (search.arm == (arm.rate_of or arm).label)
        tries = search[searched].sort_values("learning_rate")
        assert set(group.learning_rate) == {tries.learning_rate[tries.val_accuracy.idxmax()]}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_show_the_stored_results(page):
    text = page.read_text("utf-8")
    assert "<!-- results" in text and text == refreshed(text), "run scripts/write_results.py"


def test_the_docs_plots_show_the_stored_results():
    for size, claims in write_results.by_size().items():
        with Image.open(write_results.plot_file(size)) as image:
            shown = image.info["Description"]
        assert shown == write_results.plot_text(claims), "run scripts/write_results.py"


def test_the_claims_at_the_papers_size_lead_the_page():
    page = (write_results.DOCS / "results.md").read_text("utf-8")
    lead = page[page.index("### At the papers' size") : page.index("### In small")]
    claims = [c for c in CLAIMS if TABLES.models[c.experiment] == "paper"]
    assert claims and all(claim.text in lead for claim in claims)


def test_every_experiment_has_one_section_in_the_docs():
    page = (write_results.DOCS / "experiments.md").read_text("utf-8")
    assert sorted(re.findall(r"^### `(.+)`$", page, flags=re.M)) == sorted(list_experiments())
    assert "### `transfer`" in write_results.others(page.replace("results: transfer", ""))


def test_the_forest_plot_puts_the_claims_side_to_the_right():
    table = runs(a=[0.5, 0.601, 0.702], b=[0.6, 0.7, 0.8])
    rows = [judge(claim(expect=expect), table) for expect in ("lower", "higher")]
    claims = pd.DataFrame([*rows, judge(claim("unrun"), table)])
    axes = plots.effects(claims).axes[0]
    low, high = stats.ttest_rel([50, 60.1, 70.2], [60, 70, 80]).confidence_interval()
    ends = {bar.get_label(): bar[2][0].get_segments()[0][:, 0] for bar in axes.containers}
    assert list(ends["did not hold"]) == pytest.approx([low, high])
    assert list(ends["held"]) == pytest.approx([-high, -low])
    assert len(axes.get_yticks()) == 2
    with pytest.raises(ValueError, match="speed"):
        plots.effects(claims.assign(metric="speed", unit="number"))
    with pytest.raises(ValueError, match="has an interval"):
        plots.effects(claims.tail(1))


def test_the_lessons_show_the_stored_results():
    writers = r"(?:[\w.]+\.)?((?:claims_table|arms_table|leaderboard_table|finding)\(.*\))"
    compared = 0
    for name, lesson in LESSONS.items():
        texts = {}  # a lesson may name its claim once, in a variable
        for cell in (cell for cell in lesson.cells if cell.cell_type == "code"):
            texts |= re.findall(r'^(\w+) = "(.*)"$', cell.source, re.M)
            if call := re.fullmatch(writers, ast.unparse(ast.parse(cell.source).body[-1])):
                expected = eval(call[1], vars(experiments), texts)
                assert cell.outputs[-1].data["text/markdown"] == expected, f"refresh {name}"
                compared += 1
    assert compared


def test_the_docs_have_a_row_for_every_claim():
    page = (write_results.DOCS / "experiments.md").read_text("utf-8")
    rows = [line for line in experiments.claims_table().splitlines() if line.startswith("|")]
    assert len(rows) > len(CLAIMS) and not [row for row in rows if row not in page]


def test_a_finding_gives_one_claim_with_its_data_and_its_size(monkeypatch):
    asked = ("rvc-heads", "Its attention helps", "cifar100")
    c = experiments.verdicts(asked[0]).set_index(["claim", "data"]).sort_index().loc[asked[1:]]
    text = experiments.finding(*asked)
    assert written("accuracy", c.difference, c.difference_high, "+") in text
    assert "cifar100" in text and text.endswith(f"**{c.verdict}**")
    assert set(experiments.one_claim.MEASURES) == set(MECHANISMS.measure)
    idle = experiments.finding("orthcaps-routing", "Entmax alone helps")
    assert "at work: no. The share of couplings that are exactly zero is 0.00%" in idle
    assert "3 seeds\n" in idle
    lone = experiments.finding("orthcaps-attacks", "S outlasts a CNN under PGD")
    assert "3 seeds (1 for the baseline)" in lone
    monkeypatch.setattr(experiments.one_claim, "TABLES", TABLES.assign(models="paper"))
    assert "the paper's size" in experiments.finding(*asked)
    with pytest.raises(ValueError, match="Its attention helps"):
        experiments.finding("rvc-heads", "Its atention helps")
    with pytest.raises(ValueError, match="cifar100"):
        experiments.finding(*asked[:2], "no such set")


def test_results_of_version_1_open():
    stored = load_results("transfer", "laptop", Path(__file__).parent / "stored" / "results-v1")
    assert stored.arm.tolist() == ["frozen, linear"] and 0.3 < stored.accuracy[0] < 1


def test_a_renamed_function_orphans_no_stored_run():
    scale = SCALES["laptop"]
    (study,) = catalogue.EXPERIMENTS["transfer"](scale)
    arm = study.arms[-1]
    renamed = replace(arm, carry=arm.carry._replace(start=lambda *given: None))
    assert describe(study, renamed, scale) in list(load_results("transfer").settings)


def test_every_metric_has_a_unit():
    used = {m for c in CLAIMS for m in (c.metric, c.control_metric) if m}
    used |= {m for shown in TABLES.shown for m in shown.split(AND)}
    assert {UNITS[metric] for metric in used} == {"share", "count", "number"}


def test_our_form_of_d_is_named_beside_the_papers_figure_for_that_form():
    lines = experiments.claims_table("orthcaps-accuracy").splitlines()
    row = next(line for line in lines if line.startswith("| D keeps up"))
    assert "93.19% (simplified)" in row and "89.25% ± 0.35 (OrthCaps-D simplified)" in row
