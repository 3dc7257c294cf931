"""Environments for tools whose pins do not go with the peers'."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from common.paths import ROOT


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


def llama_cpp_program(name: str) -> Path:
    """Of the installation in $LLAMA_CPP_BIN, or else of one that is made beside the others on first use."""
    if named := os.environ.get("LLAMA_CPP_BIN"):
        return Path(named) / name
    pins = ROOT / "tools/peers/llama_cpp.yml"
    prefix = Path(sys.prefix).parent / f"llama-cpp-{hashlib.sha256(pins.read_bytes()).hexdigest()[:12]}"
    if not (prefix / ".complete").exists():
        print(f"installing llama.cpp into {prefix} (first use only)", flush=True)
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, "--file", pins], check=True)
        (prefix / ".complete").touch()
    return prefix / "bin" / name
