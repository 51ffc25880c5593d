"""`capslib site`: its parts, and in Chromium the site that CAPSLIB_SITE names. See docs/site.md."""

import functools
import http.server
import json
import math
import os
import re
import shutil
import threading
from html.parser import HTMLParser
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import numpy as np
import pytest
from ipywidgets import Checkbox, Dropdown, FloatLogSlider, FloatSlider, IntSlider, Text
from nbformat import v4
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from test_browser import CHROMIUM, QUIET

from capslib import cli
from capslib.site import build, frames, packages
from capslib.site.grids import choose_grid
from capslib.site.pages import Pages

ROOT = Path(__file__).parents[1]
LESSONS = {path.stem: nbformat.read(path, 4) for path in sorted(ROOT.glob("notebooks/*.ipynb"))}
PHONE = {"width": 390, "height": 844}


def kept(controls, stops, budget, dragged=()):
    axes = choose_grid(controls, stops, budget, dragged)
    return {name: [axis.values[i] for i in sorted(axis.kept)] for name, axis in axes.items()}


def test_the_smallest_grid_has_what_a_text_relies_on():
    controls = {
        "x": FloatSlider(0.33, min=-1, max=1, step=0.1),
        "tau": FloatLogSlider(4, base=2, min=-2, max=8),
        "picture": IntSlider(5, max=99),
        "menu": Dropdown(options=[("one", 1), ("two", 2), ("three", 3)]),
        "box": Checkbox(True),
    }
    assert kept(controls, {"x": [0.7], "picture": [40]}, 1) == {
        "x": [-1, 0.33, 0.7, 1],
        "tau": [0.25, 4, 256],
        "picture": [0, 1, 5, 40],
        "menu": [1, 2, 3],
        "box": [False, True],
    }


def test_a_grid_fills_its_budget_evenly_and_a_drag_gets_more():
    controls = {name: IntSlider(0, max=64) for name in ("x", "y", "z")}
    assert kept(controls, {}, 125) == {name: [0, 16, 32, 48, 64] for name in controls}
    sizes = [len(values) for values in kept(controls, {}, 125, ("x", "y")).values()]
    assert sizes == [10, 10, 5]
    assert kept({"x": IntSlider(2, max=4)}, {}, 125) == {"x": [0, 1, 2, 3, 4]}


@pytest.mark.parametrize(
    ("control", "stops", "message"),
    [
        (IntSlider(), {"y": [1]}, r"the controls are \['x'\]"),
        (IntSlider(max=9), {"x": [10]}, "must lie from 0 to 9"),
        (Text(), {}, "cannot show the control x"),
    ],
)
def test_a_grid_that_cannot_be_made_says_why(control, stops, message):
    with pytest.raises(ValueError, match=message):
        choose_grid({"x": control}, stops, 10, ())


GREY = """
from ipywidgets import Checkbox, IntSlider
from matplotlib.figure import Figure
from capslib.widgets import Explorer

def draw(level, red):
    return Figure((1, 1), facecolor=(float(red), level / 255, live / 255))

Explorer(draw, level=IntSlider(20, min=10, max=30, step=10), red=Checkbox(True))
"""


def test_frames_come_from_the_live_lesson_and_an_edit_outdates_them(tmp_path):
    still = v4.new_output("display_data", {"text/plain": "A widget: run this cell."})
    cells = [
        v4.new_code_cell("live = 77; open('litter', 'w').close()"),
        v4.new_code_cell(GREY, outputs=[still], metadata={"alt": 'A "<b>" square'}),
        v4.new_code_cell("raise SystemExit('nothing after the last widget runs')"),
    ]
    lesson = v4.new_notebook(cells=cells)
    path = tmp_path / "lessons" / "grey.ipynb"
    path.parent.mkdir()
    nbformat.write(lesson, path)
    frames.record_lesson(path, tmp_path / "frames", 100)
    (folder,) = (tmp_path / "frames").iterdir()
    colours = [Image.open(folder / f"{n}.webp").getpixel((5, 5))[:3] for n in range(6)]
    assert colours == [(red, level, 77) for level in (10, 20, 30) for red in (0, 255)]
    assert list(path.parent.iterdir()) == [path]

    shown = Pages(tmp_path / "pages", folder.parent).lesson("notebooks/grey.ipynb", path)
    figure = shown.cells[1].outputs[0].data["text/html"]
    assert f"{folder.name}/3.webp" in figure and "A &quot;&lt;b&gt;&quot; square" in figure
    lesson.cells[0].source = "live = 78"
    assert frames.widget_names(lesson, "grey")[1] != [folder.name]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("[a](bench.md#top)", "[a](bench.md#top)"),
        ("[a](../capslib/training/loop.py#L3)", "[a](../capslib/training/loop.py.md)"),
        ("[a](../README.md#install)", "[a](/index.md)"),
        ("[`a`](../tests/test_site.py)", "`a` (`tests/test_site.py`)"),
        ("`layers[0](x)` and $W[i](u)$", "`layers[0](x)` and $W[i](u)$"),
        ("```python\n\nlayers[0](x)\n```", "```python\n\nlayers[0](x)\n```"),
        ("[a](https://example.org/a.md)", "[a](https://example.org/a.md)"),
    ],
)
def test_a_link_leads_to_a_page_or_becomes_text(tmp_path, written, shown):
    pages = Pages(tmp_path, tmp_path)
    pages.added.add("docs/bench.md")
    assert pages.relinked("docs/page.md", written) == shown


def test_a_lesson_leaves_its_last_link_to_the_theme(tmp_path):
    kept = "Next: [a](https://example.org) says more.\n\nNext: [b](https://example.org) too."
    cell = nbformat.v4.new_markdown_cell(f"{kept}\n\nNext: [01 · Capsules](01_capsules.ipynb)")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "a.ipynb")
    shown = Pages(tmp_path, tmp_path).lesson("notebooks/a.ipynb", tmp_path / "a.ipynb")
    assert shown.cells[0].source == kept


@pytest.mark.parametrize("target", [".", "thesis.txt"])
def test_a_folder_in_use_is_left_alone(tmp_path, monkeypatch, capsys, target):
    monkeypatch.setattr("capslib.cli.site.EXTRA", ())
    (tmp_path / "thesis.txt").write_text("mine")
    assert cli.main(["site", str(tmp_path / target)]) == 1
    assert "already in use" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("extra", "flags", "message"),
    [
        ((), [], "Install Node.js"),
        ((), ["--budget=0"], "1 or more"),
        ((), ["--frames=site/frames"], "outside"),
        (("no_such_theme",), [], "the extra `site`"),
    ],
)
def test_the_command_says_what_it_lacks(tmp_path, monkeypatch, capsys, extra, flags, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("capslib.cli.site.EXTRA", extra)
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert cli.main(["site", "site", *flags]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("site/*"))


def test_every_package_is_pinned_by_its_hash():
    locked = json.loads((packages.SOURCE / "package-lock.json").read_text("utf-8"))["packages"]
    del locked[""]
    assert locked
    for package in locked.values():
        assert package["integrity"].startswith("sha512-") and "resolved" not in package


@pytest.fixture(scope="module")
def site():
    if not os.environ.get("CAPSLIB_SITE"):
        pytest.skip("set CAPSLIB_SITE to a folder that `capslib site` wrote")
    return Path(os.environ["CAPSLIB_SITE"]).resolve()


class Tags(HTMLParser):
    """A page's ids, its links, and the files that it loads."""

    def __init__(self, path):
        super().__init__()
        self.ids, self.links, self.loads = set(), set(), set()
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.ids.add(attributes.get("id"))
        for key in ("href", "src", "action"):
            if attributes.get(key):
                (self.links if tag == "a" else self.loads).add(attributes[key])


def test_every_link_leads_somewhere_and_no_page_loads_from_another_host(site):
    pages = {path: Tags(path) for path in site.rglob("*.html") if "explainer" not in path.parts}
    broken = []
    for path, tags in pages.items():
        for link in tags.links | tags.loads:
            scheme, host, name, _, anchor = urlsplit(link)
            target = Path(os.path.normpath(path.parent / unquote(name))) if name else path
            if scheme or host:
                sound = scheme == "data" or link not in tags.loads
            elif anchor and target in pages:
                sound = unquote(anchor) in pages[target].ids
            else:
                sound = target.is_file() and target.is_relative_to(site)
            if not sound:
                broken.append(f"{path.relative_to(site)}: {link}")
    assert not broken, "\n".join(broken)
    names = [f"notebooks/{name}" for name in LESSONS]
    names += [f"docs/{path.stem}" for path in ROOT.glob("docs/*.md")]
    assert {f"{name}.html" for name in names} <= pages[site / "index.html"].links


def test_the_reference_has_every_public_function_and_class(site):
    for module in ["capslib", *(f"capslib.{name}" for name in build.PACKAGES)]:
        package = import_module(module)
        links = Tags(site / "reference" / f"{module}.html").links
        listed = {link.rpartition(".")[2] for link in links}
        assert {name for name in package.__all__ if callable(getattr(package, name))} <= listed
    text = (site / "reference/capslib.functional.html").read_text("utf-8")
    assert import_module("capslib.functional").squash.__doc__[:20] in text


class SubPath(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        inside = path.startswith("/any/sub-path/")
        return super().translate_path(path.removeprefix("/any/sub-path") if inside else "/nothing")

    def log_message(self, *details):
        pass


@pytest.fixture(scope="module")
def address(site):
    handler = functools.partial(SubPath, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/any/sub-path/"
        server.shutdown()


@pytest.fixture
def page(address):
    """A phone that reaches nothing but the site. Any other request or any error fails the test."""
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())
        page = browser.new_page(viewport=PHONE, base_url=address, reduced_motion="reduce")
        page.set_default_timeout(120_000)
        page.route(re.compile(f"^(?!(blob:)?{re.escape(address.split('/any')[0])}/)"), refuse)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("response", lambda answer: answer.status >= 400 and faults.append(answer.url))
        yield page
    assert not faults


RAW_TEX = """() => {
  const article = document.querySelector("article").cloneNode(true);
  article.querySelectorAll("pre, code, .katex, script").forEach((part) => part.remove());
  return article.textContent.match(/.{0,30}(\\\\[a-z]{3,}|\\$\\S[^$\\n]*\\$|\\]\\().{0,30}/g);
}"""


def check_page(page, name):
    page.goto(f"{name}.html")
    page.evaluate("document.querySelectorAll('details').forEach((fold) => (fold.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], name
    assert page.locator(".katex-error").all_text_contents() == [], name
    assert page.locator(".math .katex").count() == page.locator(".math").count(), name
    assert page.evaluate(RAW_TEX) is None, name
    assert page.locator("article img:not([alt])").count() == 0, name


def check_widget(site, figure):
    """Every frame exists, and each control, moved by the keyboard, shows the right frame."""
    controls = json.loads(figure.get_attribute("data-widget"))["controls"]
    sizes = [len(control["labels"]) for control in controls]
    at = [control["at"] for control in controls]
    image = figure.locator("img")
    folder = site / "frames" / image.get_attribute("src").split("/")[-2]
    pictures = [(folder / f"{n}.webp").read_bytes() for n in range(math.prod(sizes))]
    numbers = np.arange(len(pictures)).reshape(sizes)
    assert controls
    for axis, control in enumerate(controls):
        lines = np.moveaxis(numbers, axis, -1).reshape(-1, sizes[axis])
        moves = any(len({pictures[n] for n in line}) > 1 for line in lines)
        assert moves or sizes[axis] == 1, f"{control['name']} changes nothing in {folder.name}"
        key = "Space" if control["kind"] == "checkbox" else "Home" if at[axis] else "End"
        at[axis] = 0 if at[axis] else sizes[axis] - 1
        figure.get_by_label(control["label"], exact=True).press(key)
        assert image.get_attribute("src").endswith(f"/{numbers[tuple(at)]}.webp")
    image.evaluate("(image) => image.decode()")


def test_every_lesson_reads_on_a_phone_and_its_widgets_move(site, page):
    for name, lesson in LESSONS.items():
        check_page(page, f"notebooks/{name}")
        prose = "\n".join(cell.source for cell in lesson.cells if cell.cell_type == "markdown")
        assert page.locator("article details").count() == prose.count("<details"), name
        assert page.locator("article img[src$='.svg']").count() == prose.count(".svg)"), name
        assert bool(page.locator(".katex").count()) == ("$" in prose), name
        alts = page.locator("article img").evaluate_all("(all) => all.map((image) => image.alt)")
        drawing = [c for c in lesson.cells if "image/png" in str(c.get("outputs"))]
        assert {cell.metadata.alt for cell in drawing if "alt" in cell.metadata} <= set(alts), name
        figures = page.locator("figure.widget").all()
        assert len(figures) == sum(map(len, frames.widget_names(lesson, name).values())), name
        for figure in figures:
            check_widget(site, figure)


def test_the_other_pages_read_on_a_phone(site, page):
    paths = [site / "index.html", *site.glob("docs/*.html"), *site.glob("course/*.html")]
    for path in [*paths, *site.glob("reference/*.html")]:
        check_page(page, path.relative_to(site).with_suffix("").as_posix())


def test_a_lesson_and_its_diagram_fit_every_width(page):
    page.goto("notebooks/02_routing_by_agreement.html")
    for width in (390, 600, 760, 900, 1020, 1100, 1320, 1450, 1600):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        box = page.locator("article a img[src$='.svg']").first.bounding_box()
        assert box["x"] + box["width"] <= width


def test_a_part_is_dragged(page):
    page.goto("notebooks/02_routing_by_agreement.html")
    figure = page.locator("figure.widget:has(.drag)").first
    drag = json.loads(figure.get_attribute("data-widget"))["drag"]
    figure.locator(".drag").hover()
    box = figure.locator(".drag").bounding_box()
    page.mouse.down()
    for corner in (0, 1):  # far beyond the top left, and then the bottom right
        page.mouse.move(box["x"] + 900 * corner - 400, box["y"] + 900 * corner - 400)
        x, y = (figure.get_by_role("slider").nth(n) for n in (0, 1))
        assert float(x.get_attribute("aria-valuetext")) == drag["places"][drag["x"]][-corner]
        assert float(y.get_attribute("aria-valuetext")) == drag["places"][drag["y"]][corner - 1]
    page.mouse.up()
    left = figure.locator("img").get_attribute("src")
    page.mouse.move(box["x"] + 1, box["y"] + 1)
    assert figure.locator("img").get_attribute("src") == left


def test_a_press_picks_up_the_part_under_it(page):
    page.goto("notebooks/02_routing_by_agreement.html")
    figure = page.locator("figure.widget:has(.drag)").first
    rests = json.loads(figure.get_attribute("data-widget"))["drag"]["handles"]["rests"]
    figure.locator(".drag").hover()
    box = figure.locator("img").bounding_box()
    for part in (3, 1):
        left, top = rests[part]
        page.mouse.click(box["x"] + left * box["width"], box["y"] + top * box["height"])
        assert figure.get_by_label("part", exact=True).input_value() == str(part)
        for slider in figure.get_by_role("slider").all():
            assert slider.get_attribute("aria-valuetext") == "0"


def test_a_widget_fits_a_phone_and_can_be_enlarged(page):
    page.goto("notebooks/02_routing_by_agreement.html")
    figure = page.locator("figure.widget").first
    image = figure.locator("img")
    assert image.bounding_box()["width"] < PHONE["width"]
    figure.get_by_label("enlarge").press("Space")
    assert image.bounding_box()["width"] == int(image.get_attribute("width"))
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_the_keyboard_alone_opens_the_menu_searches_unfolds_and_scrolls(page):
    page.goto("docs/glossary.html")
    for key in ("Tab", "Tab", "Enter", "Tab"):  # past "Skip to content", and past the title
        page.keyboard.press(key)
    expect(page.get_by_role("textbox", name="Search")).to_be_focused()
    page.keyboard.type("Householder\n")
    page.locator("ul.search a[href*='capslib.functional']").first.wait_for()
    page.locator("ul.search a[href*='07_orthogonality']").first.press("Enter")
    page.wait_for_url("**/07_orthogonality.html*")
    page.locator("summary").first.press("Enter")
    expect(page.locator("details").first).to_have_attribute("open", "")
    code = page.locator("pre[tabindex='0']:visible").first
    code.press("ArrowRight")
    page.wait_for_function("(code) => code.scrollLeft > 0", arg=code.element_handle())


def test_the_theme_follows_the_system_and_the_button(page):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    page.emulate_media(color_scheme="dark")
    page.goto("notebooks/01_capsules.html")
    assert brightness() < 50
    page.locator(".theme-toggle:visible").press("Enter")
    assert brightness() > 200
    assert page.evaluate("getComputedStyle(document.body).colorScheme") == "light"  # for diagrams
