"""Runs clang-format, clang-tidy, the folder rules, ruff and mypy. `./dev lint` and `./dev format` call it."""

import argparse
import subprocess
import sys
from pathlib import Path

from common.paths import ROOT
from lint import folder_rules, kernels, tidy

BUILD = ROOT / "build"


def cpp_files() -> list[Path]:
    folders = [ROOT / "src", ROOT / "tests", ROOT / "tools"]
    return sorted(file for folder in folders for pattern in ("*.h", "*.cpp", "*.cu") for file in folder.rglob(pattern))


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT).returncode == 0


def sources_under(paths: list[Path]) -> set[Path]:
    return {file for file in cpp_files() if not paths or any(file.is_relative_to(path.resolve()) for path in paths)}


def folders_keep_rules() -> bool:
    found = folder_rules.violations(ROOT / "src")
    for violation in found:
        print(violation)
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--format", action="store_true", help="rewrite the sources instead of checking them")
    parser.add_argument("--cache", type=Path, default=BUILD / "lint", help="where passed checks are remembered")
    parser.add_argument("--cuda", type=Path, help="only compile and check the folders `cuda`, in this build folder")
    parser.add_argument("paths", nargs="*", type=Path, help="run clang-tidy only on the sources under these")
    arguments = parser.parse_args()

    if arguments.format:
        results = {
            "clang-format": succeeds("clang-format", "-i", *cpp_files()),
            "ruff imports": succeeds("ruff", "check", "--quiet", "--select", "I", "--fix"),
            "ruff format": succeeds("ruff", "format", "--quiet"),
        }
    elif arguments.cuda:
        sources = {file for file in cpp_files() if file.parent.name in ("cuda", "gpu_check")}
        results = {
            "clang-tidy": tidy.passes(arguments.cuda, sources, arguments.cache),
            "compiled kernels": kernels.passes(arguments.cuda),
        }
    else:
        results = {
            "clang-format": succeeds("clang-format", "--dry-run", "--Werror", *cpp_files()),
            "folder rules": folders_keep_rules(),
            "ruff check": succeeds("ruff", "check", "--quiet"),
            "ruff format": succeeds("ruff", "format", "--quiet", "--check"),
            "mypy": succeeds("mypy", "--no-error-summary", "--cache-dir", arguments.cache / "mypy"),
            "clang-tidy": tidy.passes(BUILD, sources_under(arguments.paths), arguments.cache),
        }
    if failed := [name for name, passed in results.items() if not passed]:
        sys.exit(f"failed: {', '.join(failed)}")
    print(f"passed: {', '.join(results)}")


if __name__ == "__main__":
    main()
