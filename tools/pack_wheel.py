"""Packs a CUDA build and the Python package into a wheel. `./dev package` runs it in that build's environment.

auditwheel would refuse it, since it takes the toolchain's libstdc++ along. The program has a process of its own, so
that is safe.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib.metadata import version
from pathlib import Path

from common.native_libraries import copy_stripped, libraries_of
from common.paths import ROOT

MOST_BYTES = 40 << 20
PROGRAMS = ("bin/burnish", "libexec/burnish/burnish-arrow", "libexec/burnish/burnish-xlsx")
SITE = Path(sysconfig.get_path("purelib")).resolve()


def output_of(*words: str | Path) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def add_programs(prefix: Path, native: Path) -> dict[str, Path]:
    """Moves them out of an installed prefix, and returns the libraries that are put beside them."""
    libraries: dict[str, Path] = {}
    for name in PROGRAMS:
        built, copy = prefix / name, native / name
        libraries |= libraries_of(built)
        copy_stripped(built, copy)
        linked = (Path(folder).resolve() for folder in output_of("patchelf", "--print-rpath", built).strip().split(":"))
        of_packages = [
            native.parent.parent / folder.relative_to(SITE) for folder in linked if folder.is_relative_to(SITE)
        ]
        search = [f"$ORIGIN/{os.path.relpath(folder, copy.parent)}" for folder in [native / "lib", *of_packages]]
        # An RPATH, unlike a RUNPATH, holds against the other libraries that a user's LD_LIBRARY_PATH may offer.
        output_of("patchelf", "--force-rpath", "--set-rpath", ":".join(search), copy)
        built.unlink()
    for name, file in libraries.items():
        copy_stripped(file, native / "lib" / name)
    return libraries


def add_licenses(libraries: dict[str, Path], folder: Path) -> None:
    """Of the conda packages that they come from."""
    prefix = Path(sys.prefix).resolve()
    files = {str(file.relative_to(prefix)) for file in libraries.values()}
    for record in sorted(prefix.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if files.isdisjoint(package["files"]):
            continue
        own = folder / package["name"]
        own.mkdir(parents=True)
        (own / "README").write_text(f"{package['name']} {package['version']} of conda-forge: {package['license']}\n")
        if (texts := Path(package.get("extracted_package_dir", ""), "info/licenses")).is_dir():
            shutil.copytree(texts, own, dirs_exist_ok=True)


def platform_of(native: Path) -> str:
    """By the newest glibc that a file asks for. torch's own wheel needs 2.28."""
    files = [*(native / name for name in PROGRAMS), *(native / "lib").iterdir()]
    needed = re.findall(r"Name: GLIBC_2\.(\d+)", output_of("x86_64-conda-linux-gnu-readelf", "--version-info", *files))
    return f"manylinux_2_{max(28, *map(int, needed))}_x86_64"


def describe(staging: Path, native: Path) -> None:
    torch = runpy.run_path(str(SITE / "torch/version.py"))
    minor = ".".join(torch["__version__"].split(".")[:2])
    (native / "torch.json").write_text(json.dumps({"version": minor, "cuda": torch["cuda"].split(".")[0]}))
    release = runpy.run_path(str(staging / "burnish/_version.py"))["__version__"]
    dependencies = [f"torch=={minor}.*", f"pyarrow=={version('pyarrow').split('.')[0]}.*"]
    project = staging / "pyproject.toml"
    # The label lets pip tell the builds of one release apart.
    project.write_text(
        project.read_text().replace('dynamic = ["version"]', f'version = "{release}+torch{minor}"')
        + f"dependencies = {json.dumps(dependencies)}\n"
        + 'scripts.burnish = "burnish._bundled:main"\n'
        + '[tool.flit.external-data]\ndirectory = "prefix"\n'
    )


def main() -> None:
    build, destination = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        staging = Path(scratch, "python")
        native = staging / "burnish/_native"
        shutil.copytree(ROOT / "python", staging, ignore=shutil.ignore_patterns("__pycache__"))
        output_of("cmake", "--install", build, "--prefix", staging / "prefix")
        add_licenses(add_programs(staging / "prefix", native), native / "licenses")
        describe(staging, native)
        output_of(sys.executable, "-m", "flit_core.wheel", "--outdir", scratch, staging)
        (untagged,) = Path(scratch).glob("*.whl")
        name = output_of(sys.executable, "-m", "wheel", "tags", "--platform-tag", platform_of(native), untagged).strip()
        size = Path(scratch, name).stat().st_size
        if size >= MOST_BYTES:
            sys.exit(f"{name} has {size / 2**20:.0f} MiB, but must stay under {MOST_BYTES >> 20}.")
        destination.mkdir(parents=True, exist_ok=True)
        # `pip install burnish-*.whl` must find one.
        for earlier in destination.glob("burnish-*.whl"):
            earlier.unlink()
        shutil.copyfile(Path(scratch, name), destination / name)
    print(f"{destination / name}: {size / 2**20:.0f} MiB", file=sys.stderr)


if __name__ == "__main__":
    main()
