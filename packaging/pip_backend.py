"""Builds the wheel of `./dev package` when pip is given the repository's root, as by `pip install git+URL`."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from flit_core.buildapi import build_editable  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
OLDEST_TORCH = (2, 11)

# Each hook runs in a process of its own, and an editable install is that of python/ alone.
os.chdir(ROOT / "python")


def installed_torch() -> str:
    """The minor version that the user's environment has, if Burnish builds on it. Only -I sees past pip's isolation."""
    script = "import importlib.metadata as m; print(*m.version('torch').split('.')[:2])"
    said = subprocess.run([sys.executable, "-I", "-c", script], capture_output=True, text=True).stdout.split()
    return ".".join(said) if tuple(map(int, said)) >= OLDEST_TORCH else ""


def build_wheel(
    wheel_directory: str, config_settings: dict[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    torch = (config_settings or {}).get("torch") or os.environ.get("BURNISH_TORCH") or installed_torch()
    words = [str(ROOT / "dev"), "package", "--wheel", *(["--torch", torch] if torch else [])]
    # The build has a Python of its own, which must not be isolated like this one.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with contextlib.ExitStack() as stack:
        # pip shows a build's output only once it has failed, so the progress goes to the terminal if there is one.
        terminal = None
        with contextlib.suppress(OSError):
            terminal = stack.enter_context(open("/dev/tty", "w"))
        if subprocess.run(words, env=variables, stdout=terminal, stderr=terminal).returncode != 0:
            sys.exit("Burnish could not be built. The cause is above.")
    (wheel,) = (ROOT / "build/package").glob("burnish-*.whl")
    shutil.copyfile(wheel, Path(wheel_directory, wheel.name))
    return wheel.name
