"""Runs clang-format, clang-tidy, the folder rules, ruff and mypy. `./dev lint` and `./dev format` call it."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import folder_rules
from paths import ROOT

BUILD = ROOT / "build"


def cpp_files() -> list[Path]:
    folders = [ROOT / "src", ROOT / "tests", ROOT / "tools"]
    return sorted(file for folder in folders for pattern in ("*.h", "*.cpp", "*.cu") for file in folder.rglob(pattern))


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def own_dependencies() -> dict[Path, list[Path]]:
    """For each object file, the repository's files that it was compiled from, as ninja recorded them."""
    listing = subprocess.run(["ninja", "-C", BUILD, "-t", "deps"], check=True, capture_output=True, text=True).stdout
    result = {}
    for entry in listing.strip().split("\n\n"):
        target, *lines = entry.splitlines()
        files = (Path(os.path.normpath(BUILD / line.strip())) for line in lines)
        result[BUILD / target.split(":")[0]] = [file for file in files if file.is_relative_to(ROOT)]
    return result


@cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


def tidy(cache_folder: Path, only: list[Path]) -> bool:
    """Runs clang-tidy on each source whose text, headers, flags or rules have changed since it last passed."""
    dependencies = own_dependencies()
    cache_folder.mkdir(parents=True, exist_ok=True)

    def check(unit: dict[str, str]) -> bool:
        inputs = [ROOT / ".clang-tidy", *dependencies[BUILD / unit["output"]]]
        key = unit["command"].replace(str(ROOT), "") + "".join(map(digest, inputs))
        passed = cache_folder / hashlib.sha256(key.encode()).hexdigest()
        if passed.exists():
            return True
        run = subprocess.run(["clang-tidy", "--quiet", "-p", BUILD, unit["file"]], capture_output=True, text=True)
        if run.returncode != 0:
            print(run.stdout or run.stderr, flush=True)
            return False
        passed.touch()
        return True

    sources = {file for file in cpp_files() if not only or any(file.is_relative_to(path) for path in only)}
    # clang-tidy cannot read nvcc's command lines.
    sources = {file for file in sources if file.suffix != ".cu"}
    units = [
        unit for unit in json.loads((BUILD / "compile_commands.json").read_text()) if Path(unit["file"]) in sources
    ]
    with ThreadPoolExecutor(int(os.environ.get("BURNISH_JOBS", len(os.sched_getaffinity(0))))) as pool:
        return all(list(pool.map(check, units)))


def folders_keep_rules() -> bool:
    found = folder_rules.violations(ROOT / "src")
    for violation in found:
        print(violation)
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true", help="rewrite the sources instead of checking them")
    parser.add_argument("--cache", type=Path, default=BUILD / "lint", help="where passed checks are remembered")
    parser.add_argument("paths", nargs="*", type=Path, help="run clang-tidy only on the sources under these")
    arguments = parser.parse_args()

    if arguments.format:
        results = {
            "clang-format": succeeds("clang-format", "-i", *cpp_files()),
            "ruff imports": succeeds("ruff", "check", "--quiet", "--select", "I", "--fix"),
            "ruff format": succeeds("ruff", "format", "--quiet"),
        }
    else:
        results = {
            "clang-format": succeeds("clang-format", "--dry-run", "--Werror", *cpp_files()),
            "folder rules": folders_keep_rules(),
            "ruff check": succeeds("ruff", "check", "--quiet"),
            "ruff format": succeeds("ruff", "format", "--quiet", "--check"),
            "mypy": succeeds("mypy", "--no-error-summary", "--cache-dir", arguments.cache / "mypy"),
            "clang-tidy": tidy(arguments.cache, [path.resolve() for path in arguments.paths]),
        }
    if failed := [name for name, passed in results.items() if not passed]:
        sys.exit(f"failed: {', '.join(failed)}")
    print(f"passed: {', '.join(results)}")


if __name__ == "__main__":
    main()
