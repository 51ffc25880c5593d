"""Sets up .venv in this folder, then opens the tour in JupyterLab or runs the tests.

Further arguments go to JupyterLab or to pytest: python start.py test -k squash
"""

# This file keeps to syntax that old Pythons can read, so that they reach the version check.
import argparse
import hashlib
import os
import platform
import re
import shutil
import struct
import subprocess
import sys

ROOT = os.path.dirname(os.path.abspath(__file__))
VENV = os.path.join(ROOT, ".venv")
BIN = os.path.join(VENV, "Scripts" if os.name == "nt" else "bin")
PYTHON = os.path.join(BIN, "python.exe" if os.name == "nt" else "python")
LAB_SERVER = os.path.join(ROOT, "capslib", "_support", "lab_server.py")
STAMP = os.path.join(VENV, "capslib-installed")  # written last, so it marks a whole install
CHOICE = os.path.join(VENV, "capslib-build")
INDEX = "https://download.pytorch.org/whl/"
CPU_INDEX = INDEX + "cpu"
BUILDS = {
    "cpu": "PyTorch's smaller CPU build",
    "full": "PyTorch's usual build, which uses an NVIDIA GPU only on Linux, and from the T4 on",
    "cuda": "the build for this computer's NVIDIA GPU: for Windows, a V100, P100 or GTX 10xx",
}
# is_available() is also true of a GPU for which the build has no kernels, so this launches one.
PROBE = "import torch; torch.ones(1, device='cuda').add(1).item()"


def obstacle() -> str:  # A SyntaxError here means Python 2. Run: python3 start.py
    """Say why PyTorch cannot be installed for this Python, or return "" if it can."""
    system = platform.system()
    machine = platform.machine().lower()
    version = platform.python_version()
    if tuple(sys.version_info) < (3, 10):
        return f"capslib needs Python 3.10 or newer, and this is {version}: install a newer one."
    if platform.python_implementation() != "CPython" or struct.calcsize("P") != 8:
        return "PyTorch needs a 64-bit CPython: install one, and run start.py with it."
    if system == "Darwin" and machine != "arm64":
        return (
            "pip has no current PyTorch for an Intel Mac or Python: use conda and environment.yml."
        )
    if system == "Linux" and machine in ("x86_64", "aarch64"):
        if platform.libc_ver()[0] != "glibc":
            return "PyTorch needs a Linux with glibc, such as Debian or Ubuntu, and this has none."
    elif (system, machine) not in (("Darwin", "arm64"), ("Windows", "amd64")):
        return f"pip has no PyTorch for {system} on {machine}: use another computer, or Colab."
    return ""


def read(path: str) -> str:
    """Return a file's text, or "" if there is no such file."""
    if not os.path.isfile(path):
        return ""
    with open(path, encoding="utf-8") as file:
        return file.read()


def write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


def wanted_stamp() -> str:
    """Hash what the install depends on: the requirements, and where this folder is."""
    return hashlib.sha256(
        os.fsencode(ROOT + read(os.path.join(ROOT, "pyproject.toml")))
    ).hexdigest()


def gpu_capability() -> float:
    """Return the compute capability of the newest NVIDIA GPU, or 0 if the driver names none."""
    if not shutil.which("nvidia-smi"):
        return 0
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, errors="replace").stdout
    return max(map(float, re.findall(r"(?m)^\d+\.\d+$", answer)), default=0)


def cuda_index() -> str:
    """CUDA 12.6 has kernels from the GTX 9xx to the H100. Later GPUs need CUDA 13."""
    return INDEX + ("cu130" if gpu_capability() >= 10 else "cu126")


def offered_build() -> str:
    """Ask at a terminal which build to take, where there is a choice. Otherwise take the usual."""
    system = platform.system()
    has_gpu = shutil.which("nvidia-smi")
    if system != "Linux" and not has_gpu:
        return "full"
    too_old = 0 < gpu_capability() < 7.5  # for the CUDA 13 of the usual build
    if not (sys.stdin and sys.stdin.isatty()):
        return "cuda" if system == "Linux" and too_old else "full"
    default = "n" if has_gpu else "y"
    print("The download is about 3 GB with PyTorch for NVIDIA GPUs, or 0.5 GB for the CPU only.")
    answer = input(f"Take the smaller CPU build? [y/n, Enter for {default}] ").strip() or default
    if answer.lower().startswith("y"):
        return "cpu"
    return "cuda" if system == "Windows" or too_old else "full"


def choose_build(asked: str) -> str:
    """Return one of `BUILDS`, and say how much that downloads."""
    build = asked or read(CHOICE) or offered_build()
    if build == "cpu" or (build == "full" and platform.system() != "Linux"):
        print("Installing into .venv, with PyTorch's small build. This downloads about 0.5 GB.")
    else:
        print("Installing into .venv. This downloads about 3 GB and takes about 6 GB of disk.")
        print("Without an NVIDIA GPU, `python start.py --cpu` needs only about 0.5 GB.")
    return build


def index_of(build: str) -> str:
    """Return the index that has this build of PyTorch, or "" if pip's usual one does."""
    if build == "cuda":
        return cuda_index()
    return CPU_INDEX if build == "cpu" and platform.system() == "Linux" else ""


def try_gpu(build: str) -> None:
    """Say what to do if there is an NVIDIA GPU on which the installed PyTorch cannot work."""
    if build == "cpu" or not shutil.which("nvidia-smi"):
        return
    if subprocess.run([PYTHON, "-c", PROBE], capture_output=True).returncode != 0:
        print("This PyTorch cannot use your NVIDIA GPU, so the lessons will run on the CPU.")
        if build == "cuda":
            print("Update NVIDIA's driver. `capslib doctor --device cuda` shows the error.")
        else:
            print("`python start.py --cuda` installs the build for it, which is about 3 GB.")


def run(command: "list[str]", failure: str) -> None:
    sys.stdout.flush()
    if subprocess.call(command, cwd=ROOT) != 0:
        sys.exit(failure)


def forget_half_installed() -> None:
    """Drop the record of any package that pip did not finish, so that pip installs it again."""
    for folder, children, _ in os.walk(VENV):
        if os.path.basename(folder) == "site-packages":
            for record in (os.path.join(folder, c) for c in children if c.endswith(".dist-info")):
                if not os.path.exists(os.path.join(record, "INSTALLER")):  # pip adds this last
                    shutil.rmtree(record)
            children.clear()


def make_venv() -> None:
    """Make .venv, or see that it has pip. Windows lets no running Python overwrite itself."""
    whole = os.path.exists(PYTHON) and os.path.exists(os.path.join(BIN, "activate"))  # made last
    failure = "Could not make .venv. If it is there but broken, delete it."
    if platform.system() == "Linux":
        failure += " On Debian or Ubuntu, run `sudo apt install python3-venv` first."
    run([PYTHON, "-m", "ensurepip"] if whole else [sys.executable, "-m", "venv", VENV], failure)


def install(asked: str) -> None:
    """Bring .venv up to date. Each step can be repeated, so an interrupted install carries on."""
    if os.path.exists(PYTHON) and read(STAMP) == wanted_stamp() and asked in ("", read(CHOICE)):
        return
    before = read(CHOICE)
    build = choose_build(asked)
    index = index_of(build)
    forget_half_installed()
    make_venv()
    write(STAMP, "")
    pip = [PYTHON, "-m", "pip", "--disable-pip-version-check"]
    if before and index_of(before) != index:
        run([*pip, "uninstall", "--yes", "torch", "torchvision"], "Could not remove PyTorch.")
    write(CHOICE, build)
    again = "Check the connection and the free space, then run the same command: it carries on."
    if index:
        run(
            [*pip, "install", "torch", "torchvision", "--index-url", index],
            f"Could not install PyTorch from {index}. {again} Or take the usual build with --full.",
        )
    run(
        [*pip, "install", "--editable", ".[test]"],
        f"The install failed. {again} If pip found no torch, use a slightly older Python.",
    )
    write(STAMP, wanted_stamp())
    try_gpu(build)


def lab_command() -> "list[str]":
    """Open the tour, reachable from this computer only. JupyterLab makes its own token."""
    command = [PYTHON, LAB_SERVER, "--ip=127.0.0.1", "--ServerApp.root_dir=" + ROOT]
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container
        command.append("--allow-root")
    return [*command, "--LabApp.default_url=/lab/tree/notebooks/00_tour.ipynb"]


def environment() -> "dict[str, str]":
    """Put .venv first, and set aside personal Jupyter settings, which may turn the token off."""
    variables = {key: value for key, value in os.environ.items() if "JUPYTER_TOKEN" not in key}
    variables["PATH"] = BIN + os.pathsep + variables.get("PATH", "")
    variables["JUPYTER_CONFIG_DIR"] = os.path.join(VENV, "jupyter-config")
    return variables


def main(arguments: "list[str]") -> int:
    parser = argparse.ArgumentParser(
        usage="python start.py [test] [--cpu | --full | --cuda] ...",
        description=__doc__,
        allow_abbrev=False,
    )
    builds = parser.add_mutually_exclusive_group()
    for build, what in BUILDS.items():
        builds.add_argument(
            "--" + build, dest="build", action="store_const", const=build, help=what
        )
    options, rest = parser.parse_known_args(arguments)
    testing = rest[:1] == ["test"]
    if rest and not testing and not rest[0].startswith("-"):
        parser.error(f"unknown command {rest[0]!r}: give none for the tour, or 'test'")
    if options.build == "cuda" and platform.system() == "Darwin":
        parser.error("a Mac has no CUDA: its usual build has Apple's GPU, as device='mps'")
    if obstacle():
        sys.exit(obstacle())
    try:
        install(options.build or "")
    except (KeyboardInterrupt, EOFError):
        sys.exit("\nStopped. Run the same command to carry on with the install.")
    command = [PYTHON, "-m", "pytest", *rest[1:]] if testing else lab_command() + rest
    process = subprocess.Popen(command, cwd=ROOT, env=environment())
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:  # the program got the Ctrl-C too, and decides what it means
            continue


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
