"""The parts world, drawn: each pose puts a plain shape in the plane."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from torch import Tensor

from capslib.datasets.parts import DECOY, PARTS, World, place
from capslib.layers import Capsules
from capslib.plots.backdrops import backdrop
from capslib.plots.charts import numbers
from capslib.plots.style import BLUE, ORANGE, PALETTE, Picture, panels, styled

CIRCLE = np.exp(2j * np.pi * np.linspace(0, 1, 41))
SQUARE = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
SHAPES = {  # the outline x + iy of an upright part of size 1, and how solid its filling is
    "triangle": (np.array([-0.45 - 0.25j, 0.45 - 0.25j, 0.25j]), 0.3),
    "box": (0.33 * SQUARE, 0.3),
    "bar": (0.5 * SQUARE.real + 0.035j * SQUARE.imag, 1.0),
    "arc": (0.4 * CIRCLE[20:].real + 0.3j * CIRCLE[20:].imag + 0.15j, 0.3),
    "ring": (0.38 * CIRCLE, 0.0),
    "dot": (0.21 * CIRCLE, 1.0),
}
INK = "0.15"
OWNED = [PALETTE[n] for n in (0, 1, 2, 4, 9)]  # the five that are least alike
UNOWNED = "0.65"


def draw_parts(
    axes: Axes, poses: Tensor, colours: Any, opacity: Any = 1.0, scenes: int = 1
) -> None:
    """Draw `poses` [parts, 4], type by type, with one colour and opacity for all or for each.

    They may be several `scenes`, one after another, each of them type by type.
    """
    if poses.ndim != 2 or poses.shape[1] != 4 or len(poses) % len(PARTS):
        raise ValueError(
            f"A scene is [parts, 4], with equally many parts of each of {len(PARTS)} types, "
            f"but got {list(poses.shape)}. Of a split, pass images[n, 0]."
        )
    shapes = [
        SHAPES[name] for name in PARTS for _ in range(len(poses) // len(PARTS) // scenes)
    ] * scenes
    outlines = []
    for (outline, _), (x, y, a, b) in zip(shapes, poses.tolist(), strict=True):
        placed = complex(x, y) + complex(a, b) * outline
        outlines.append(np.column_stack([placed.real, placed.imag]))
    edges = np.broadcast_to(to_rgba_array(colours), (len(poses), 4)).copy()
    edges[:, 3] = np.where(numbers(poses.any(1)), np.clip(opacity, 0, 1), 0)
    faces = edges.copy()
    faces[:, 3] *= [filling for _, filling in shapes]
    parts = PolyCollection(outlines, edgecolors=edges, facecolors=faces, linewidth=1.4)
    axes.add_collection(parts, autolim=False)


def frame(axes: Axes, reach: float, title: str) -> None:
    span = (-reach, reach)
    axes.set(xlim=span, ylim=span, xticks=[], yticks=[], title=title, aspect="equal")
    for spine in axes.spines.values():
        spine.set(visible=True, color="0.85")


@styled
def scene(
    poses: Tensor,
    ax: Axes | None = None,
    owners: Tensor | None = None,
    strengths: Tensor | None = None,
    title: str = "",
    reach: float = 2.6,
) -> Figure:
    """Draw one scene of the parts world. Lesson 01.

    Args:
        poses: [parts, 4], type by type, as in a split's `images[n, 0]`. A zero pose is left out.
        ax: Where to draw. By default in a new figure.
        owners: Each part's whole, [parts], which gives it its colour. −1 is grey.
        strengths: Each part's opacity from 0 to 1, [parts], such as its coupling coefficient.
        title: Stands above the scene.
        reach: How far the view extends from the origin.
    """
    if ax is None:
        _, (ax,) = panels(2.8, height=2.8, gap=0.2, below=0.1)
    colours: Any = INK
    if owners is not None:
        colours = [UNOWNED if n == DECOY else OWNED[n % len(OWNED)] for n in owners.tolist()]
    draw_parts(ax, poses, colours, 1.0 if strengths is None else numbers(strengths))
    frame(ax, reach, title)
    return cast(Figure, ax.figure)


@styled
def scene_row(
    poses: Tensor | Sequence[Tensor],
    titles: Sequence[str],
    owners: Tensor | Sequence[Tensor] | None = None,
    strengths: Tensor | Sequence[Tensor] | None = None,
    reach: float = 2.6,
) -> Figure:
    """Draw several scenes of the parts world side by side. Lesson 00.

    Args:
        poses, owners, strengths: For each scene, what `scene` takes.
        titles: One for each scene.
        reach: How far each view extends from the origin.
    """
    side = min(2.6, 8 / len(poses))
    figure, row = panels(*[side] * len(poses), height=side, gap=0.15, below=0.1)
    for n, (axes, title) in enumerate(zip(row, titles, strict=True)):
        owned = None if owners is None else owners[n]
        scene(poses[n], axes, owned, None if strengths is None else strengths[n], title, reach)
    return figure


def draw_ghosts(axes: Axes, layout: Tensor, votes: Tensor, colour: Any) -> None:
    ghosts = place(layout, votes[votes.any(1), None])  # [votes, types, 4]
    if len(ghosts):
        draw_parts(axes, ghosts.flatten(0, 1), colour, 0.35, len(ghosts))


@styled
def vote_ghosts(
    poses: Tensor | Sequence[Tensor],
    votes: Tensor | Sequence[Tensor],
    layout: Tensor,
    titles: Sequence[str],
    reach: float = 2.6,
) -> Figure:
    """Draw scenes side by side, and in each every vote as a blue ghost of the whole. Lesson 01.

    Args:
        poses: For each scene its parts, [parts, 4].
        votes: For each scene any number of votes for the whole's pose, [votes, 4].
        layout: The whole, as one of a world's `layouts`, [types, 4].
        titles: One for each scene.
        reach: How far each view extends from the origin.
    """
    figure = scene_row(poses, titles, reach=reach)
    for axes, cast_votes in zip(figure.axes, votes, strict=True):
        (parts,) = axes.collections
        parts.set_zorder(2)
        draw_ghosts(axes, layout, cast_votes, BLUE)
    return figure


@styled
def parse_graph(poses: Tensor, couplings: Tensor, world: World) -> Figure:
    """Draw parts below their wholes, joined by lines as thick as their couplings. Lesson 01.

    Args:
        poses: The children, [parts, 4], type by type. Each keeps its turn and its size.
        couplings: [parts, wholes], from 0 to 1, for the first few of the world's wholes.
        world: Gives the parents their shapes and names.
    """
    children, parents = couplings.shape
    width = 2.0 * children
    figure = Picture((8, 3.4))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, width + 1), ylim=(-2, 8), aspect="equal")
    axes.set_axis_off()
    row = poses.detach().clone()
    row[:, 0] = 2 * torch.arange(children) + 1
    row[:, 1] = 0
    draw_parts(axes, row, INK)
    for i, x in enumerate(row[:, 0].tolist()):
        axes.text(x, -1.6, str(i), ha="center")
    for j in range(parents):
        x = width * (j + 0.5) / parents
        colour = OWNED[j % len(OWNED)]
        draw_parts(axes, place(world.layouts[j], torch.tensor([x, 6.2, 1.3, 0])), colour)
        axes.text(x + 1.6, 6.2, world.wholes[j])
        for start, share in zip(row[:, 0].tolist(), couplings[:, j].tolist(), strict=True):
            axes.plot((start, x), (1.1, 4.7), color=colour, linewidth=3.5 * share, alpha=share)
    return figure


@backdrop
def dragging_axes() -> Figure:
    figure, row = panels(2.7, 2.7, 2.7, height=2.7, gap=0.15)
    for axes, label in zip(row, ("the parts", "their votes", "the whole"), strict=True):
        frame(axes, 3.2, "")
        axes.set_xlabel(label)
    return figure


@styled
def dragged_part(
    poses: Tensor, votes: Tensor, layout: Tensor, whole: Capsules, part: int
) -> Figure:
    """Show one part of a scene in orange, its vote among the others, and the whole. Lesson 02.

    Args:
        poses: The scene, [parts, 4].
        votes: Each part's vote for the whole, [parts, 4]. A zero vote is left out.
        layout: The whole, as one of a world's `layouts`, [types, 4].
        whole: Its pose [4], its activation, and each part's coupling coefficient to it [parts].
        part: The number of the orange part.
    """
    assert whole.couplings is not None
    figure = dragging_axes()
    left, middle, right = figure.axes
    chosen = torch.arange(len(poses)) == part
    colours = [ORANGE if orange else INK for orange in chosen]
    draw_parts(
        left, poses, colours, 0.25 + 0.15 * numbers(chosen) + 0.75 * numbers(whole.couplings)
    )
    left.set_title(f"the orange part's coupling: {whole.couplings[part]:.2f}")
    draw_ghosts(middle, layout, votes[~chosen], BLUE)
    draw_parts(middle, place(layout, votes[part]), ORANGE, 0.8)
    middle.set_title(f"its vote misses the whole by {votes[part].dist(whole.poses):.1f}")
    draw_parts(right, place(layout, whole.poses), BLUE, float(whole.activations))
    right.set_title(f"the whole's activation: {whole.activations:.2f}")
    return figure
