"""The full data sets, read and downloaded through torchvision."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch

from capslib.datasets.data import Data, Split, hold_out

VALIDATION_SIZE = 5000


class Source(NamedTuple):
    """Where torchvision keeps a data set."""

    reader: str  # the class in torchvision.datasets
    folder: str  # what it makes under the data folder
    megabytes: int
    mirrorable: bool


SOURCES = {
    "mnist": Source("MNIST", "MNIST", 12, mirrorable=False),
    "fashion-mnist": Source("FashionMNIST", "FashionMNIST", 31, mirrorable=True),
    "cifar10": Source("CIFAR10", "cifar-10-batches-py", 170, mirrorable=True),
    "cifar100": Source("CIFAR100", "cifar-100-python", 169, mirrorable=True),
}


def read_official(name: str, home: Path) -> Data:
    """Read a set from torchvision's files in `home`, downloading them first if need be."""
    source = SOURCES[name]
    if not (home / source.folder).exists():
        download(name, home)
    try:
        train, test = (open_reader(source, home, train=flag) for flag in (True, False))
    except (RuntimeError, ValueError, AssertionError, OSError, TypeError) as error:
        raise ValueError(
            f"The {name} files in {home / source.folder} are damaged or incomplete ({error}). "
            "Delete that folder, and they will be downloaded again."
        ) from error
    rest, val = hold_out(to_split(train), min(VALIDATION_SIZE / len(train), 0.1))
    classes = [str(digit) for digit in range(10)] if name == "mnist" else list(train.classes)
    return Data(name, rest, val, to_split(test), classes, source.mirrorable)


def download(name: str, home: Path) -> None:
    """Download into a scratch folder, so that the set appears whole or not at all."""
    source = SOURCES[name]
    print(f"Downloading {name} (about {source.megabytes} MB) to {home}", file=sys.stderr)
    try:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".download-", dir=home) as scratch:
            open_reader(source, Path(scratch), download=True)  # torchvision checks the md5s
            if not (home / source.folder).exists():  # another process may have been faster
                shutil.move(Path(scratch, source.folder), home)
    except Exception as error:  # urllib, http.client, gzip and tarfile each have their own
        raise OSError(
            f"Could not download {name} to {home}: {error}\nNothing was kept. Check the connection "
            "and the free space, or set CAPSLIB_DATA to a folder that has torchvision's files. "
            "'fashion-mnist-sample' and 'mnist-sample' need no download."
        ) from error


def open_reader(source: Source, root: Path, **options: bool) -> Any:
    """Open torchvision's reader."""
    import torchvision  # here, because it takes seconds to import and the samples do not need it

    return getattr(torchvision.datasets, source.reader)(str(root), **options)


def to_split(reader: Any) -> Split:
    """Take the arrays out of a torchvision data set."""
    images = torch.as_tensor(reader.data)
    images = images[:, None] if images.ndim == 3 else images.permute(0, 3, 1, 2)
    return Split(images.contiguous(), torch.as_tensor(reader.targets).long())
