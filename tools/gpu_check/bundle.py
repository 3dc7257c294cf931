"""Packs the built programs with the libraries that they need beside PyTorch's, and unpacks them on another machine."""

import importlib.util
import shlex
import sys
import tarfile
import tempfile
from pathlib import Path

from common.native_libraries import copy_stripped, libraries_of
from common.paths import ROOT

BUNDLE = ROOT / "out" / "gpu-bundle.tar.xz"
PROGRAMS = ("burnish", "ops_test", "engine_test", "kernel_rates")
TRACER = "libkernel_trace.so"
MOST_BYTES = 50 << 20


def pack(built: Path) -> None:
    files = {name: built / name for name in (*PROGRAMS, TRACER)}
    for name in PROGRAMS:
        files |= libraries_of(built / name)
    BUNDLE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(BUNDLE, "w:xz", preset=1) as archive:
        for name, file in files.items():
            stripped = Path(scratch, name)
            copy_stripped(file, stripped)
            archive.add(stripped, name)
    size = BUNDLE.stat().st_size
    print(f"{BUNDLE.relative_to(ROOT)}: {size / 2**20:.0f} MiB", file=sys.stderr)
    if size > MOST_BYTES:
        sys.exit(f"That is more than {MOST_BYTES >> 20} MiB.")


def unpack(folder: Path) -> None:
    """Fills `folder`/lib, and writes scripts into `folder`/bin that run the programs on this Python's PyTorch."""
    if not BUNDLE.exists():
        sys.exit(f"{BUNDLE} is missing. Make it with `./dev gpu-check --bundle` on a machine with a network.")
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit(f"{sys.executable} has no torch. Name a Python that has it in PYTHON.")
    packages = Path(torch.origin).parent.parent
    with tarfile.open(BUNDLE) as archive:
        archive.extractall(folder / "lib", filter="data")
    search = ":".join(map(str, [folder / "lib", packages / "torch/lib", *packages.glob("nvidia/*/lib")]))
    (folder / "bin").mkdir()
    for name in PROGRAMS:
        script = folder / "bin" / name
        path = f'{shlex.quote(search)}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
        script.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH={path} exec {shlex.quote(str(folder / "lib" / name))} "$@"\n')
        script.chmod(0o755)


if __name__ == "__main__":
    pack(Path(sys.argv[1]))
