"""Rewrites the docs' results from data/results: python scripts/write_results.py.

A table or a list stands between <!-- results: WHAT --> and <!-- end -->.
"""

import io
import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from capslib import plots
from capslib._support.storage import write_whole
from capslib.experiments import (
    arms_table,
    claims_table,
    leaderboard_table,
    list_experiments,
    verdicts,
)
from capslib.experiments.claims import UNJUDGED
from capslib.experiments.judging import MECHANISM_IDLE, MECHANISMS, NO_DIFFERENCE
from capslib.experiments.markdown import (
    NAMES,
    TABLES,
    escaped,
    grid,
    mechanism_cell,
    ruled_out,
    written,
)
from capslib.experiments.table_one import beside_the_papers

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", DOCS / "results.md", DOCS / "experiments.md", DOCS / "tasks.md"]
BOARDS = {
    "parts": "parts",
    "pixels": "parts-pixels",
    "overlap": "overlap",
    "fashion": "fashion-mnist-sample",
}
IN_BRIEF = {
    "proximity": "Capsules, routing by distance (proximity)",
    "em": "Capsules, EM routing",
    "dynamic": "Capsules, dynamic routing",
    "residual": "Capsules, RVC's routing",
    "complete": "Capsules, OrthCaps' complete attention",
    "self": "Capsules, self-routing",
    "transformer": "Transformer",
    "transformer, all views": "Transformer, trained on all views",
}
SIDES = {"arm": "the model under test", "control": "its baseline"}
ORDER = (
    "held",
    "did not hold",
    NO_DIFFERENCE,
    MECHANISM_IDLE,
    "too few seeds",
    "a run failed",
    *UNJUDGED,
)

# Every claim about models of the papers' size is a headline. Of the others, these are: the words
# in the docs, and the experiment, the claim and the data that they stand for.
HEADLINES = {
    "RVC beats the other routings": ("rvc-heads", "RVC beats the best rival", "fashion-mnist"),
    "RVC's attention helps": ("rvc-heads", "Its attention helps", "fashion-mnist"),
    "RVC's attention helps with 100 classes": ("rvc-heads", "Its attention helps", "cifar100"),
    "RVC knows novel views better than a CNN": (
        "rvc-viewpoints",
        "RVC knows novel views better than a CNN",
        "mnist, rotated",
    ),
    "OrthCaps' attention beats dynamic routing": (
        "orthcaps-routing",
        "Attention beats dynamic routing",
        "mnist",
    ),
    "OrthCaps-S's attention helps": ("orthcaps-routing", "Attention beats no attention", "mnist"),
    "OrthCaps-D's simplified attention helps": (
        "orthcaps-accuracy",
        "D's simplified attention helps",
        "fashion-mnist",
    ),
    "OrthCaps-D's complete attention helps": (
        "orthcaps-accuracy",
        "D's complete attention helps",
        "fashion-mnist",
    ),
    "{chosen} keeps up with far larger networks": (
        "orthcaps-accuracy",
        "D keeps up with the deep baselines",
        "fashion-mnist",
    ),
    "Capsules on a pretrained backbone beat a linear layer": (
        "transfer",
        "Capsules on it beat a linear layer",
        "cifar10, 50 a class",
    ),
}
FURTHER = {  # docs/results.md has room for these too
    "Entmax helps OrthCaps-S": ("orthcaps-routing", "Entmax alone helps", "mnist"),
    "Orthogonality helps OrthCaps-S": ("orthcaps-routing", "Orthogonality alone helps", "mnist"),
    "Pruning helps OrthCaps-S": ("orthcaps-pruning", "The mask helps S", "mnist"),
    "Capsule ReLU is best in OrthCaps-D": (
        "orthcaps-activations",
        "Capsule ReLU is best when deep",
        "cifar10",
    ),
}


@cache
def judged() -> pd.DataFrame:
    return verdicts()


def leading(headlines: dict[str, tuple[str, str, str]]) -> pd.DataFrame:
    """Return the verdicts at the papers' size, and then those of `headlines`, in its words."""
    claims = judged().assign(models=judged().experiment.map(TABLES.models))
    claims = claims[~claims.verdict.isin(UNJUDGED)]
    by_name = claims.set_index(["experiment", "claim", "data"])
    named = by_name.loc[list(headlines.values())].reset_index()
    pairs = zip(headlines, named.chosen, strict=True)
    named["claim"] = [words.format(chosen=chosen) for words, chosen in pairs]
    return pd.concat([claims[claims.models == "paper"], named], ignore_index=True)


def by_size() -> dict[str, pd.DataFrame]:
    """Split the claims of docs/results.md by the `models` of experiments.csv."""
    claims = leading(HEADLINES | FURTHER).sort_values("experiment", key=place, kind="stable")
    return {str(size): group for size, group in claims.groupby("models")}


def place(experiments: pd.Series) -> pd.Series:
    return experiments.map(list_experiments().index)


def gain(c: Any) -> str:
    return written(c.metric, c.difference, c.difference_high, "+")


def by_verdict(claims: pd.DataFrame) -> str:
    """List the claims under their verdicts, each with a link to its experiment."""
    lines = []
    for verdict in sorted(set(claims.verdict), key=ORDER.index):
        lines.append(f"- **{verdict.capitalize()}**")
        for c in claims[claims.verdict == verdict].itertuples():
            link = f"[{escaped(c.claim)}](experiments.md#{c.experiment})"
            unit = "" if c.metric == "accuracy" else f" ({NAMES[c.metric]})"
            lines.append(f"  - {link}, on {escaped(c.data)}: {gain(c)}{unit}")
    return "\n".join(lines)


def plotted(claims: pd.DataFrame) -> pd.DataFrame:
    return claims[(claims.unit == "share") & claims.difference_high.notna()]


def plot_file(size: str) -> Path:
    return DOCS / f"effects-{size}.png"


def plot_text(claims: pd.DataFrame) -> str:
    """Spell out a plot. Its file holds this too, so that a test can tell a stale one."""
    lines = (f"{c.claim}, {c.data}: {gain(c)}, {c.verdict}" for c in plotted(claims).itertuples())
    return "\n".join(lines)


def findings(size: str) -> str:
    claims = by_size()[size]
    shown = plotted(claims)
    alt = f"Forest plot of {len(shown)} effects with 95% intervals, listed below: {tally(shown)}"
    return f"![{alt}]({plot_file(size).name})\n\n{by_verdict(claims)}"


def tally(claims: pd.DataFrame) -> str:
    counts = claims.verdict.value_counts().sort_index(key=lambda names: names.map(ORDER.index))
    return "; ".join(f"{verdict}, {count}" for verdict, count in counts.items())


def all_verdicts() -> str:
    claims = judged()
    return f"The verdicts of all {len(claims)} comparisons: {tally(claims)}."


def headlines() -> str:
    header = ("Claim", "Data", "Points of accuracy gained", "Rules out", "Mechanism", "Verdict")
    rows = [
        [c.claim, c.data, gain(c), ruled_out(c), mechanism_cell(c), c.verdict]
        for c in leading(HEADLINES).itertuples()
    ]
    return f"{grid(header, rows)}\n\n{all_verdicts()}"


def parts_in_brief() -> str:
    """Cut the leaderboard down to what the README has room for."""
    lines = [line[2:-2].split(" | ") for line in leaderboard_table("parts").splitlines()]
    rows = {cells[0]: dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]}
    columns = ("Seen views", "Novel views", "Routing gains")
    kept = ([words, *(rows[arm][c] for c in columns)] for arm, words in IN_BRIEF.items())
    return grid(("Model", "Seen views", "Novel views", "Gain over no routing"), kept)


def tables_of(name: str) -> str:
    _title, claims = claims_table(name).split("\n\n", 1)
    return f"{claims}\n\n{arms_table(name)}"


def others(page: str) -> str:
    """Give a section to each experiment that has none of its own on the page."""
    names = [name for name in list_experiments() if f"<!-- results: {name} -->" not in page]
    return "\n\n".join(f"### `{n}`\n\n{TABLES.source[n]}.\n\n{tables_of(n)}" for n in names)


def thresholds() -> str:
    rows = [
        [m.mechanism, NAMES[m.measure], SIDES[m.side], written(m.measure, m.threshold)]
        for m in MECHANISMS.itertuples()
    ]
    return grid(("Mechanism", "Measure", "Taken in", "At work from"), rows)


def refreshed(text: str) -> str:
    tables: dict[str, Callable[[], str]] = {
        "paper": partial(findings, "paper"),
        "small": partial(findings, "small"),
        "headlines": headlines,
        "thresholds": thresholds,
        "parts-in-brief": parts_in_brief,
    }
    tables |= {"table1": beside_the_papers, "tally": all_verdicts, "others": partial(others, text)}
    tables |= {name: partial(tables_of, name) for name in list_experiments()}
    tables |= {key: partial(leaderboard_table, task) for key, task in BOARDS.items()}
    block = r"(<!-- results: ([\w-]+) -->\n).*?(<!-- end -->)"
    return re.sub(block, lambda m: f"{m[1]}\n{tables[m[2]]()}\n\n{m[3]}", text, flags=re.S)


def write_plots() -> None:
    for size, claims in by_size().items():
        png = io.BytesIO()
        figure = plots.effects(plotted(claims))
        figure.savefig(png, format="png", dpi=120, metadata={"Description": plot_text(claims)})
        write_whole(plot_file(size), png.getvalue())


if __name__ == "__main__":
    for page in PAGES:
        write_whole(page, refreshed(page.read_text("utf-8")).encode())
    write_plots()
