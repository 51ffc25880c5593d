import contextlib
import gc
import http.server
import socket
import threading

import pytest
import torch
from hypothesis import settings

import capslib
from capslib.models.own_models import OWN_MODELS
from capslib.models.routings import BUILT_IN, ROUTINGS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Spare each garbage collection the libraries and the tests, which stay to the end."""
    gc.freeze()


@pytest.fixture(autouse=True)
def seeded(monkeypatch, tmp_path):
    """Every test starts from the same random state, on the CPU, with an empty data folder."""
    torch.manual_seed(0)
    monkeypatch.setenv("CAPSLIB_DEVICE", "cpu")
    monkeypatch.setenv("CAPSLIB_DATA", str(tmp_path / "data-home"))


@pytest.fixture(autouse=True)
def offline(monkeypatch, request):
    """A test that forgets its `server` fails, where it would download the real data set."""
    if request.node.get_closest_marker("hub"):
        return
    look_up = socket.getaddrinfo

    def only_local(host, *details, **options):
        if host not in ("127.0.0.1", "localhost"):
            pytest.fail(f"A test tried to reach {host}.")
        return look_up(host, *details, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_local)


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
    ROUTINGS.clear()
    ROUTINGS.update(BUILT_IN)


@pytest.fixture
def own_models():
    """The table of registered models, emptied afterwards."""
    yield OWN_MODELS
    OWN_MODELS.clear()


class Files(http.server.BaseHTTPRequestHandler):
    """Serves the server's `files`, and hangs up half-way through those in its `cut`."""

    def do_GET(self):
        if (content := self.server.files.get(self.path)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # torchvision first only looks for a redirect
            self.wfile.write(content[: len(content) // (1 + (self.path in self.server.cut))])

    def log_message(self, *details):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.files, server.cut = {}, set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
