"""Copy the lessons into a folder, never over your edits, and open them in JupyterLab."""

import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from capslib._support.paths import BUNDLED, COURSE
from capslib._support.storage import write_whole
from capslib.cli.arguments import home

LAB_SERVER = Path(__file__).parents[1] / "_support" / "lab_server.py"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", nargs="?", type=home, default=Path("capslib-course"), help="default: %(default)s")
    add("--copy-only", action="store_true", help="only copy. Other flags go to JupyterLab")


def run(options: Namespace) -> int:
    copy_course(options.folder)
    return 0 if options.copy_only else open_lab(options.folder, options.rest)


def copy_course(folder: Path) -> None:
    """Add the lessons and the docs that `folder` lacks. A file that is there is never touched."""
    patterns = ("notebooks/*.ipynb", "notebooks/diagrams/*.svg", "docs/*.*")
    sources = [path for pattern in patterns for path in COURSE.glob(pattern)]
    files = {folder / source.relative_to(COURSE): source for source in sorted(sources)}
    files[folder / "data" / "README.md"] = BUNDLED / "README.md"  # the docs link to it
    missing = [target for target in files if not os.path.lexists(target)]
    for target in missing:
        write_whole(target, files[target].read_bytes())
    print(f"The course is in {folder.absolute()}: {len(missing)} files were added.")
    for target, source in files.items():
        if not target.is_file() or target.read_bytes() != source.read_bytes():
            print(f"Kept your {target.relative_to(folder)}. Rename it to get a fresh copy.")


def open_lab(folder: Path, arguments: list[str]) -> int:
    """Run JupyterLab on the tour, reachable from this computer only, until it is shut down."""
    command = [sys.executable, str(LAB_SERVER), "--ip=127.0.0.1"]
    command += [f"--ServerApp.root_dir={folder.absolute()}"]
    command += ["--LabApp.default_url=/lab/tree/notebooks/00_tour.ipynb"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container
        command.append("--allow-root")
    # The notebooks' kernel is "python", so this Python must be the first that is found.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    variables = os.environ | {"PATH": path}
    if os.name == "nt":  # which cannot replace a process
        return subprocess.call(command + arguments, env=variables)
    sys.stdout.flush()
    os.execve(sys.executable, command + arguments, variables)
