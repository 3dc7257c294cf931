"""Packs the libraries of a conda environment that Burnish needs beside libtorch. `tools/gpu-check` calls it."""

import json
import sys
import tarfile
from pathlib import Path
from typing import Any

from paths import ROOT

WANTED = (
    "fmt nlohmann_json libhwy simdjson yaml-cpp pcre2 libutf8proc libsentencepiece libcurl zlib zstd "
    "gtest gmock cpp-httplib ninja"
)
# PyTorch brings its own OpenMP.
UNWANTED = {"_openmp_mutex", "llvm-openmp", "libgomp"}
FOLDERS = ("include/", "lib/", "share/cmake/", "bin/ninja")
MOST_BYTES = 50 << 20


def with_dependencies(packages: dict[str, Any], names: list[str]) -> set[str]:
    found: set[str] = set()
    while names:
        if (name := names.pop()) in packages and name not in found | UNWANTED:
            found.add(name)
            names += [need.split()[0] for need in packages[name]["depends"]]
    return found


def main() -> None:
    prefix, bundle = Path(sys.prefix), ROOT / sys.argv[1]
    records = (json.loads(file.read_text()) for file in (prefix / "conda-meta").glob("*.json"))
    packages = {record["name"]: record for record in records}
    files = {file for name in with_dependencies(packages, WANTED.split()) for file in packages[name]["files"]}
    bundle.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(bundle, "w:xz", preset=3) as archive:
        for file in sorted(files):
            if file.startswith(FOLDERS) and "pkgconfig" not in file:
                archive.add(prefix / file, file)
    size = bundle.stat().st_size
    print(f"{bundle}: {size / 2**20:.0f} MiB")
    if size > MOST_BYTES:
        sys.exit("That is more than 50 MiB.")


if __name__ == "__main__":
    main()
