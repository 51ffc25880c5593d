"""Reads and writes a data set as one .npz file."""

import io
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from capslib.datasets.data import Data, Split, hold_out
from capslib.storage import write_whole

FORMAT_VERSION = 1
VALIDATION_SHARE = 0.1


def write_npz(data: Data, path: Path) -> None:
    """Write the three splits, with pictures as [N, H, W, C]."""
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "classes": data.classes}
    for name, split in {"train": data.train, "val": data.val, "test": data.test}.items():
        arrays[f"{name}_images"] = split.images.permute(0, 2, 3, 1).numpy()
        arrays[f"{name}_labels"] = split.labels.numpy()
    buffer = io.BytesIO()
    np.savez_compressed(buffer, mirrorable=data.mirrorable, **arrays)
    write_whole(path, buffer.getvalue())


def read_npz(path: Path) -> Data:
    """Read train_images, train_labels, test_images and test_labels; val_* and classes if there."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is damaged or is no .npz of plain arrays: {error}. "
            "Copy it again, or write it anew with numpy.savez."
        ) from error
    if arrays.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError(f"{path} was written by a newer capslib. Upgrade capslib to open it.")
    train, test = read_split(arrays, "train", path), read_split(arrays, "test", path)
    if "val_images" in arrays:
        val = read_split(arrays, "val", path)
    else:
        train, val = hold_out(train, VALIDATION_SHARE)
    if not train.images.shape[1:] == val.images.shape[1:] == test.images.shape[1:]:
        raise ValueError(f"The splits of {path} differ in picture size: {train}, {val}, {test}.")
    count = int(torch.cat([train.labels, val.labels, test.labels]).max()) + 1
    classes = [str(name) for name in arrays.get("classes", range(count))]
    if count > len(classes):
        raise ValueError(f"{path} names {len(classes)} classes, but has the label {count - 1}.")
    return Data(path.stem, train, val, test, classes, bool(arrays.get("mirrorable", False)))


def read_split(arrays: dict[str, np.ndarray], name: str, path: Path) -> Split:
    """Check one split's two arrays, and put the channels first."""
    for key in (f"{name}_images", f"{name}_labels"):
        if key not in arrays:
            raise ValueError(f"{path} has no array {key!r}. It holds: {', '.join(arrays)}.")
    images, labels = arrays[f"{name}_images"], arrays[f"{name}_labels"]
    images = images[..., None] if images.ndim == 3 else images
    if images.dtype != np.uint8 or images.ndim != 4 or images.shape[3] > 4 or not len(images):
        raise ValueError(
            f"{name}_images in {path} must be uint8 [N, H, W] or [N, H, W, C], "
            f"but is {images.dtype} {list(images.shape)}."
        )
    if labels.dtype.kind not in "iu" or labels.shape != images.shape[:1] or labels.min() < 0:
        raise ValueError(
            f"{name}_labels in {path} must be {len(images)} whole numbers from 0 up, "
            f"but is {labels.dtype} {list(labels.shape)}."
        )
    pictures = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
    return Split(pictures, torch.from_numpy(labels.astype(np.int64)))
