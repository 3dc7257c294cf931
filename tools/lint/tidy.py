"""Runs clang-tidy on the sources of each directory as one unit, since most of a file's time goes into its headers.

The unit is their joined text, and not a list of includes: some checks look only at the main file.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from common.paths import ROOT

JOBS = int(os.environ.get("BURNISH_JOBS", len(os.sched_getaffinity(0))))


@dataclass
class Unit:
    flags: tuple[str, ...]
    sources: list[Path] = field(default_factory=list)
    # The repository's files that they were compiled from.
    inputs: set[Path] = field(default_factory=set)


def inputs_by_object(build: Path) -> dict[Path, list[Path]]:
    """As ninja recorded them. A precompiled header has nothing of ours."""
    listing = subprocess.run(["ninja", "-C", build, "-t", "deps"], check=True, capture_output=True, text=True).stdout
    result = {}
    for entry in listing.strip().split("\n\n"):
        target, *lines = entry.splitlines()
        files = (Path(os.path.normpath(build / line.strip())) for line in lines)
        own = [file for file in files if file.is_relative_to(ROOT) and "CMakeFiles" not in file.parts]
        result[build / target.split(":")[0]] = own
    return result


def sources_in(file: Path) -> list[Path]:
    """Those that CMake has joined in it, or else the file itself."""
    is_joined = file.parent.name == "Unity"
    return [ROOT / name for name in re.findall(r'#include "(.*)"', file.read_text())] if is_joined else [file]


def units_of(build: Path, wanted: set[Path]) -> list[Unit]:
    """Compiles the wanted sources first, which also tells what each includes."""
    entries = json.loads((build / "compile_commands.json").read_text())
    entries = [entry for entry in entries if not wanted.isdisjoint(sources_in(Path(entry["file"])))]
    objects = [os.path.relpath(build / entry["output"], build) for entry in entries]
    if subprocess.run(["ninja", "-C", build, "--quiet", f"-j{JOBS}", *objects]).returncode != 0:
        raise SystemExit("failed: clang-tidy needs sources that compile")
    inputs = inputs_by_object(build)
    units: dict[tuple[Path, tuple[str, ...]], Unit] = {}
    for entry in entries:
        file, words = Path(entry["file"]), shlex.split(entry["command"])
        flags = tuple(words[1 : words.index("-o")])
        # clang-tidy cannot read nvcc's command lines.
        for source in (source for source in sources_in(file) if source in wanted and source.suffix != ".cu"):
            unit = units.setdefault((source if source == file else source.parent, flags), Unit(flags))
            unit.sources.append(source)
            unit.inputs.update(inputs[build / entry["output"]])
    return list(units.values())


def joined_lines(sources: list[Path]) -> Iterator[tuple[str, str]]:
    """Each line with its place. An include that an earlier file had is left out, or it would count as repeated."""
    included: set[str] = set()
    for source in sources:
        lines = source.read_text().splitlines()
        yield from ((line, f"{source}:{i}") for i, line in enumerate(lines, 1) if line not in included)
        included.update(line for line in lines if line.startswith("#include"))


def findings(unit: Unit, build: Path) -> str:
    """Empty when there is none."""

    def run(file: Path) -> str:
        tool = ["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", str(file)]
        words = [*tool, "--", *unit.flags, f"-iquote{unit.sources[0].parent}"]
        done = subprocess.run(words, cwd=build, capture_output=True, text=True)
        return "" if done.returncode == 0 else done.stdout or done.stderr or f"{file}: status {done.returncode}"

    if len(unit.sources) == 1:
        return run(unit.sources[0])
    lines, places = zip(*joined_lines(sorted(unit.sources)), strict=True)
    with tempfile.TemporaryDirectory() as scratch:
        joined = Path(scratch, "joined.cpp")
        joined.write_text("\n".join(lines) + "\n")
        return re.sub(rf"{re.escape(str(joined))}:(\d+)", lambda place: places[int(place[1]) - 1], run(joined))


@cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def passes(build: Path, wanted: set[Path], cache_folder: Path) -> bool:
    """Checks each unit whose text, headers, flags or rules have changed since it last passed, in any checkout."""
    cache_folder.mkdir(parents=True, exist_ok=True)

    def check(unit: Unit) -> bool:
        inputs = [ROOT / ".clang-tidy", *sorted(unit.inputs)]
        key = " ".join([*unit.flags, *map(str, unit.sources), *map(digest, inputs)]).replace(str(ROOT), "")
        passed = cache_folder / hashlib.sha256(key.encode()).hexdigest()
        if passed.exists():
            return True
        if found := findings(unit, build):
            print(found, flush=True)
            return False
        passed.touch()
        return True

    longest_first = sorted(units_of(build, wanted), key=lambda unit: -len(unit.sources))
    with ThreadPoolExecutor(JOBS) as pool:
        return all(list(pool.map(check, longest_first)))
