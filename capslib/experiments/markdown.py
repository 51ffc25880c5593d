"""Writes stored results as Markdown tables, for the lessons, the docs and the command line."""

import math
import os
import re
from collections.abc import Iterable
from typing import Any

from capslib.analysis.intervals import interval
from capslib.experiments.claims import AND, METRICS, UNITS, UNJUDGED, column, verdicts
from capslib.experiments.judging import NOT_MEASURED, read_table
from capslib.experiments.stored_runs import STORED, load_results

NAMES = METRICS["name"].to_dict()
TABLES = read_table("experiments.csv").set_index("experiment")


class Markdown(str):
    """Text that a notebook shows as Markdown."""

    def _repr_markdown_(self) -> str:
        return str(self)

    def __repr__(self) -> str:
        return str(self)


def escaped(text: Any) -> str:
    """Keep a cell's text from being read as Markdown, HTML or a formula."""
    line = " ".join(str(text).splitlines())
    plain = re.sub(r"[\\|`*_~\[\]<&]", r"\\\g<0>", line)
    return plain.replace("$", r"<span>\$</span>")  # MathJax pairs no "$" across a tag


def grid(header: Iterable[str], rows: Iterable[Iterable[Any]], bold: Iterable[str] = ()) -> str:
    """Write a table whose cells are all plain text. A last cell that is in `bold` is set so."""
    names = [escaped(name) for name in header]
    lines = [names, ["---"] * len(names)]
    for row in rows:
        *cells, last = map(escaped, row)
        lines.append([*cells, f"**{last}**" if last in bold else last])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def significant(value: float, digits: int, sign: str = "") -> str:
    """Round to so many digits, and write 200 where Python would write 2e+02."""
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:{sign},g}"


def fixed(mean: float, high: float, decimals: int, sign: str = "", unit: str = "") -> str:
    """Write a mean and the half-width of its interval, both to so many decimals."""
    if math.isnan(mean):
        return "–"
    text = f"{mean:{sign}.{decimals}f}{unit}".replace("-", "−")
    return text if math.isnan(high) else f"{text} ± {high - mean:.{decimals}f}"


def written(metric: str, value: float, high: float = math.nan, sign: str = "") -> str:
    """Write a value, with ± the half-width of its interval. A difference of shares is in points."""
    if UNITS[metric] == "share":
        return fixed(100 * value, 100 * high, 2, sign, unit="" if sign else "%")
    if math.isnan(value):
        return "–"
    if UNITS[metric] == "count":
        return f"{value:,.0f}"
    mean = significant(value, 3, sign)
    text = mean if math.isnan(high) else f"{mean} ± {significant(high - value, 2)}"
    return text.replace("-", "−")


def claims_table(
    *experiments: str, scale: str = "laptop", folder: str | os.PathLike[str] = STORED
) -> Markdown:
    """Give each claim a row: the paper's figure, ours, the baseline's, and the verdict. Lesson 13.

    Args:
        *experiments: Names from `list_experiments()`. With none, all of them.
        scale: "quick", "laptop" or "paper".
        folder: The `results` of `reproduce`. The default holds those that come with capslib.
    """
    header = (
        "Claim", "Data", "The paper", "Ours", "Baseline", "Difference", "Rules out",
        "Mechanism", "Verdict",
    )  # fmt: skip
    judged = verdicts(*experiments, scale=scale, folder=folder)
    bold = set(judged.verdict) - set(UNJUDGED)
    parts = []
    for name, claims in judged.groupby("experiment", sort=False):
        parts.append(f"**{TABLES.source[name]}** (`capslib reproduce {name}`)")
        parts.append(grid(header, map(claim_row, claims.itertuples()), bold))
    return Markdown("\n\n".join(parts))


def epochs_and_seeds(c: Any) -> str:
    epochs = "1 epoch" if str(c.epochs) == "1" else f"{c.epochs} epochs"
    seeds = "1 seed" if c.seeds == 1 else f"{c.seeds:.0f} seeds"
    return f"{epochs}, {seeds}"


def claim_row(c: Any) -> list[str]:
    if c.verdict in UNJUDGED:
        return [c.claim, c.data, c.paper, "", "", "", "", "", c.verdict]
    data = f"{c.data}: {c.pictures:,.0f} images, {epochs_and_seeds(c)}"
    ours = written(c.metric, c.ours, c.high)
    if c.metric != "accuracy":
        ours += f" ({NAMES[c.metric]})"
    if c.chosen:
        ours += f" ({c.chosen})"
    control = f"{written(c.metric, c.control_value)} ({NAMES.get(c.control, c.control)})"
    gap = written(c.metric, c.difference, c.difference_high, "+")
    return [c.claim, data, c.paper, ours, control, gap, ruled_out(c), mechanism_cell(c), c.verdict]


def ruled_out(c: Any) -> str:
    """Say what an interval that holds zero still excludes. A claim of a match fears a loss."""
    if math.isnan(c.gain_ruled_out):
        return ""
    gain, loss = (written(c.metric, x, sign="+")[1:] for x in (c.gain_ruled_out, c.loss_ruled_out))
    return f"a gain above {gain}" + (f", a loss above {loss}" if c.expect == "no lower" else "")


def mechanism_cell(c: Any) -> str:
    """Say whether the claim's mechanism was at work, and by which figure."""
    if not c.mechanism:
        return "acts by construction"
    if c.mechanism_state == NOT_MEASURED:
        return f"{c.mechanism} {NOT_MEASURED}"
    whose = "the baseline's " if c.mechanism_side == "control" else ""
    figure = (
        f"{whose}{NAMES[c.mechanism_measure]} {written(c.mechanism_measure, c.mechanism_value)}"
    )
    return f"{c.mechanism} {c.mechanism_state} ({figure})"


def arms_table(
    experiment: str, scale: str = "laptop", folder: str | os.PathLike[str] = STORED
) -> Markdown:
    """Give each arm that has run a row: its seeds, its rate, and its main measures. Lesson 10.

    Args:
        experiment: One of `list_experiments()`.
        scale: "quick", "laptop" or "paper".
        folder: The `results` of `reproduce`. The default holds those that come with capslib.
    """
    runs = load_results(experiment, scale, folder)
    if runs.empty:
        return Markdown(f"`{experiment}` has no runs at this scale yet.")
    metrics = TABLES.shown[experiment].split(AND)
    rows = []
    for (data, arm), group in runs.groupby(["data", "arm"]):
        mean, _, high = interval(column(group, "accuracy"))
        rest = [written(m, column(group, m).mean(skipna=False)) for m in metrics]
        rate = f"{group.learning_rate.iloc[0]:g}"
        rows.append([data, arm, len(group), rate, written("accuracy", mean, high), *rest])
    header = ("data", "arm", "seeds", "rate", "accuracy", *(NAMES[m] for m in metrics))
    return Markdown(grid(header, rows))
