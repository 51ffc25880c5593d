"""How a model did: its confusions, its one-page report, and the runs behind a claim."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from capslib.analysis.intervals import interval, overlap_of
from capslib.plots.backdrops import backdrop
from capslib.plots.charts import draw_lines
from capslib.plots.lettering import class_label, fit
from capslib.plots.style import BLUE, GREY, ORANGE, Picture, chart, panels, styled

MOST_NAMES = 25  # above this, an axis shows the classes' numbers
MOST_COUNTS = 12  # above this many classes, a cell is too small for its count
MOST_LARGE_COUNTS = 5  # up to this many, it holds five large digits


class Counted(Protocol):
    """What is drawn of an `Evaluation`."""

    @property
    def confusion(self) -> Tensor: ...
    @property
    def classes(self) -> list[str]: ...


def draw_confusion(axes: Axes, result: Counted) -> None:
    counts = result.confusion
    if counts.ndim != 2:
        raise ValueError("Multi-hot labels have no single confusion matrix. See result.per_class.")
    shares = counts / counts.sum(1, keepdim=True).clamp(min=1)
    axes.imshow(shares.numpy(), "Blues", vmin=0, vmax=1)
    if len(counts) <= MOST_NAMES:
        names = [class_label(name, k, 1.3) for k, name in enumerate(result.classes)]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
    if len(counts) <= MOST_COUNTS:
        size = 11 if len(counts) <= MOST_LARGE_COUNTS else 7
        for true, said in counts.nonzero().tolist():
            colour = "white" if shares[true, said] > 0.6 else "black"
            count = str(int(counts[true, said]))
            axes.text(said, true, count, ha="center", va="center", size=size, c=colour)
    axes.set(xlabel="predicted class", ylabel="true class", title="darker: more of the true class")


@styled
def confusion(result: Counted) -> Figure:
    """Plot the confusion matrix: a row for each true class, a column for each answer. Lesson 14.

    Args:
        result: What `evaluate` returns.
    """
    figure, axes = chart(4.6, width=5)
    draw_confusion(axes, result)
    return figure


def draw_layers(axes: Axes, curves: Mapping[str, Mapping[str, float]], ylabel: str) -> None:
    names = list(next(iter(curves.values())))
    if not names:
        axes.set_axis_off()
        return
    draw_lines(axes, range(len(names)), {k: list(values.values()) for k, values in curves.items()})
    if len(names) <= 6:
        axes.set_xticks(range(len(names)), [fit(name, 3.2 / len(names), rows=3) for name in names])
    axes.set(xlabel="layer", ylabel=ylabel, ylim=(-0.03, 1.03), xmargin=0.15)
    if len(curves) > 1:
        axes.legend()


@styled
def report_page(report: Any) -> Figure:
    """Lay a model's report out on one page. Lesson 17.

    Args:
        report: What `capslib.report` returns.
    """
    figure = Picture((8.3, 9.2), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(1, 2.9), squeeze=False)[:, 0]
    top.text(0.02, 0.95, fit(report.title, 7, points=13), size=13, weight="bold", va="top")
    for row, (name, text) in enumerate(report.lines().items()):
        top.text(0.02, 0.76 - 0.088 * row, name, weight="bold")
        top.text(0.21, 0.76 - 0.088 * row, text)
    top.text(0.02, 0.18, textwrap.fill(" ".join(report.notes), 125), va="top", size=8, c="0.3")
    (mistakes, attacks), (alike, routing) = bottom.subplots(2, 2, height_ratios=(1.3, 1))
    draw_confusion(mistakes, report.evaluation)
    if curves := report.robustness:
        epsilons = list(next(iter(curves.values())))
        draw_lines(attacks, epsilons, {name: list(c.values()) for name, c in curves.items()})
        attacks.set(xlabel="ε, in pixel units", ylabel="accuracy under attack", ylim=(-0.03, 1.03))
        attacks.legend()
    attacks.set_visible(bool(curves))
    draw_layers(alike, {"similar": report.similar}, "share of pairs above 0.65")
    distances = {"from uniform": report.from_uniform, "from their mean": report.across_pictures}
    draw_layers(routing, distances, "distance of the couplings")
    return figure


@styled
def seeds(runs: pd.DataFrame, metric: str = "accuracy", arms: Sequence[str] = ()) -> Figure:
    """Plot each run as a dot, and each arm's mean with its 95% confidence interval. Lesson 13.

    Args:
        runs: One row a run, with a column `arm` or `variant`.
        metric: The column to plot.
        arms: The arms to show, from the top. By default, all.
    """
    groups = runs.groupby("arm" if "arm" in runs else "variant", sort=False)[metric]
    names = list(arms or groups.groups)
    figure, axes = chart(1 + 0.3 * len(names))
    for row, name in enumerate(names):
        values = groups.get_group(name)
        mean, low, high = interval(values, overlap_of(runs))
        axes.plot([low, high], [row, row], color=GREY)
        axes.plot(values, [row] * len(values), "o", c=BLUE, alpha=0.6)
        axes.plot(mean, row, "|", color=ORANGE, markersize=14, mew=2)
    axes.set_yticks(range(len(names)), [fit(name, 3) for name in names])
    axes.set(xlabel=metric.replace("_", " "), ylim=(len(names) - 0.5, -0.5))
    if "accuracy" in metric:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    meanings = ["95% interval", "a fold" if overlap_of(runs) else "a seed", "mean"]
    figure.legend(axes.lines[:3], meanings, loc="outside upper right", ncols=3)
    return figure


@backdrop
def repeat_axes(count: int, top: float) -> Figure:
    figure, (axes,) = panels(6.4, margin=0.3)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlabel="repeat of the experiment", ylabel="gain, in points")
    axes.set(xlim=(0, count + 1), ylim=(-top, top))
    return figure


@styled
def repeats(means: Tensor, halves: Tensor, truth: float) -> Figure:
    """Plot the confidence intervals of a repeated experiment, beside the true gain. Lesson 13.

    Args:
        means, halves: Each repeat's mean gain and its interval's half-width, [repeats], in points.
        truth: The true gain.
    """
    furthest = (means.abs() + halves).nan_to_num(0, 0).max().clamp(min=max(abs(truth), 2))
    figure = repeat_axes(len(means), 2 ** float(furthest.log2().ceil()))
    (axes,) = figure.axes
    clear = means.abs() > halves
    for chosen, colour, marker in ((clear, BLUE, "o"), (~clear, GREY, "x")):
        places = chosen.nonzero()[:, 0].numpy() + 1
        axes.vlines(places, (means - halves)[chosen], (means + halves)[chosen], color=colour)
        axes.plot(places, means[chosen], marker, color=colour, markersize=4)
    axes.axhline(truth, color=ORANGE, linestyle="--")
    title = (
        f"{int(clear.sum())} of {len(means)} intervals (dots) exclude zero. Dashed: the true gain"
    )
    axes.set_title(title)
    return figure
