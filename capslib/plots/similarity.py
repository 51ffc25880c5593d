"""The histogram of cosines between capsules (OrthCaps, Fig. 1)."""

import numpy as np
import seaborn as sns
from matplotlib.figure import Figure

from capslib.analysis.similarity import SIMILAR, Pruned, share_above
from capslib.drawing import BLUE, ORANGE, Picture, styled

BINS = 40


@styled
def similarity_histogram(pruned: Pruned) -> Figure:
    """Lay the pairs that pruning keeps over all pairs, both as shares of all pairs."""
    figure = Picture((7.5, 3.4))
    axes = figure.add_axes((0.09, 0.14, 0.88, 0.75))
    centres = np.linspace(-1, 1, 2 * BINS + 1)[1::2]
    for when, cosines, colour in (("before", pruned.before, ORANGE), ("after", pruned.after, BLUE)):
        percent = 100 * cosines.histc(BINS, -1, 1).numpy() / max(len(pruned.before), 1)
        label = f"{when} pruning: {share_above(cosines):.1%} of pairs above {SIMILAR}"
        sns.histplot(
            x=centres, weights=percent, bins=BINS, binrange=(-1, 1), element="step",
            color=colour, alpha=0.6, label=label, ax=axes,
        )  # fmt: skip
    axes.axvline(pruned.threshold, color="black", label=f"θ = {pruned.threshold:.2f}")
    axes.axvline(SIMILAR, color="0.4", linestyle=":", label=f"{SIMILAR}, the paper's “similar”")
    axes.set(xlabel="cosine between two capsules", ylabel="% of all pairs", xlim=(-1, 1.01))
    axes.set(xticks=(-1, -0.5, 0, 0.5, 1), ylim=(0, 1.4 * axes.get_ylim()[1]))
    axes.set_title(f"{pruned.removed:.1%} of the capsules are removed", y=1)
    axes.legend(loc="upper left", frameon=True, edgecolor="none")
    return figure
