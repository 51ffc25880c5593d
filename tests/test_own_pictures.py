"""Folders, arrays and Datasets, as people really keep them."""

import os
import struct
import unicodedata

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from pets import COLOUR, GREY, LABELS, assert_same, folder, save_png
from PIL import Image, ImageOps
from torch.utils.data import ConcatDataset, IterableDataset, StackDataset, Subset, TensorDataset

import capslib
from capslib import load_dataset, plots
from capslib._support import memory


def test_missing_splits_are_stratified_seeded_and_disjoint(tmp_path):
    data = load_dataset(folder(tmp_path / "pets"))
    assert (data.name, data.classes, data.input_shape) == ("pets", ["cat", "dog"], (3, 6, 8))
    counts = [split.labels.bincount().tolist() for split in (data.train, data.val, data.test)]
    assert counts == [[7, 7], [1, 1], [2, 2]]
    everything = data.everything
    found = {
        x.permute(1, 2, 0).numpy().tobytes(): int(y)
        for x, y in zip(everything.images, everything.labels, strict=True)
    }
    assert found == {x.tobytes(): y for x, y in zip(COLOUR, LABELS, strict=True)}
    assert_same(load_dataset(str(tmp_path / "pets")), data)
    assert not torch.equal(load_dataset(tmp_path / "pets", seed=1).test.images, data.test.images)


def sideways(suffix):
    def save(image, path):
        exif = Image.Exif()
        exif[0x0112] = 6
        image.rotate(90, expand=True).save(path.with_suffix(suffix), exif=exif, lossless=True)

    return save


def mixed(image, path):
    suffix = (".BMP", ".Tiff", ".webp", ".PNG", ".ppm")[int(path.name) % 5]
    image.save(path.with_suffix(suffix), lossless=True)


def sixteen_bits(suffix):
    return lambda im, path: Image.fromarray(np.uint16(im) * 257).save(path.with_suffix(suffix))


def as_gif(image, path):
    """Median cut keeps each of so few colours exactly, and Pillow's default does not."""
    image.quantize(method=Image.Quantize.MEDIANCUT).save(path.with_suffix(".gif"))


SAVES = {
    "formats and suffixes": (COLOUR, mixed),
    "EXIF in PNG": (COLOUR, sideways(".png")),
    "EXIF in TIFF": (COLOUR, sideways(".tif")),
    "EXIF in WebP": (COLOUR, sideways(".webp")),
    "alpha": (COLOUR, lambda im, path: save_png(im.convert("RGBA"), path)),
    "palette": (COLOUR, as_gif),
    "CMYK": (COLOUR, lambda im, path: im.convert("CMYK").save(path.with_suffix(".tif"))),
    "the wrong suffix": (COLOUR, lambda im, path: im.save(path.with_suffix(".jpg"), "png")),
    "any alphabet": (COLOUR, lambda im, path: im.save(f"{path} мой 猫 (é).png")),
    "grey as RGB": (GREY, lambda im, path: save_png(im.convert("RGB"), path)),
    "grey as a palette": (GREY, lambda im, path: save_png(im.convert("P"), path)),
    "grey with alpha": (GREY, lambda im, path: save_png(im.convert("LA"), path)),
    "EXIF in a grey TIFF": (GREY, sideways(".tif")),
    "16-bit PNG": (GREY, sixteen_bits(".png")),
    "16-bit TIFF": (GREY, sixteen_bits(".tif")),
    "floats": (GREY, lambda im, p: Image.fromarray(np.float32(im) / 255).save(f"{p}.tif")),
}


@pytest.mark.parametrize("how", SAVES)
def test_files_load_the_same_as_clean_ones(how, tmp_path):
    pixels, save = SAVES[how]
    assert_same(load_dataset(folder(tmp_path, pixels, save)), load_dataset((pixels, LABELS)))


def test_a_turned_jpeg_whose_resolution_is_text(tmp_path):
    def save(image, path):
        turn = struct.pack(">HHIHH", 0x0112, 3, 1, 6, 0)
        resolution = struct.pack(">HHI4s", 0x011A, 2, 3, b"72")
        exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x02" + turn + resolution + bytes(4)
        image.rotate(90, expand=True).save(f"{path}.jpg", quality=100, exif=exif)

    assert_same(load_dataset(folder(tmp_path, GREY, save)), load_dataset((GREY, LABELS)), 2)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_as_pillow_turns_it(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    folder(tmp_path, save=lambda image, path: image.save(f"{path}.png", exif=exif))
    files = [tmp_path / ("cat", "dog")[label] / f"{row}.png" for row, label in enumerate(LABELS)]
    shown = np.stack([ImageOps.exif_transpose(Image.open(file)) for file in files])
    assert_same(load_dataset(tmp_path), load_dataset((shown, LABELS)))


@pytest.mark.parametrize("kind", [str, bytes, object, list, pd.Series])
def test_paths_in_any_container(kind, tmp_path):
    folder(tmp_path, names=("all", "all"))
    paths = [str(tmp_path / "all" / f"{row}.png") for row in range(20)]
    paths = kind(paths) if kind in (list, pd.Series) else np.array(paths, kind)
    assert_same(load_dataset((paths, LABELS)), load_dataset((COLOUR, LABELS)))


def test_a_missing_path_is_named(tmp_path):
    paths = pd.Series([str(tmp_path / "a.png"), None])
    with pytest.raises(ValueError, match="are files, but row 1 holds"):
        load_dataset((paths, [0, 1]))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("form", [np.asarray, list, lambda sheets: sheets / 255])
def test_rgba_arrays_are_laid_on_white_as_files_are(form, channels, tmp_path):
    sheets = np.concatenate([COLOUR, GREY[::-1, ..., None]], 3)
    files = load_dataset(folder(tmp_path, sheets), channels=channels)
    assert_same(load_dataset((form(sheets), LABELS), channels=channels), files, 1)


def test_photographs_of_mixed_sizes(tmp_path):
    smooth = np.stack([Image.fromarray(x[:2, :2]).resize((32, 24), Image.BILINEAR) for x in COLOUR])

    def save(image, path):
        factor, exif = (1, 1, 3, 12)[int(path.name) % 4], Image.Exif()
        exif[0x0112] = 8
        image = image.resize((32 * factor, 24 * factor)).rotate(-90, expand=True)
        image.convert("CMYK").save(f"{path}.JPG", quality=100, exif=exif)

    assert_same(load_dataset(folder(tmp_path, smooth, save)), load_dataset((smooth, LABELS)), 8)
    assert load_dataset(tmp_path, size=(9, 7), channels=1).input_shape == (1, 9, 7)


@pytest.mark.parametrize(("ink", "expected"), [(0, 255 - GREY), (255, GREY)])
def test_ink_on_a_transparent_sheet_stays_visible(ink, expected, tmp_path):
    sheets = np.stack([np.full_like(GREY, ink), GREY], 3)
    assert_same(load_dataset(folder(tmp_path, sheets)), load_dataset((expected, LABELS)), 1)


def test_one_colour_picture_among_grey_ones_makes_all_colour(tmp_path):
    pixels = [*GREY[:15], *COLOUR[15:]]
    clean = np.concatenate([GREY[:15, ..., None].repeat(3, 3), COLOUR[15:]])
    assert_same(load_dataset(folder(tmp_path, pixels)), load_dataset((clean, LABELS)))
    assert_same(load_dataset((pixels, LABELS)), load_dataset((clean, LABELS)))


@pytest.mark.filterwarnings("ignore:Skipped 1 of")
def test_hidden_and_system_files_are_skipped(tmp_path):
    root = folder(tmp_path / "unpacked" / "pets")
    for junk in (
        ".DS_Store", "notes.txt", "cat/Thumbs.db", "cat/._0.png", "dog/desktop.ini",
        "dog/.ipynb_checkpoints/1.png", "dog/@eaDir/1.png", "../__MACOSX/pets/cat/._1.png",
    ):  # fmt: skip
        (root / junk).parent.mkdir(parents=True, exist_ok=True)
        (root / junk).write_text("junk")
    if os.name != "nt":
        (root / "cat" / "loop").symlink_to(root / "cat")
    assert_same(load_dataset(root.parent), load_dataset((COLOUR, LABELS)))


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("TRAIN", "Validation", "Test"),
        ("Train", "valid"),
        ("seg_train", "val set", "seg_test"),
    ],
)
def test_split_folders_are_kept(names, tmp_path):
    for number, name in enumerate(names):
        form = "NFD" if number else "NFC"
        folder(
            tmp_path / name,
            COLOUR ^ number,
            names=[unicodedata.normalize(form, n) for n in ("é 2", "é 10")],
        )
    data = load_dataset(tmp_path)
    assert data.classes == ["é 2", "é 10"] and data.val.labels.tolist() == LABELS.tolist()
    assert np.array_equal(data.val.images.permute(0, 2, 3, 1), COLOUR ^ 1)
    assert (len(data.train), len(data.test)) == ((20, 20) if len(names) == 3 else (16, 4))


def test_each_damaged_file_is_named(tmp_path):
    cut, empty = folder(tmp_path) / "cat" / "3.png", tmp_path / "dog" / "a.jpg"
    cut.write_bytes(cut.read_bytes()[:80])
    empty.touch()
    (tmp_path / "dog" / "b.HEIC").write_text("ftypheic")
    with pytest.raises(ValueError, match=r"(?s)3 of the images.*3\.png.*a\.jpg.*b\.HEIC"):
        load_dataset(tmp_path)


def test_a_picture_in_train_and_test_draws_a_warning(tmp_path):
    folder(tmp_path / "train")
    folder(tmp_path / "test", [COLOUR[0] ^ 1, COLOUR[12]], mixed, labels=[0, 1])
    folder(tmp_path / "val", COLOUR ^ 2)
    with pytest.warns(UserWarning, match=r"1 of the test images.*1\.Tiff is the same as .*12\.png"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "has no images"),
        (["a/1", "a/2"], "two or more different classes"),
        (["1", "a/2", "b/3"], r"1\.png lies in no class folder"),
        (["train/a/1", "train/b/2", "test/3"], r"3\.png lies in no class folder"),
        (["train/a/1", "train/b/2", "test/A/3"], "test split .* has the class 'A'"),
        (["train/a/1", "val/a/2", "valid/a/3"], "the same split"),
        (["train/a/1", "car/2"], "splits or classes"),
        (["a/train/1", "b/train/2"], "holds split folders"),
        (["test/a/1", "test/b/2"], "no training images"),
        (["a/1", "b/.2"], "b has no images"),
    ],
)
@pytest.mark.filterwarnings("ignore:Skipped")
def test_an_ambiguous_folder_is_named(files, message, tmp_path):
    for picture, file in zip(COLOUR, files, strict=False):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(f"{tmp_path / file}.png")
    with pytest.raises(ValueError, match=message):
        load_dataset(tmp_path)


def test_what_is_too_large_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    folder(tmp_path, save=lambda image, path: save_png(image.resize((600, 20)), path))
    assert load_dataset(tmp_path, size=64).input_shape == (3, 64, 64)
    monkeypatch.setattr("capslib.datasets.custom.image_files.decode", None)
    with pytest.raises(ValueError, match=r"20×600, and the limit is 512 a side. Pass size=64"):
        load_dataset(tmp_path)
    monkeypatch.setattr(memory, "memory_limit", lambda device=None: 4 * 20 * 3 * 50 * 50)
    for source in (
        tmp_path,
        (COLOUR, LABELS),
        TensorDataset(torch.tensor(COLOUR), torch.tensor(LABELS)),
    ):
        with pytest.raises(MemoryError, match=r"20 images of 64×64.*Pass size=50 or less"):
            load_dataset(source, size=64)


class Stream(IterableDataset):
    def __iter__(self):
        return (
            {"image": Image.fromarray(x), "label": y} for x, y in zip(COLOUR, LABELS, strict=True)
        )


FIRST = torch.tensor(COLOUR).permute(0, 3, 1, 2)
SOURCES = {
    "channels first": (FIRST, torch.tensor(LABELS)),
    "floats to 1": (COLOUR / 255, LABELS.astype(float)),
    "floats to 255": (COLOUR.astype(np.float32), LABELS[:, None]),
    "int64 and one-hot": (COLOUR.astype(int), np.eye(2)[LABELS]),
    "16 bits and labels from 1": (np.uint16(COLOUR) * 257, LABELS + 1),
    "opaque alpha and names": (np.insert(COLOUR, 3, 255, 3), [["cat", "dog"][y] for y in LABELS]),
    "lists": (list(COLOUR), LABELS.astype(bool).tolist()),
    "Pillow": ([Image.fromarray(x) for x in COLOUR], LABELS),
    "a Dataset": TensorDataset(FIRST / 255, torch.tensor(LABELS)),
    "a stream of dicts": Stream(),
    "a dict": {"Train": (COLOUR, LABELS)},
}


@pytest.mark.parametrize("how", SOURCES)
def test_arrays_load_the_same_as_clean_ones(how):
    assert_same(load_dataset(SOURCES[how]), load_dataset((COLOUR, LABELS)))


def test_keras_pairs_and_key_names(tmp_path):
    train, test = (GREY, LABELS[:, None]), (GREY ^ 1, LABELS[:, None])
    np.savez(tmp_path / "k.npz", x_train=train[0], y_train=train[1], X_test=test[0], y_test=test[1])
    data = load_dataset(tmp_path / "k.npz")
    assert np.array_equal(data.test.images[:, 0], test[0]) and len(data.train) == 18
    assert_same(load_dataset((train, test)), data)


def test_torchvisions_image_folder_keeps_its_names(tmp_path):
    pictures = torchvision.datasets.ImageFolder(folder(tmp_path), torchvision.transforms.ToTensor())
    data = load_dataset(
        {"train": Subset(pictures, range(4, 16)), "test": Subset(pictures, [0, 19])}
    )
    assert data.classes == ["cat", "dog"] and torch.equal(data.test.images[1], FIRST[19])


def test_stored_labels_are_places_even_where_the_names_are_numbers(tmp_path):
    np.savez(tmp_path / "n.npz", images=COLOUR, labels=LABELS, classes=["1", "0"])
    assert_same(load_dataset(tmp_path / "n.npz"), load_dataset((COLOUR, LABELS)))
    assert load_dataset(tmp_path / "n.npz", classes=["0", "1"]).test.labels.tolist() == [1, 1, 0, 0]


def test_classes_may_be_called_like_splits(tmp_path):
    assert load_dataset(folder(tmp_path, names=("car", "train"))).classes == ["car", "train"]


def test_each_dataset_numbers_its_own_classes(tmp_path):
    first = torchvision.datasets.ImageFolder(folder(tmp_path / "1", names="ab"))
    second = torchvision.datasets.ImageFolder(folder(tmp_path / "2", COLOUR ^ 1, names="bc"))
    third = torchvision.datasets.ImageFolder(folder(tmp_path / "3", COLOUR ^ 2, names="cc"))
    data = load_dataset(
        {"train": Subset(ConcatDataset([first, second]), range(1, 40)), "test": third}
    )
    assert data.classes == list("abc") and data.everything.labels.bincount().tolist() == [9, 20, 30]


def test_a_dark_picture_is_not_taken_for_one_on_another_scale():
    floats = [*FIRST[:19].float(), torch.ones(3, 12, 16)]
    for source, size in (((floats, LABELS), None), (StackDataset(floats, LABELS), 6)):
        assert load_dataset(source, size=size).everything.images.flatten(1).amax(1).min() == 1


@pytest.mark.parametrize("pixels", [np.float32(GREY), np.int32(GREY) * 4000])
def test_files_on_a_scale_of_their_own_are_named(pixels, tmp_path):
    with pytest.raises(ValueError, match=r"0\.tif: its pixels leave"):
        load_dataset(folder(tmp_path, pixels, lambda image, path: image.save(f"{path}.tif")))


@pytest.mark.skipif(os.name == "nt", reason="links need special rights")
def test_a_broken_link_is_named(tmp_path):
    (folder(tmp_path) / "eel").symlink_to(tmp_path / "unmounted")
    with pytest.raises(ValueError, match="eel is a link that leads nowhere"):
        load_dataset(tmp_path)


def test_a_model_is_never_tested_on_classes_with_other_numbers(tmp_path):
    data = load_dataset(folder(tmp_path / "old"))
    model = capslib.create_model("resnet20", data.input_shape, 2, width=1, size=8)
    capslib.train(model, data, 1, progress=False)
    new = load_dataset(folder(tmp_path / "new", names=("dog", "eel")))
    with pytest.raises(ValueError, match=r"'dog' is number 0.*classes=model\.classes"):
        capslib.evaluate(model, new.everything[:3])
    folder(tmp_path / "dogs" / "test", names=("dog", "dog"))
    dogs = load_dataset(tmp_path / "dogs", classes=model.classes)
    assert capslib.evaluate(model, dogs.everything).per_class.pictures.tolist() == [0, 20]
    assert capslib.train(model, new, 1, progress=False).val_accuracy


def test_given_classes_fix_the_order(tmp_path):
    data = load_dataset(folder(tmp_path), classes=["dog", "eel", "cat"], mirrorable=True)
    assert data.test.labels.tolist() == [2, 2, 0, 0] and data.mirrorable
    numbered = load_dataset((COLOUR, LABELS + 1), classes=["1", "2"])  # as a model stores them
    assert_same(numbered, load_dataset((COLOUR, LABELS)))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((COLOUR / 127.5 - 1, LABELS), "no Normalize"),
        ((COLOUR * np.nan, LABELS), "no NaN"),
        ((GREY.reshape(20, -1), LABELS), "Reshape flat rows"),
        ((COLOUR[:, :3], LABELS), "which axis holds the channels"),
        ((COLOUR, LABELS[1:]), "must be 20, one per image"),
        ((COLOUR, np.full((20, 2), 0.5)), "not one-hot"),
        ((COLOUR, LABELS / 2), "whole numbers"),
        ((COLOUR, ["a", "b"] * 9 + ["a", np.nan]), "None or NaN"),
        ((COLOUR, LABELS - 1), "from 0 up"),
        ({"learn": (COLOUR, LABELS)}, "named train, val and test"),
        (TensorDataset(FIRST), r"yield \(image, label\)"),
        (COLOUR, r"a pair \(images, labels\)"),
    ],
)
def test_ambiguous_arrays_are_named(source, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load_dataset(source)


def test_pictures_in_a_range_of_their_own_draw_a_warning():
    with pytest.warns(UserWarning, match="nearly black"):
        load_dataset((GREY // 16, LABELS))


class Says(capslib.Classifier):
    """Names the class that is written in the first pixel."""

    def forward(self, images):
        return torch.eye(4)[images[:, 0, 0, 0].long()]


def test_the_figures_of_each_class_and_their_names_as_text():
    model = Says((1, 1, 1), 4)
    model.classes = ["=1+1", r"$\nonsense$", "<b>", "unseen"]
    said, true = torch.tensor([0, 0, 0, 1, 1, 0]).byte(), torch.tensor([0, 0, 0, 0, 1, 2])
    result = capslib.evaluate(model, capslib.Split(said.view(6, 1, 1, 1), true))
    assert result.confusion.tolist() == [[3, 1, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0] * 4]
    assert (result.accuracy, result.balanced_accuracy) == pytest.approx((4 / 6, 1.75 / 3))
    table = result.per_class
    assert table.iloc[1].tolist() == pytest.approx([1, 1, 0.5, 2 / 3, 1, 0.8, 0.9])
    assert list(table.index) == model.classes and "\n'=1+1,4," in table.round(2).to_csv()
    page = table._repr_html_()
    assert "&lt;b&gt;" in page and "mathjax_ignore" in page
    figure = plots.confusion(result)
    assert figure._repr_png_() and figure.axes[0].get_xticklabels()[1].get_text() == r"$\nonsense$"
