"""Controls over a figure: the frame of every widget."""

import base64
import gc
import html
import os
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import ipywidgets
from IPython.display import display
from matplotlib.figure import Figure
from traitlets import Bytes, Unicode

from capslib.plots.backdrops import Backdrop, reusing
from capslib.plots.style import to_png

NOTES = Path(__file__).with_name("lab_notes.html").read_text("utf-8")


def data_url(png: bytes, widget: Any) -> bytes:
    return b"data:image/png;base64," + base64.b64encode(png)


class InlineImage(ipywidgets.Image):
    """A PNG that travels as a data URL, which a browser loads sooner than the usual blob."""

    value = Bytes().tag(sync=True, to_json=data_url)
    format = Unicode("png").tag(sync=True, to_json=lambda *_: "url")


class Explorer(ipywidgets.VBox):
    """A widget that redraws its figure whenever one of its controls changes.

    Args:
        draw: Makes the figure from the controls' values, which it is given by name.
        **controls: The sliders, boxes and menus, by the names of `draw`'s arguments.
    """

    drag: Any = None  # a `dragging.Drag`, if the pointer can move two of the sliders

    def __init__(self, draw: Callable[..., Figure], **controls: ipywidgets.ValueWidget) -> None:
        self.draw = draw
        self.moving = False
        self.controls = controls
        layout = {"max_width": "100%", "align_self": "flex-start"}
        self.image = InlineImage(value=self.render(), layout=layout)
        self.message = ipywidgets.HTML()
        row = ipywidgets.Box(list(controls.values()), layout={"flex_flow": "row wrap"})
        notes = ipywidgets.HTML(NOTES, layout={"margin": "0", "overflow": "visible"})
        super().__init__([row, self.message, notes, self.image])
        self.add_class("capslib-explorer")
        for control in controls.values():
            control.observe(self.redraw, "value")

    def render(self, **values: Any) -> bytes:
        """Draw the figure, and return it as a PNG. No control moves.

        Args:
            **values: Values to use in place of those controls' present ones.
        """
        # A figure is thousands of objects. If they survive a garbage collection, Python soon
        # searches its whole heap, PyTorch included, and that takes longer than several redraws.
        collecting = gc.isenabled()
        gc.disable()
        try:
            present = {name: control.value for name, control in self.controls.items()}
            return to_png(self.draw(**present | values))
        finally:
            if collecting:
                gc.enable()

    def redraw(self, change: Any = None) -> None:
        """Draw again. ipywidgets would swallow an error, so it is shown above the figure.

        Args:
            change: What ipywidgets tells an observer. It is not used.
        """
        if self.moving:
            return
        try:
            self.image.value = self.render()
            self.message.value = ""
        except Exception as error:
            self.complain(f"Could not redraw. {type(error).__name__}: {error}")

    def move(self, **values: Any) -> None:
        """Set several controls, and draw once.

        Args:
            **values: The new values, by the controls' names.
        """
        before = [control.value for control in self.controls.values()]
        self.moving = True
        try:
            for name, value in values.items():
                self.controls[name].value = value
        finally:
            self.moving = False
        if before != [control.value for control in self.controls.values()]:
            self.redraw()

    def complain(self, message: str) -> None:
        """Show a message above the figure, until the next redraw.

        Args:
            message: Plain text.
        """
        text = html.escape(message)
        self.message.value = f'<pre role="alert" style="white-space: pre-wrap">{text}</pre>'

    def _ipython_display_(self) -> None:
        """Show the live widget, and leave a still for readers who have no kernel."""
        view = {"model_id": self.model_id, "version_major": 2, "version_minor": 0}
        bundle = {
            "application/vnd.jupyter.widget-view+json": view,
            "image/png": base64.b64encode(self.image.value).decode(),
            "text/plain": "A widget: run this cell to move its controls.",
        }
        display(bundle, raw=True)
        # After a restart JupyterLab says "model not found", and ignores the still. So it gets
        # a spare, which the widget hides for as long as it lives.
        if "JPY_SESSION_NAME" in os.environ and "google.colab" not in sys.modules:
            self.add_class("capslib-with-spare")
            display({"image/png": bundle["image/png"]}, raw=True)


class QuickExplorer(Explorer):
    """An Explorer that reuses its axes. Its `draw` must return one of our plots, untouched."""

    def __init__(self, draw: Callable[..., Figure], **controls: ipywidgets.ValueWidget) -> None:
        self.backdrops: dict[Hashable, Backdrop] = {}
        for control in controls.values():
            control.style.description_width = "initial"  # or a long label is cut
            control.layout.margin = "2px 12px 2px 2px"
        super().__init__(draw, **controls)

    def render(self, **values: Any) -> bytes:
        with reusing(self.backdrops):
            return super().render(**values)
