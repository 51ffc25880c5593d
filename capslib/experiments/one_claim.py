"""Writes out the stored result of a single claim, for a lesson to discuss."""

from typing import Any

from capslib._support.names import check_name
from capslib.experiments.claims import UNJUDGED, verdicts
from capslib.experiments.judging import IDLE, NOT_MEASURED
from capslib.experiments.markdown import (
    NAMES,
    TABLES,
    Markdown,
    epochs_and_seeds,
    escaped,
    ruled_out,
    written,
)

SIZES = {"small": "capslib's small models", "paper": "models of the paper's size"}

WITHOUT_FIGURE = {  # the short forms in the column "paper" of claims.csv
    "not tested": "it does not make this comparison, which is ours",
    "images only": "it shows example images, and gives no number",
    "a curve": "it plots a curve, and gives no number",
}
MEASURES = {
    "from_uniform": "The couplings' distance from uniform",
    "across_pictures": "The couplings' variation across images",
    "zero_couplings": "The share of couplings that are exactly zero",
    "masked": "The share of capsules that pruning sets to zero",
    "removed": "The share of capsule types removed",
    "weight_error": "The baseline's distance from orthogonal weights",
    "weight_similarity": "The similarity of the baseline's filters",
}


def mechanism_sentence(c: Any) -> str:
    """Say whether the mechanism of a row of `verdicts` was at work, and by which figure."""
    if not c.mechanism:
        return "yes. It acts on every input, so it cannot be idle"
    if c.mechanism_state == NOT_MEASURED:
        return "these runs did not measure it"
    value = written(c.mechanism_measure, c.mechanism_value)
    threshold = written(c.mechanism_measure, c.mechanism_threshold)
    answer = "no" if c.mechanism_state == IDLE else "yes"
    return f"{answer}. {MEASURES[c.mechanism_measure]} is {value}, and our threshold is {threshold}"


def model_size(experiment: str) -> str:
    """Say in words which size of model an experiment's stored runs have. Lesson 13.

    Args:
        experiment: One of `list_experiments()`.
    """
    check_name(experiment, TABLES.index, "experiment")
    return SIZES[TABLES.models[experiment]]


def finding(experiment: str, claim: str, data: str | None = None) -> Markdown:
    """Give one claim's stored result as a short list, from the setting to the verdict. Lesson 13.

    Args:
        experiment: One of `list_experiments()`.
        claim: Its words, as in the column `claim` of `verdicts`.
        data: The data set. By default, the first on which the claim was tested.
    """
    rows = verdicts(experiment)
    rows = rows[~rows.verdict.isin(UNJUDGED)]
    check_name(claim, rows.claim.unique(), "tested claim")
    rows = rows[rows.claim == claim]
    data = rows.data.iloc[0] if data is None else data
    check_name(data, rows.data, "data set")
    c = rows[rows.data == data].iloc[0]

    budget = f"{c.pictures:,.0f} images of {data}, {epochs_and_seeds(c)}"
    if c.control_seeds != c.seeds:
        budget += f" ({c.control_seeds:.0f} for the baseline)"
    ours = written(c.metric, c.ours) + (f" ({c.chosen})" if c.chosen else "")
    control = f"{written(c.metric, c.control_value)} ({NAMES.get(c.control, c.control)})"
    gap = written(c.metric, c.difference, c.difference_high, "+")
    unit = " points" if c.unit == "share" else ""
    bound = f", which rules out {ruled_out(c)}" if ruled_out(c) else ""
    lines = {
        f"The paper ({TABLES.source[experiment]})": WITHOUT_FIGURE.get(c.paper, c.paper),
        "Our setting": f"{model_size(experiment)}, {budget}",
        f"Our result ({NAMES[c.metric]})": f"{ours}, against {control}",
        "Difference, with its 95% confidence interval": f"{gap}{unit}{bound}",
        "Was the mechanism at work": mechanism_sentence(c),
    }
    items = "\n".join(f"- {name}: {escaped(text)}" for name, text in lines.items())
    return Markdown(f"**Claim: {escaped(claim)}.**\n\n{items}\n- Verdict: **{c.verdict}**")
