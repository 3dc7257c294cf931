"""Where the native program is."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import _bundled
from ._errors import BurnishError
from ._version import __version__

HOW_TO_GET_IT = (
    "This is the Python package alone. `pip install git+URL`, with the repository's URL, brings the program too, "
    "and so does `./dev install ~/.local`. If you have the program, put it on the PATH or name it in "
    "$BURNISH_PROGRAM."
)


def find_program() -> str:
    """$BURNISH_PROGRAM, or the wheel's own, or the build of this checkout, or this Python's prefix's, or the PATH's."""
    if named := os.environ.get("BURNISH_PROGRAM"):
        if (found := shutil.which(named)) is None:
            raise BurnishError(f"$BURNISH_PROGRAM is {named}, but that program is not found. Correct it, or unset it.")
        return checked(found)
    if _bundled.PROGRAM.exists():
        _bundled.check_torch()
        return str(_bundled.PROGRAM)
    # A notebook's kernel often runs in an environment that was never activated.
    for place in (
        Path(__file__).resolve().parents[2] / "build/bin/burnish",
        Path(sys.prefix, "bin/burnish"),
        "burnish",
    ):
        if found := shutil.which(str(place)):
            return checked(found)
    raise BurnishError(f"the program burnish is not found. {HOW_TO_GET_IT}")


@functools.cache
def checked(program: str) -> str:
    """The two can be installed apart, but their protocol may change with any release."""
    run = subprocess.run([program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if run.returncode != 0:
        cause = run.stderr.strip() or f"status {run.returncode}"
        raise BurnishError(f"{program} does not start: {cause}\nInstall it again.")
    if run.stdout.split() != ["burnish", __version__]:
        raise BurnishError(
            f"{program} is {run.stdout.strip()!r}, but this package needs burnish {__version__}. "
            "Install both from one release, or name the right program in $BURNISH_PROGRAM."
        )
    return program
