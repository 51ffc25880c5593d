"""Each widget, driven from Python."""

import base64
import gc
import io
import re
from urllib.request import urlopen

import matplotlib as mpl
import numpy as np
import pytest
import torch
from helpers import noise, small
from ipywidgets import IntSlider
from matplotlib.backends.backend_agg import RendererAgg
from PIL import Image

import capslib
from capslib import plots, widgets
from capslib.analysis import OrthogonalityTrack, Similarity, share_above
from capslib.analysis.perturbation import Perturbations
from capslib.plots.style import to_png


def pixels(widget):
    assert widget.message.value == ""
    return np.asarray(Image.open(io.BytesIO(widget.image.value)))


def figure_of(widget):
    return widget.draw(**{name: control.value for name, control in widget.controls.items()})


def assert_moves(widget, control, value):
    before, start = pixels(widget), widget.controls[control].value
    widget.controls[control].value = value
    assert pixels(widget).shape != before.shape or (pixels(widget) != before).any(2).mean() > 0.005
    widget.controls[control].value = start
    assert np.array_equal(pixels(widget), before)


MOVES = {
    "perturbation": {"picture": 7, "reach": 0.3, "every": True},
    "similarity": {"threshold": 0.4, "layer": "flat"},
    "orthogonality": {"step": 0},
    "squash": {"length": 0.5, "angle": -120},
    "margins": {"upper": 0.6, "lower": 0.4, "weight": 1.0},
    "mirror": {"first": 60, "second": 20, "both": False},
    "agreement": {"iteration": 6},
    "drag_part": {"part": 1, "x": -1.0, "y": -1.0, "measure": "dot product"},
    "iterations": {"iteration": 9, "picture": 3},
    "competition": {"iteration": 0, "start": 30, "sharpness": 0},
    "rivals": {"x": -1.5, "y": -1.5, "iteration": 1},
    "temperature": {"tau": 0.125, "picture": 5, "attention": False},
    "pruning": {"threshold": 0.2},
    "sparsity": {"alpha": 2.5, "layer": 2, "picture": 3, "receiver": 5},
    "depth": {"activation": "capsule-relu", "shortcuts": False},
    "follow": {"layer": "output", "picture": 3},
    "similarity_by_depth": {"limit": 0.2},
    "attack": {"epsilon": 0.1, "picture": 3},
    "separation": {"first": 0, "second": 4, "offset": 4, "example": 5},
    "luck": {"gain": 1.0, "spread": 0.1, "seeds": 10},
    "turn": {"angle": -60, "picture": 3},
}


@pytest.mark.parametrize("name", sorted(set(widgets.__all__) - {"Explorer"}))
def test_every_control_changes_the_picture(name, monkeypatch):
    widget, moves = getattr(widgets, name)(), MOVES[name]
    assert set(moves) == set(widget.controls)
    for control, value in moves.items():
        assert_moves(widget, control, value)
    monkeypatch.setattr("capslib.plots.backdrops.Stamping", RendererAgg)  # it has its own test
    widget.backdrops.clear()
    widget.redraw()
    figure = figure_of(widget)
    afresh = np.asarray(Image.open(io.BytesIO(to_png(figure)))).astype(int)
    assert (abs(afresh - pixels(widget)) > 60).any(2).mean() < 0.004  # data may cover an axis
    for text in [*figure.texts, *(text for axes in figure.axes for text in axes.texts)]:
        assert figure.bbox.contains(*text.get_window_extent().p1), f"{text} is off the picture"


def upload(widget, content):
    """Do what the browser does. test_browser.py presses the real button."""
    widget.upload.children[-1].value = "0," + base64.b64encode(content).decode()


def png_of(image):
    buffer = io.BytesIO()
    Image.fromarray(image[0].numpy()).convert("RGBA").save(buffer, "png")
    return buffer.getvalue()


@pytest.mark.parametrize("name", [name for name, moves in MOVES.items() if "picture" in moves])
def test_an_upload_is_shown_like_any_other_picture(name, tiny):
    models = {"iterations": "capsnet", "perturbation": "capsnet"}
    model, mine = small(models.get(name, "rvc")).eval(), tiny.test.images[:1]
    model = capslib.load_model("orthcaps-d/fashion-mnist") if name == "sparsity" else model
    model, split = ({"mine": model} if name == "attack" else model), tiny.val[:3]
    widget = getattr(widgets, name)(model, split)
    before = pixels(widget)
    widget.controls["picture"].value = 2
    upload(widget, png_of(mine[0]))
    guess = capslib.evaluate(
        model["mine"] if name == "attack" else model, tiny.test[:1]
    ).predictions
    same = capslib.Split(torch.cat([mine, split.images[1:]]), torch.cat([guess, split.labels[1:]]))
    shown = pixels(widget)
    assert np.array_equal(shown, pixels(getattr(widgets, name)(model, same)))
    assert not np.array_equal(shown, before) and torch.equal(split.images, tiny.val.images[:3])
    widget.invert.value = True
    assert not np.array_equal(pixels(widget), shown)
    upload(widget, b"<b>no picture")
    assert "Could not use that image: it is damaged" in widget.message.value


@pytest.mark.parametrize("name", [name for name, moves in MOVES.items() if "picture" in moves])
def test_an_upload_leaves_the_sliders_last_image_as_it_was(name, fashion):
    models = {"iterations": "capsnet", "perturbation": "capsnet", "sparsity": "orthcaps-s"}
    widget = getattr(widgets, name)(small(models.get(name, "rvc")).eval(), fashion.val[:250])
    slider = widget.controls["picture"]
    slider.value = slider.max
    before = pixels(widget)
    upload(widget, png_of(fashion.val.images[0]))  # the same image, so that accuracies stay
    widget.label.value = int(fashion.val.labels[0])
    assert slider.value == 0
    slider.value = slider.max
    assert np.array_equal(pixels(widget), before)


def test_the_image_travels_as_a_data_url_and_stays_a_png_in_python():
    image = widgets.squash().image
    sent = image.get_state()
    assert image.format == "png" and image.value.startswith(b"\x89PNG")
    assert sent["format"] == "url" and urlopen(sent["value"].decode()).read() == image.value


def test_an_upload_keeps_the_attacks_models_and_takes_a_true_class(tiny):
    rivals = {"first": small("rvc").eval(), "second": small("resnet20").eval()}
    rivals["first"].classes = tiny.classes
    widget = widgets.attack(rivals, tiny.val[:3])
    (caption,) = figure_of(widget).axes[0].texts
    assert caption.get_text().split() == f"true class: {tiny.classes[tiny.val.labels[0]]}".split()
    rivals["third"] = small("resnet20")  # as lesson 11 does further down
    upload(widget, png_of(tiny.test.images[0]))
    widget.label.value = 8
    *images, curves = figure_of(widget).axes
    assert [axes.get_title().split()[0] for axes in images] == ["first", "second"]
    assert len(curves.get_legend_handles_labels()[1]) == 2
    assert images[0].texts[0].get_text() == "true class: " + tiny.classes[8]


@pytest.mark.parametrize("make", [widgets.attack, widgets.similarity_by_depth])
def test_a_widget_for_several_models_takes_one_by_name_file_or_itself(make, tiny, tmp_path):
    name = "orthcaps-s/fashion-mnist"
    model = capslib.load_model(name)
    capslib.save_model(model, tmp_path / "mine.safetensors")

    def curve(models):
        return figure_of(make(models, tiny.val[:8])).axes[-1].lines[0].get_ydata().tolist()

    expected = curve({"mine": model})
    assert curve(name) == curve(model) == curve(tmp_path / "mine.safetensors") == expected


@pytest.mark.parametrize(("step", "shown", "error"), [(9, 10, 6), (4, 0, 0), (13, 10, 6)])
def test_a_gram_matrix_is_the_nearest_snapshot_and_says_its_step(step, shown, error):
    track = OrthogonalityTrack()
    track.steps = [0, 10, 20]
    track.matrices = [scale * torch.eye(4) for scale in (1, 2, 3)]
    widget = widgets.orthogonality(track)
    widget.controls["step"].value = step
    curves, gram = figure_of(widget).axes
    assert gram.texts[0].get_text() == "model"
    assert gram.get_title() == f"at step {shown}\n‖WᵀW − I‖ = {error}"
    assert curves.lines[-1].get_xdata()[0] == shown


@pytest.mark.parametrize(
    ("routing", "place", "iterations", "kept"),
    [
        ("dynamic", -1, 10, False),
        ("inverted", -1, 10, False),
        ("dynamic", -2, 5, True),
        ("inverted", -2, 2, True),
        ("EM", -1, 10, False),
        ("EM", -2, 10, False),
    ],
)
def test_the_outlier_goes_where_lesson_03_says(routing, place, iterations, kept):
    widget = widgets.rivals()
    figure = widget.draw(x=place, y=place, iteration=iterations)
    (title,) = [axes.get_title() for axes in figure.axes if axes.get_title().startswith(routing)]
    percent = int(title.split()[-1].removesuffix("%"))
    assert percent > 85 if kept else percent < 15


def test_the_grid_shows_four_named_rows_whose_ends_differ_plainly():
    grid = figure_of(widgets.perturbation()).axes[-1]
    names = [text.get_text().split() for text in grid.texts[7:]]
    assert len({name[1] for name in names}) == len({name[2] for name in names}) == len(names) == 4
    tiles = np.asarray(grid.images[0].get_array()).reshape(4, 29, 7, 29)[:, :28, :, :28]
    change = np.linalg.norm(tiles[:, :, 0] - tiles[:, :, -1], axis=(1, 2))
    assert (change > 0.25 * np.linalg.norm(tiles[0, :, 3])).all()


def test_the_grid_can_show_the_papers_rows_and_columns():
    grid = widgets.perturbation().draw(picture=0, reach=0.25, every=True).axes[-1]
    columns = [float(text.get_text().replace("−", "-")) for text in grid.texts]
    assert columns == pytest.approx([0.05 * i for i in range(-5, 6)])
    assert len(grid.get_yticks()) == 16


def test_a_dimension_is_named_for_what_it_changes():
    def bar(width=4, height=8, brightness=0.5, slant=0.0):
        x = torch.arange(28) - 13.5
        y = -x[:, None]
        return brightness * (((x - slant * y).abs() < width) & (y.abs() < height))[None]

    ends = [bar(), bar(slant=0.5), bar(brightness=1), bar(width=8), bar(height=12)]
    rows = torch.stack([torch.stack([bar(), end]) for end in ends])
    names = capslib.analysis.name_dimensions(rows)
    assert names == {1: "slant", 2: "brightness", 3: "width", 4: "height"}
    result = Perturbations(rows, torch.tensor([0, 1]), bar(), 0)
    labels = plots.perturbation_grid(bar(), result, "bar", names).axes[-1].texts
    said = {"dimension 2\nbrightness +100%", "dimension 3\nwidth +100%", "dimension 4\nheight +50%"}
    assert said < {label.get_text() for label in labels}


def test_the_histogram_states_its_shares(fashion):
    model, images = capslib.load_model("orthcaps-s/fashion-mnist"), fashion.val.images[:50]
    widget = widgets.similarity(model, images)
    widget.controls["threshold"].value = 0.5
    axes = figure_of(widget).axes[0]
    expected = Similarity(capslib.trace(model, images)["primary"].poses).prune(0.5)
    assert f"{expected.removed:.1%} of the capsules" in axes.get_title()
    assert f"above 0.65: {share_above(expected.before):.1%} before, 0.0% after" in axes.get_title()


def test_the_histograms_title_and_bars_count_in_the_same_pairs():
    axes = figure_of(widgets.similarity()).axes[0]
    stated = re.findall(r"([\d.]+)% (?:before|after)", axes.get_title())
    for bars, share in zip(axes.collections, stated, strict=True):
        heights = bars.get_paths()[0].vertices[1:81:2, 1]
        assert heights[33:].sum() == pytest.approx(float(share), abs=0.06)  # bin 33 starts at 0.65


def test_widgets_take_the_readers_own_model(tiny):
    model, colour = small("rvc", (3, 20, 24), 3, decoder=True), noise(4, (3, 20, 24))
    assert_moves(widgets.perturbation(model, colour), "picture", 2)
    widget = widgets.similarity(model, colour)
    for layer in widget.controls["layer"].options[1:]:
        assert_moves(widget, "layer", layer)
    model, track = small("orthcaps-s", orthogonality="none"), OrthogonalityTrack()
    capslib.train(model, tiny, 1, batch_size=4, callback=track, progress=False)
    assert_moves(
        widgets.orthogonality({"mine": track, "shipped": "orthcaps-s/fashion-mnist"}), "step", 0
    )
    assert pixels(widgets.orthogonality(model)).std() > 0


@pytest.mark.parametrize("name", ["capsnet", "resnet20-em", "orthcaps-d"])
def test_the_lessons_widgets_take_other_pictures_and_many_classes(name):
    model, split = small(name, (3, 20, 24), 30), noise(4, (3, 20, 24), 30)
    model.classes = [rf"$\class {k}$" for k in range(30)]  # as mathematics, these would raise
    assert_moves(widgets.follow(model, split), "layer", "output")
    assert_moves(widgets.turn(model, split), "angle", -60)
    assert_moves(widgets.margins(model, split), "upper", 0.5)
    assert_moves(widgets.attack({"$_": model}, split), "epsilon", 0.1)


def test_widgets_leave_the_model_as_it_was():
    for name, make, move in (
        ("capsnet", widgets.iterations, ("iteration", 9)),
        ("rvc", widgets.temperature, ("tau", 0.125)),
        ("orthcaps-s", widgets.sparsity, ("alpha", 3)),
        ("orthcaps-s", widgets.pruning, ("threshold", 0.1)),
    ):
        model, split = small(name).eval(), noise(4)
        before = model(split.images)
        make(model, split).controls[move[0]].value = move[1]
        assert torch.equal(model(split.images), before)


def test_the_ends_of_the_threshold_slider_draw():
    widget = widgets.similarity()
    for threshold in (0.0, 1.0):  # no pair is left, and every pair is
        assert_moves(widget, "threshold", threshold)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: widgets.perturbation("orthcaps-s/fashion-mnist"), "no decoder"),
        (lambda: widgets.perturbation(small("resnet20")), "no class capsules"),
        (lambda: widgets.similarity(small("resnet20")), "no capsule layers"),
        (lambda: widgets.similarity(pictures=torch.zeros(28, 28)), r"\[N, C, H, W\]"),
        (lambda: widgets.orthogonality(OrthogonalityTrack()), "callback"),
        (lambda: widgets.agreement(torch.zeros(7, 2, 3)), "children, parents, 2"),
        (lambda: widgets.iterations(small("rvc")), "dynamic routing"),
        (lambda: widgets.temperature(small("capsnet")), "RVC's routing"),
        (lambda: widgets.pruning(small("rvc")), "no pruning layer"),
        (lambda: widgets.sparsity(small("rvc")), "no orthogonal attention"),
        (lambda: widgets.turn(small("resnet20")), "no capsule layers"),
        (lambda: widgets.turn({"mine": small("rvc")}), "one model"),
        (lambda: widgets.attack({}), "at least one model"),
        (lambda: widgets.margins(split=noise(3).images), "with labels"),
    ],
)
def test_what_cannot_be_shown_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_an_error_in_a_redraw_is_shown_as_text():
    def draw(n):
        if n == 1:
            raise ValueError("<b>odd</b>")
        return plots.gallery({"row": noise(1).images})

    widget = widgets.Explorer(draw, n=IntSlider())
    widget.controls["n"].value = 1
    assert "&lt;b&gt;odd" in widget.message.value
    widget.controls["n"].value = 2
    assert widget.message.value == "" and gc.isenabled()


def test_class_names_stay_text_and_settings_stay_the_readers():
    names, images, before = [r"$\nonsense$", "<b>&"], noise(2).images, dict(mpl.rcParams.copy())
    model = small("rvc", classes=2, decoder=True)
    model.classes = [names[0]] * 2
    assert names[0] in figure_of(widgets.perturbation(model, images)).axes[1].get_title()
    for figure in (
        plots.gallery({names[0]: images}, names),
        plots.class_capsules(images[0], torch.randn(2, 16), names[::-1]),
    ):
        assert to_png(figure).startswith(b"\x89PNG")  # as mathematics, the name would raise
    assert mpl.rcParams["text.parse_math"] == before["text.parse_math"]


@pytest.mark.parametrize(
    "ends", [(0.31, 0.33), (0.2, 0.7), (0.015, 0.3), (0.11, 6), (0.2, 90), (1e-9, 10)]
)
def test_a_logarithmic_axis_has_enough_ticks_to_be_read(ends):
    (axes,) = plots.lines([1, 2], {"loss": ends}, "epoch", "loss", log=True).axes
    low, high = axes.get_ylim()
    assert 2 <= sum(low <= tick <= high for tick in axes.get_yticks()) <= 10
