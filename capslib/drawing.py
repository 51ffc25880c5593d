"""The look of every picture, and a Figure that needs no pyplot."""

import io
from collections.abc import Callable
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

PALETTE = sns.color_palette("colorblind")
BLUE, ORANGE, GREEN, RED = PALETTE[:4]
GREY = PALETTE[7]

STYLE: Any = {
    **sns.axes_style("ticks"),
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.autolayout": False,  # automatic layout would double the time of a redraw
    "figure.constrained_layout.use": False,
    "figure.dpi": 100,
    "font.family": "DejaVu Sans",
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


def styled(plot: Callable[P, Figure]) -> Callable[P, Figure]:
    """Run `plot` in our style, and leave the reader's own matplotlib settings alone."""

    @wraps(plot)
    def styled_plot(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(STYLE):
            return plot(*args, **kwargs)

    return styled_plot


def to_png(figure: Figure) -> bytes:
    """Render a figure, with light compression for speed."""
    canvas, buffer = FigureCanvasAgg(figure), io.BytesIO()
    with mpl.rc_context(STYLE):
        canvas.draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).save(buffer, "png", compress_level=2)
    return buffer.getvalue()


def show_image(axes: Axes, image: Tensor, **options: Any) -> None:
    """Draw a uint8 or float picture [C, H, W]: three channels as colour, others as grey."""
    pixels = image.detach().cpu() / (1 if image.is_floating_point() else 255)
    pixels = pixels.permute(1, 2, 0) if len(pixels) == 3 else pixels.mean(0)
    axes.imshow(
        pixels.float().clamp(0, 1).numpy(),
        "gray",
        vmin=0,
        vmax=1,
        interpolation="nearest",
        **options,
    )
