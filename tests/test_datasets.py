import gzip
import hashlib
import http.server
import struct
import threading
from functools import partial

import numpy as np
import pytest
import torch
import torchvision
from helpers import noise_data

import capslib
from capslib.datasets.npz import write_npz
from capslib.paths import data_home


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("fashion-mnist-sample", (10_000, 1000, 10_000)), ("mnist-sample", (3500, 500, 1000))],
)
def test_samples_are_balanced_and_disjoint(name, sizes):
    data, seen = capslib.load_dataset(name), set()
    for split, size in zip((data.train, data.val, data.test), sizes, strict=True):
        assert (split.images.dtype, split.images.shape) == (torch.uint8, (size, 1, 28, 28))
        assert split.labels.dtype == torch.int64 and split.meta == {}
        assert split.labels.bincount().tolist() == [size // 10] * 10
        pictures = {image.tobytes() for image in split.images.numpy()}
        assert not pictures & seen
        seen |= pictures
    assert len(data.classes) == 10 and data.mirrorable == name.startswith("fashion")


def test_a_split_is_indexed_like_a_tensor(fashion):
    split = capslib.Split(fashion.val.images, fashion.val.labels, {"row": torch.arange(1000)})
    assert split[split.labels == 3].labels.tolist() == [3] * 100
    assert split[5:7].meta["row"].tolist() == [5, 6] and len(split[4]) == 1


def test_unknown_names_and_missing_files():
    with pytest.raises(ValueError, match="Did you mean 'fashion-mnist'"):
        capslib.load_dataset("FashionMNIST")
    with pytest.raises(FileNotFoundError, match=r"nowhere\.npz"):
        capslib.load_dataset("nowhere.npz")


def test_a_name_resolves_to_its_npz_first():
    data = noise_data((3, 5, 6))
    write_npz(data, data_home() / "cifar10.npz")
    loaded = capslib.load_dataset("cifar10")
    assert torch.equal(loaded.train.images, data.train.images) and loaded.classes == data.classes
    assert loaded.mirrorable


ARRAYS = {
    "train_images": np.arange(40, dtype=np.uint8).repeat(16).reshape(40, 4, 4),
    "train_labels": np.arange(40) % 2,
    "test_images": np.zeros((2, 4, 4), np.uint8),
    "test_labels": np.arange(2),
}


def test_a_missing_validation_split_is_held_out(tmp_path):
    np.savez(tmp_path / "mine.npz", **ARRAYS)
    data, again = (capslib.load_dataset(tmp_path / "mine.npz") for _ in range(2))
    assert data.val.labels.bincount().tolist() == [2, 2] and data.classes == ["0", "1"]
    assert len(torch.cat([data.train.images, data.val.images]).unique()) == 40
    assert len(data.train) == 36 and torch.equal(data.val.images, again.val.images)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"test_labels": None}, "no array 'test_labels'"),
        ({"test_labels": np.arange(3)}, "must be 2 whole numbers"),
        ({"test_images": np.zeros((2, 4, 4))}, "must be uint8"),
        ({"test_images": np.zeros((2, 5, 5), np.uint8)}, "differ in picture size"),
        ({"classes": ["only"]}, "names 1 classes"),
        ({"classes": np.array([{}, {}], dtype=object)}, "plain arrays"),
        ({"format_version": 99}, "Upgrade"),
    ],
)
def test_a_bad_npz_is_named(tmp_path, change, message):
    np.savez(tmp_path / "mine.npz", **{k: v for k, v in (ARRAYS | change).items() if v is not None})
    with pytest.raises(ValueError, match=message):
        capslib.load_dataset(tmp_path / "mine.npz")


def test_a_cut_off_npz_is_named(tmp_path):
    path = tmp_path / "mine.npz"
    np.savez(path, **ARRAYS)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"mine\.npz is damaged"):
        capslib.load_dataset(path)


@pytest.fixture
def mirror(tmp_path, monkeypatch, fashion):
    """A folder of small files in the official format, served to torchvision from loopback."""
    folder, resources = tmp_path / "mirror", []
    folder.mkdir()
    for part, split in (("train", fashion.train[:200]), ("t10k", fashion.test[:30])):
        for kind, values in (("images-idx3", split.images[:, 0]), ("labels-idx1", split.labels)):
            header = struct.pack(f">{values.ndim + 1}i", 0x800 + values.ndim, *values.shape)
            content = gzip.compress(header + values.byte().numpy().tobytes())
            (folder / f"{part}-{kind}-ubyte.gz").write_bytes(content)
            resources.append((f"{part}-{kind}-ubyte.gz", hashlib.md5(content).hexdigest()))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        reader = torchvision.datasets.FashionMNIST
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(reader, "mirrors", [f"http://127.0.0.1:{server.server_port}/"])
        monkeypatch.setattr(reader, "resources", resources)
        yield folder
        server.shutdown()


def test_a_full_set_is_downloaded_once(mirror, fashion, capsys):
    data = capslib.load_dataset("fashion-mnist")
    assert "Downloading fashion-mnist (about" in capsys.readouterr().err
    assert torch.equal(data.test.images, fashion.test.images[:30])
    assert len(data.train) + len(data.val) == 200 and data.classes == fashion.classes
    assert torch.equal(capslib.load_dataset("fashion-mnist").val.images, data.val.images)
    assert "Downloading" not in capsys.readouterr().err
    (data_home() / "FashionMNIST/raw/train-images-idx3-ubyte").write_bytes(b"\0\0\x08\x03cut")
    with pytest.raises(ValueError, match=r"damaged.*Delete that folder"):
        capslib.load_dataset("fashion-mnist")


@pytest.mark.parametrize("fault", ["missing", "cut off"])
def test_a_failed_download_leaves_nothing(mirror, fault):
    last = mirror / "t10k-labels-idx1-ubyte.gz"
    last.unlink() if fault == "missing" else last.write_bytes(last.read_bytes()[:20])
    with pytest.raises(OSError, match=r"(?s)Could not download fashion-mnist.*CAPSLIB_DATA"):
        capslib.load_dataset("fashion-mnist")
    assert not list(data_home().iterdir())
