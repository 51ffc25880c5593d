"""Runs one cell in real JupyterLab, and hands over the page in Chromium that shows it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from playwright.sync_api import Page, sync_playwright

from capslib.cli.lab import LAB_SERVER

ROOT = Path(__file__).parents[1]
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
OFFLINE = (
    "--ip=127.0.0.1 --no-browser --allow-root --LabApp.news_url=None "
    "--LabApp.extension_manager=readonly "
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"
)
PATIENCE = 300  # seconds


@contextmanager
def serving(folder: Path) -> Iterator[dict[str, Any]]:
    """Start JupyterLab with none of the user's settings, and yield what it records of itself."""
    places = ("CONFIG", "DATA", "RUNTIME")
    variables = os.environ | {f"JUPYTER_{place}_DIR": str(folder / place) for place in places}
    variables["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), variables["PATH"]])
    variables["PYTHONPATH"] = str(ROOT)
    command = [sys.executable, str(LAB_SERVER), *OFFLINE.split(), "--log-level=ERROR"]
    with subprocess.Popen(command, cwd=folder, env=variables, stdout=sys.stderr) as server:
        try:
            deadline = time.monotonic() + PATIENCE
            while not list(folder.glob("RUNTIME/jpserver-*-open.html")):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError("JupyterLab did not start.")
                time.sleep(0.2)
            yield json.loads(next(folder.glob("RUNTIME/jpserver-*.json")).read_text())
        finally:
            server.terminate()


@contextmanager
def running(code: str) -> Iterator[Page]:
    """Open a notebook whose only cell is `code`, and run it."""
    chromium = os.environ.get("CAPSLIB_CHROMIUM") or next(
        filter(None, map(shutil.which, BROWSERS)), None
    )
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        nbformat.write(notebook, Path(folder, "cell.ipynb"))
        with serving(Path(folder)) as lab, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=QUIET.split())
            page = browser.new_page(viewport={"width": 1400, "height": 1100})
            page.set_default_timeout(1000 * PATIENCE)
            page.goto(f"{lab['url']}lab/tree/cell.ipynb?token={lab['token']}")
            page.get_by_text("| Idle").wait_for()
            page.get_by_role("menuitem", name="Run", exact=True).click()
            page.get_by_text("Run All Cells", exact=True).click()
            yield page
