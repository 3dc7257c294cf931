"""The native program that a wheel brings. It runs on the libraries of the packages torch and pyarrow."""

import functools
import json
import os
import runpy
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from ._errors import BurnishError

FOLDER = Path(__file__).resolve().parent / "_native"
PROGRAM = FOLDER / "bin/burnish"


def package_folder(name: str) -> Path | None:
    """Without importing it."""
    spec = find_spec(name)
    return Path(spec.origin).resolve().parent if spec and spec.origin else None


@functools.cache
def check_torch() -> None:
    """pip takes torch's builds for CPUs and for other CUDAs as equals, and the loader would only name a library."""
    wanted, folder = json.loads((FOLDER / "torch.json").read_text()), package_folder("torch")
    found = runpy.run_path(str(folder / "version.py")) if folder else {}
    version, cuda = found.get("__version__", ""), found.get("cuda") or ""
    if version.startswith(f"{wanted['version']}.") and cuda.startswith(f"{wanted['cuda']}."):
        return
    here = f"torch {version} for {f'CUDA {cuda}' if cuda else 'CPUs'}" if folder else "no torch"
    raise BurnishError(
        f"this Burnish runs on torch {wanted['version']} for CUDA {wanted['cuda']}, with or without a GPU, "
        f"but {sys.executable} has {here}.\n"
        f"Run `pip install --force-reinstall 'torch=={wanted['version']}.*'`, or install Burnish from git again."
    )


def library_variables() -> dict[str, str]:
    """The program looks for those libraries beside this package. If they are in another site folder, this names it."""
    elsewhere: list[str] = []
    for name, patterns in {"torch": ("torch/lib", "nvidia/*/lib"), "pyarrow": ("pyarrow",)}.items():
        if PROGRAM.exists() and (folder := package_folder(name)) and folder.parent != FOLDER.parent.parent:
            elsewhere += [str(libraries) for pattern in patterns for libraries in folder.parent.glob(pattern)]
    earlier = os.environ.get("LD_LIBRARY_PATH")
    return {"LD_LIBRARY_PATH": ":".join(elsewhere + ([earlier] if earlier else []))} if elsewhere else {}


def main() -> None:
    """The command `burnish`. This process becomes the program."""
    try:
        check_torch()
    except BurnishError as error:
        sys.exit("error: " + str(error).replace("\n", "\n       "))
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Reward functions and wandb run in `python3`, which is this environment's whether or not it was activated.
    path = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    os.execve(PROGRAM, ["burnish", *sys.argv[1:]], os.environ | library_variables() | {"PATH": path})
