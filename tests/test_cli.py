"""The command `capslib`, and the wheel that it comes in."""

import os
import re
import subprocess
import sys
import zipfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import LESSONS, same_weights
from PIL import Image

import capslib
from capslib.cli import main
from capslib.cli.lab import LAB_SERVER
from capslib.models.resnet import ResNet20
from capslib.models.routings import BUILT_IN
from capslib.training.checkpoint import data_hash

ROOT = Path(__file__).parents[1]
ROUTING = re.search(
    r"import torch.*?\n\n\ncapslib\.", (ROOT / "docs/bench.md").read_text("utf-8"), re.S
)[0].removesuffix("capslib.")
SMALL = ["--option", "width=2", "--option", "size=8", "--set", "batch_size=8", "--epochs", "1"]
PLAIN = ["--model", "resnet20", *SMALL]


@pytest.fixture
def home(tmp_path, monkeypatch, fashion, own_routings):
    """An empty folder, but for a researcher's pictures and routing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for label, name in enumerate(["=cmd()", "ünï $x$"]):
        (folder := tmp_path / "my pictures" / name).mkdir(parents=True)
        for number, image in enumerate(fashion.val[fashion.val.labels == label].images[:10]):
            Image.fromarray(image[0].numpy()).save(folder / f"{number}.png")
    Path("my file.py").write_text(ROUTING)


def test_train_and_evaluate_with_a_routing_from_a_file(home, own_routings, capsys):
    command = ["train", "my pictures", "--routing", "my file.py:Loudest", *SMALL]
    assert main(command) == 0
    weights, said = (
        "runs/resnet20-Loudest-my pictures-0/weights.safetensors",
        capsys.readouterr().out,
    )
    first = capslib.load_model(weights)
    assert main([*command, "--out", "again.safetensors"]) == 0
    assert same_weights(capslib.load_model("again.safetensors"), first)

    del own_routings["Loudest"]
    assert (
        main(["evaluate", weights, "my pictures"]) == 1 and "--routing" in capsys.readouterr().err
    )
    assert (
        main(
            [
                "evaluate",
                weights,
                "my pictures",
                "--routing",
                "my file.py:Loudest",
                "--csv",
                "c.csv",
                "--report",
                "r.txt",
            ]
        )
        == 0
    )
    assert said.splitlines()[-1] in capsys.readouterr().out and "Routing off" in Path(
        "r.txt"
    ).read_text("utf-8")
    assert pd.read_csv("c.csv")["class"].tolist() == ["'=cmd()", "ünï $x$"]

    Path("my file.py").write_text(ROUTING.replace("softmax(dim=2)", "mul(2).softmax(dim=2)"))
    assert main(command) == 1 and "routing source was" in capsys.readouterr().err


@pytest.mark.parametrize("edit", ["SHARP = 3", "return 1 * x", "scale = 2"])
def test_an_edit_beside_the_routing_is_noticed(edit, home, capsys):
    code = ROUTING.replace("cf.length(votes)", "helper(SHARP * self.scale * cf.length(votes))")
    code += "    scale = 2\nSHARP = 3\ndef helper(x):\n    return 1 * x\n"
    Path("my file.py").write_text(code)
    command = [
        "train",
        "my pictures",
        "--routing",
        "my file.py:Loudest",
        *SMALL,
        "--out",
        "w.safetensors",
    ]
    assert main(command) == 0 and "No fault found" in capsys.readouterr().out
    Path("my file.py").write_text(code.replace(edit, edit + " + 10"))
    assert main(command) == 1 and "routing source was" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="code has changed"):
        capslib.load_model("w.safetensors")


def test_evaluate_warns_when_the_made_splits_have_moved(home, capsys):
    assert (
        main(["train", "my pictures", "--model", "resnet20", *SMALL, "--out", "w.safetensors"]) == 0
    )
    for moved in (False, True):
        assert main(["evaluate", "w.safetensors", "my pictures"]) == 0
        assert ("may have seen" in capsys.readouterr().err) == moved
        Path("my pictures/=cmd()/0.png").unlink(missing_ok=True)


def test_evaluate_knows_the_training_folder_under_another_name(home, capsys):
    assert main(["train", "my pictures", *PLAIN, "--out", "w.safetensors"]) == 0
    Path("my pictures").rename("renamed")
    assert main(["evaluate", "w.safetensors", "renamed"]) == 0
    assert "Warning" not in capsys.readouterr().err
    assert main(["evaluate", "w.safetensors", "renamed", "--split", "all"]) == 0
    assert "learned on" in capsys.readouterr().err
    Image.new("L", (28, 28), 9).save("renamed/=cmd()/00.png")
    assert main(["evaluate", "w.safetensors", "renamed"]) == 0
    assert "may have seen" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("flip=no", False),
        ("flip=OFF", False),
        ("flip=0", False),
        ("flip=yes", True),
        ("milestones=0.5", (0.5,)),
        ("milestones=0.3,0.6", (0.3, 0.6)),
        ("milestones=[]", ()),
        ("learning_rate=1e-3", 0.001),
    ],
)
def test_a_setting_is_read_as_its_default_is_typed(text, expected, home, monkeypatch):
    recipes = []

    def stop(model, data, recipe, **options):
        recipes.append(recipe)
        raise KeyboardInterrupt

    monkeypatch.setattr(capslib, "train", stop)
    assert main(["train", "my pictures", *PLAIN, "--set", text]) == 130
    assert getattr(recipes[0], text.partition("=")[0]) == expected


def test_a_routing_file_wins_over_a_later_built_in_of_its_name(home, own_routings, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "Loudest", capslib.layers.SelfRouting)
    own_routings.update(BUILT_IN)
    mine = ["--routing", "my file.py:Loudest"]
    assert main(["train", "my pictures", *mine, *SMALL, "--out", "w.safetensors"]) == 0
    own_routings.update(BUILT_IN)  # as in a new process
    assert main(["evaluate", "w.safetensors", "my pictures"]) == 1
    assert main(["evaluate", "w.safetensors", "my pictures", *mine]) == 0
    layers = {type(layer).__name__ for layer in capslib.load_model("w.safetensors").modules()}
    assert "Loudest" in layers and "SelfRouting" not in layers


def test_output_that_windows_redirects_holds_any_character(home, monkeypatch):
    Path("my pictures/=cmd()").rename("my pictures/−ε 猫")
    assert main(["train", "my pictures", *PLAIN, "--out", "w.safetensors"]) == 0
    with Path("out.txt").open("w", encoding="cp1252") as file, redirect_stdout(file):
        assert main(["evaluate", "w.safetensors", "my pictures", "--split", "all"]) == 0
    assert "−ε 猫" in Path("out.txt").read_text("utf-8")


def test_training_twice_inside_the_folder_of_images_resumes(home, monkeypatch):
    monkeypatch.chdir("my pictures")
    models = []
    for _ in range(2):
        assert main(["train", ".", *PLAIN]) == 0
        (weights,) = Path("runs").glob("*/weights.safetensors")
        models.append(capslib.load_model(weights))
    assert models[1].classes == ["=cmd()", "ünï $x$"] and same_weights(*models)


def test_evaluate_matches_a_folders_classes_by_name(home, capsys):
    Path("my pictures/=cmd()").rename("my pictures/Bag")  # they are T-shirts
    Path("my pictures/ünï $x$").rename("my pictures/Trouser")
    assert main(["evaluate", "orthcaps-s/fashion-mnist", "my pictures", "--split", "all"]) == 0
    said = capsys.readouterr().out
    assert re.search(r"Trouser +10 +(1.000|0.900)", said) and re.search(r"Bag +10 +0.000", said)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["train", "my picturse"], "no such folder"),
        (["train", "my pictures", "--model", "rvd"], "Did you mean 'rvc'"),
        (["train", "my pictures", "--routing", "gone.py:A"], "no Python file gone.py"),
        (["train", "my pictures", "--routing", "my file.py:Quietest"], "defines no 'Quietest'"),
        (["train", "my pictures", "--routing", "em", "--model", "rvc"], "either --model"),
        (["train", "my pictures", "--set", "rate=1"], "Unknown training setting"),
        (["train", "my pictures", "--set", "learning_rate=fast"], "learning_rate"),
        (["train", "my pictures", "--option", "threshold=high"], "threshold"),
        (["train", "my pictures", "--set", "flip=maybe"], "true or false"),
        (["train", "my pictures", "--set", "milestones=half"], "milestones"),
        (["train", "my pictures", "--set", "pretraining=no"], "pretraining=None"),
        (["train", "my pictures", "--set", "recipe=rvc"], "flags of their own"),
        (["train", "my pictures", "--option", "seed=1"], "flags of their own"),
        (["train", "my pictures", "--option", "num_classes=3"], "the data gives"),
        (["train", "my pictures", "--option", "layers=two"], "wrong type"),
        (["train", "my pictures", "--option", "types=two"], "must be a number"),
        (["train", "my pictures", "--out", "my pictures"], "is a folder"),
        (["evaluate", "rvc/mnist", "my pictures"], "not among the given classes"),
        (["evaluate", "rvc/mnist", "mnist-sample", "--report", "r.doc"], "report format"),
        (["reproduce", "rvc"], "Unknown experiment"),
        (["doctor", "--device", "cuda:99"], "not available"),
    ],
)
def test_a_slip_gets_one_line_and_no_traceback(command, message, home, capsys):
    assert main(command) == 1 and message in capsys.readouterr().err
    assert not Path("runs").exists()


def test_reproduce_prints_the_verdicts(home, server, monkeypatch, capsys):
    from official import publish

    publish("mnist", server, monkeypatch)
    assert main(["reproduce", "orthcaps-redundancy", "--scale", "quick", "--results", "mine"]) == 0
    assert "**too few seeds**" in capsys.readouterr().out
    assert Path("mine/quick/orthcaps-redundancy.jsonl").is_file()


def test_the_doctor_passes_sound_models_and_catches_a_device_that_miscounts(capsys, monkeypatch):
    assert main(["doctor", "--models", "orthcaps-s", "resnet20"]) == 0
    assert re.search(
        r"(?s)torch \d.*Device: cpu.*orthcaps-s +ok.*All is well", capsys.readouterr().out
    )

    def miscounting(self, images, forward=ResNet20.forward):
        scores = forward(self, images)
        return scores * (1 if scores.element_size() == 8 else 1.1)

    monkeypatch.setattr(ResNet20, "forward", miscounting)
    assert main(["doctor", "--models", "resnet20"]) == 1 and "FAILED" in capsys.readouterr().out


def test_lab_never_overwrites_an_edit(tmp_path, capsys):
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    tour, first = (tmp_path / "notebooks" / name for name in list(LESSONS)[:2])
    tour.write_text("my answers")
    first.unlink()
    assert main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert tour.read_text() == "my answers" and first.is_file()
    assert "00_tour.ipynb. Rename it" in capsys.readouterr().out


def test_the_lab_server_sends_at_once_and_loads_no_pytorch():
    code = """
import asyncio, runpy, sys
from unittest.mock import AsyncMock, Mock, patch
from jupyter_server.services.kernels.websocket import KernelWebsocketHandler as Handler
usual, socket = AsyncMock(), Mock()
Handler.open = usual
with patch("jupyterlab.labapp.main") as main:
    runpy.run_path(sys.argv[1], run_name="__main__")
main.assert_called_once()
asyncio.run(Handler.open(socket, kernel_id="k"))
socket.set_nodelay.assert_called_once_with(True)
usual.assert_awaited_once_with(socket, "k")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, LAB_SERVER], check=True)


def test_the_wheel_works_from_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    inside = (path.relative_to(ROOT) for path in (ROOT / "capslib").rglob("*.*"))
    files = {path for path in inside if path.suffix not in (".pyc", "")}
    assert Path("capslib/models/sources-v1.json.gz") in files
    assert not [path for path in files if not (site / path).is_file()]
    (empty := tmp_path / "empty").mkdir()
    code = """
import capslib, capslib.cli
assert "site" in capslib.paths.BUNDLED.parts and len(capslib.experiments.load_results("transfer"))
capslib.cli.main(["lab", "--copy-only"])
capslib.cli.main(["evaluate", "orthcaps-s/fashion-mnist", "fashion-mnist-sample", "--split", "val"])
print(capslib.list_pretrained())
"""
    environment = os.environ | {"PYTHONPATH": str(site)}
    said = subprocess.check_output(
        [sys.executable, "-c", code], cwd=empty, env=environment, text=True
    )
    assert "Accuracy 9" in said and str(capslib.list_pretrained()) in said
    copied = empty / "capslib-course" / "notebooks"
    assert sorted(path.name for path in copied.glob("*.ipynb")) == list(LESSONS)
    assert all((copied / "diagrams" / p.name).is_file() for p in ROOT.glob("notebooks/diagrams/*"))
    assert "capslib.cli:main" in next(site.glob("*/entry_points.txt")).read_text()


def test_both_commands_take_the_white_of_12_bit_scans(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.default_rng(0).integers(0, 4096, (40, 8, 8), dtype=np.uint16)
    np.savez("scans.npz", images=pixels, labels=np.arange(40) % 2)
    train = ["train", "scans.npz", *PLAIN, "--out", "scans.safetensors"]
    assert main(train) == 1 and "--white" in capsys.readouterr().err
    evaluate = ["evaluate", "scans.safetensors", "scans.npz"]  # the weights know their white
    for command in ([*train, "--white", "4095"], evaluate, [*evaluate, "--white", "4095"]):
        assert main(command) == 0
        assert "Warning" not in capsys.readouterr().err
    learned = capslib.load_model("scans.safetensors").info["train_sha256"]
    assert learned == data_hash(capslib.load_dataset("scans.npz", white=4095))
