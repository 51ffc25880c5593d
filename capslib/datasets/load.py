"""Finds a data set by its name or its path."""

import os
from dataclasses import replace
from pathlib import Path

from capslib.datasets.data import Data
from capslib.datasets.npz import read_npz
from capslib.datasets.official import SOURCES, read_official
from capslib.names import check_name
from capslib.paths import BUNDLED, data_home

SAMPLES = ("fashion-mnist-sample", "mnist-sample")


def list_datasets() -> list[str]:
    """Return the names that `load_dataset` takes."""
    return [*SAMPLES, *SOURCES]


def load_dataset(source: str | os.PathLike[str]) -> Data:
    """Load a data set by name, or from an .npz file.

    A full set comes from `<name>.npz` in CAPSLIB_DATA, else from torchvision's files there,
    else from a download.
    """
    name, path = os.fspath(source), Path(source).expanduser()
    if name in SAMPLES:
        return read_npz(BUNDLED / "samples" / f"{name}.npz")
    if name not in SOURCES and path.is_file():
        return read_npz(path)
    if path.suffix.lower() == ".npz":
        raise FileNotFoundError(f"There is no file at {path.absolute()}.")
    check_name(name, list_datasets(), "data set")
    packed = data_home() / f"{name}.npz"
    if packed.is_file():
        return replace(read_npz(packed), mirrorable=SOURCES[name].mirrorable)
    return read_official(name, data_home())
