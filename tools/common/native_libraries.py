"""Finds the shared libraries that a built program must take along to another machine."""

import re
import subprocess
import sys
from pathlib import Path


def libraries_of(program: Path) -> dict[str, Path]:
    """Those that it takes from this conda environment, by the names under which it asks for them."""
    listing = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    found = {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (/.*) \(0x", listing)}
    return {name: path for name, path in found.items() if path.parent == Path(sys.prefix).resolve() / "lib"}


def copy_stripped(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["x86_64-conda-linux-gnu-strip", "-o", copy, file], check=True)
