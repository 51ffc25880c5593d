"""Lays out the lessons and the docs as Sphinx's sources, at the paths that they have in a clone."""

import html
import json
import posixpath
import re
import shutil
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from PIL import Image

import capslib
from capslib._support.paths import BUNDLED, COURSE
from capslib.site.frames import DESCRIPTION, is_widget, widget_names

# Code comes first, so that `layers[0](x)` is not taken for a link.
LINK = re.compile(
    r"(?s:```.*?```)|`[^`\n]*`|\$[^$\n]+\$"
    r"|(?P<image>!?)\[(?P<text>(?:[^\[\]]|\[[^\[\]]*\])*)\]"
    r"\((?P<path>[\w./-]+)(?P<anchor>#[^)\s]*)?\)"
)
NEXT = re.compile(r"\n\nNext: \[[^\]]*\]\([^)]*\)\Z")  # the theme links to the next page itself
LANGUAGES = {".py": "python", ".js": "javascript", ".json": "json", ".css": "css"}
TEXT = (*LANGUAGES, ".csv", ".jsonl", ".txt", ".jinja", ".html")


def shipped(name: str) -> Path | None:
    """Find a file by its path in a clone, if a wheel has it too."""
    top, _, rest = name.partition("/")
    folders = {"capslib": Path(capslib.__file__).parent, "data": BUNDLED}
    folders |= {folder: COURSE / folder for folder in ("course", "docs", "notebooks")}
    return folders[top] / rest if top in folders and (folders[top] / rest).is_file() else None


class Pages:
    """Writes pages into `folder`, and with each one whatever it links to."""

    def __init__(self, folder: Path, frames: Path) -> None:
        self.folder = folder
        self.frames = frames
        self.widgets: list[str] = []
        self.added: set[str] = set()

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, "utf-8")

    def add(self, name: str, path: Path) -> str:
        """Add a shipped file, and return the name to link to. Source code gets a page."""
        page = f"{name}.md" if path.suffix in TEXT else name
        if name in self.added:
            return page
        self.added.add(name)
        if path.suffix == ".ipynb":
            self.write(page, nbformat.writes(self.lesson(name, path)))
        elif path.suffix == ".md":
            self.write(page, self.relinked(name, path.read_text("utf-8")))
        elif path.suffix in TEXT:
            language = LANGUAGES.get(path.suffix, "text")
            fence = "~" * 8
            listing = f"{fence}{language}\n{path.read_text('utf-8')}\n{fence}\n"
            self.write(page, f"---\nnosearch: true\n---\n# `{name}`\n\n{listing}")
        else:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, self.folder / name)
        return page

    def relinked(self, name: str, markdown: str) -> str:
        """Point each link at its page. One to a file that only a clone has becomes plain text."""
        here = posixpath.dirname(name)

        def relink(link: re.Match[str]) -> str:
            if not link["path"]:
                return link[0]
            target = posixpath.normpath(posixpath.join(here, link["path"]))
            target = target.replace("course/lessons/", "notebooks/")  # as in the kit's handout
            if target == "README.md":
                return f"[{link['text']}](/index.md)"
            if not (path := shipped(target)):
                return link["text"] if target in link["text"] else f"{link['text']} (`{target}`)"
            anchor = link["anchor"] if link["anchor"] and path.suffix not in TEXT else ""
            page = posixpath.relpath(self.add(target, path), here or ".")
            return f"{link['image']}[{link['text']}]({page}{anchor})"

        return LINK.sub(relink, markdown)

    def lesson(self, name: str, path: Path) -> NotebookNode:
        """Read a lesson with its saved outputs, and put each widget in the place of its still."""
        lesson = nbformat.read(path, as_version=4)
        widgets = widget_names(lesson, path.stem)
        for index, cell in enumerate(lesson.cells):
            if cell.cell_type == "markdown":
                cell.source = self.relinked(name, NEXT.sub("", cell.source))
            alt = cell.metadata.get("alt", "The figure that the code above draws.")
            cell.metadata["mystnb"] = {"image": {"alt": alt}}
            for output in cell.get("outputs", []):
                if is_widget(output):
                    output.data = {"text/html": self.widget(widgets[index].pop(0), alt)}
                elif markdown := output.get("data", {}).get("text/markdown"):
                    output.data["text/markdown"] = self.relinked(name, markdown)
        return lesson

    def widget(self, name: str, alt: str) -> str:
        """Write a figure that shows the default frame. widgets.js adds the controls."""
        self.widgets.append(name)
        description = (self.frames / name / DESCRIPTION).read_text("utf-8")
        default = 0
        for control in json.loads(description)["controls"]:
            default = default * len(control["labels"]) + control["at"]
        with Image.open(self.frames / name / f"{default}.webp") as frame:
            size = f'width="{frame.width}" height="{frame.height}"'
        return (
            f'<figure class="widget" data-widget="{html.escape(description)}">'
            f'<img src="../frames/{name}/{default}.webp" {size} alt="{html.escape(alt)}"></figure>'
        )
