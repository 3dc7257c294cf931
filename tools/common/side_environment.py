"""Python environments for tools whose pins do not go with the peers'."""

import hashlib
import subprocess
import sys
from pathlib import Path


def install(pins: Path, *, sees_peers: bool = False) -> Path:
    """Returns the folder of its programs. It lies beside the peers' environment, and is made on first use."""
    digest = hashlib.sha256(pins.read_bytes() + sys.prefix.encode()).hexdigest()[:12]
    prefix = Path(sys.prefix).parent / f"{pins.stem}-{digest}"
    if not (prefix / ".complete").exists():
        print(f"installing the {pins.stem} into {prefix} (first use only)", flush=True)
        subprocess.run(
            [sys.executable, "-m", "venv", "--clear", *["--system-site-packages"] * sees_peers, prefix], check=True
        )
        subprocess.run([prefix / "bin/pip", "install", "--quiet", "--no-compile", "-r", pins], check=True)
        (prefix / ".complete").touch()
    return prefix / "bin"
