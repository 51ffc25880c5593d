import pytest
import torch
from hypothesis import settings

import capslib
from capslib.models.routings import BUILT_IN, ROUTINGS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded(monkeypatch, tmp_path):
    """Every test starts from the same random state, on the CPU, with an empty data folder."""
    torch.manual_seed(0)
    monkeypatch.setenv("CAPSLIB_DEVICE", "cpu")
    monkeypatch.setenv("CAPSLIB_DATA", str(tmp_path / "data-home"))


@pytest.fixture(scope="session")
def fashion():
    return capslib.load_dataset("fashion-mnist-sample")


@pytest.fixture(scope="session")
def tiny(fashion):
    """49 training pictures: with batches of 4 or 16, the last batch has one."""
    splits = fashion.train[:49], fashion.val[:20], fashion.test[:20]
    return capslib.Data("tiny", *splits, fashion.classes, mirrorable=True)


@pytest.fixture
def own_routings():
    """The table of routings, rid afterwards of what the test registered."""
    yield ROUTINGS
    for name in ROUTINGS.keys() - BUILT_IN.keys():
        del ROUTINGS[name]
