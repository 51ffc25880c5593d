"""The look of every plot, and a Figure that needs no pyplot."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from PIL import Image
from torch import Tensor

from capslib.plots.backdrops import Backdrop
from capslib.plots.lettering import FAMILY, choose_fonts
from capslib.plots.quick_png import encode_png
from capslib.plots.raster import Raster

PALETTE = sns.color_palette("colorblind")
BLUE = PALETTE[0]
ORANGE = PALETTE[1]
GREY = PALETTE[7]
LINES = ("-", "--", "-.", ":")  # so that colour is never the only cue

STYLE: Any = {
    **sns.axes_style("ticks"),
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # fixed, since finding a free place for a title is slow
    "figure.autolayout": False,  # automatic layout would double the time of a redraw
    "figure.constrained_layout.use": False,
    "figure.dpi": 100,
    "font.family": FAMILY,
    "font.size": 9,
    "legend.frameon": False,
    "text.parse_math": False,  # a class called "$5 or $10" is text
    "text.usetex": False,
}

P = ParamSpec("P")


class Picture(Figure):
    """A Figure that a notebook shows by itself."""

    def _repr_png_(self) -> bytes:
        return to_png(self)


@contextmanager
def our_style() -> Iterator[None]:
    """Like `rc_context(STYLE)`, which is slow since it copies every setting there is."""
    theirs = {key: mpl.rcParams[key] for key in STYLE}
    try:
        mpl.rcParams.update(STYLE)
        yield
    finally:
        mpl.rcParams.update(theirs)


def styled(plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Run `plot` in our style, and leave the reader's own matplotlib settings alone."""

    @wraps(plot)
    def styled_plot(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with our_style():
            figure = plot(*args, **kwargs)
            kept = figure.canvas
            choose_fonts([*kept.added(), *kept.titles] if isinstance(kept, Backdrop) else [figure])
        return figure

    return styled_plot


def panels(
    *widths: float, height: float = 2.4, gap: float = 0.7, margin: float = 0.2, below: float = 0.55
) -> tuple[Figure, list[Axes]]:
    """Lay axes out in a row, in inches, with `gap` to their left and room `below` for labels."""
    total = sum(widths) + gap * len(widths) + margin
    tall = height + (below + 0.5)  # the half inch is for titles
    figure = Picture((total, tall))
    left = gap
    for width in widths:
        axes = figure.add_axes((left / total, below / tall, width / total, height / tall))
        axes.locator_params(nbins=4)  # each tick costs a millisecond or two
        left += width + gap
    return figure, figure.axes


def chart(height: float, width: float = 6.8) -> tuple[Figure, Axes]:
    """Make one axes whose labels get the room that they need. That is too slow for a slider."""
    figure = Picture((width, height), layout="constrained")
    return figure, figure.subplots()


def to_png(figure: Figure) -> bytes:
    """Render a figure, with light compression for speed."""
    canvas = figure.canvas if isinstance(figure.canvas, Backdrop) else FigureCanvasAgg(figure)
    with our_style():
        canvas.draw()
    pixels = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    if isinstance(canvas, Backdrop):
        return encode_png(np.asarray(pixels))
    buffer = io.BytesIO()
    pixels.save(buffer, "png", compress_level=1)
    return buffer.getvalue()


def show_image(
    axes: Axes, image: Tensor, extent: Any = None, aspect: Any = "equal", **options: Any
) -> None:
    """Draw a uint8 or float image [C, H, W]: three channels as colour, others as grey."""
    pixels = image.detach().cpu() / (1 if image.is_floating_point() else 255)
    pixels = pixels.permute(1, 2, 0) if len(pixels) == 3 else pixels.mean(0)
    pixels = pixels.float().clamp(0, 1)
    axes.add_image(Raster(axes, pixels.numpy(), "gray", 0, 1, extent)).set(**options)
    axes.set_aspect(aspect)


def draw_picture(axes: Axes, image: Tensor, title: str = "") -> None:
    show_image(axes, image)
    axes.set_title(title)
    axes.set_axis_off()
