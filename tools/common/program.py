"""Runs the built program with options given as a dictionary."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from common.json_lines import read_rows
from common.paths import BIN


def command_line(command: str, options: dict[str, Any]) -> list[str]:
    words = [str(BIN / "burnish"), *command.split(), "--json"]
    for name, value in options.items():
        words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return words


def burnish(command: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the lines of JSON that it prints. A failure ends this process too."""
    words = command_line(command, options)
    run = subprocess.run(words, capture_output=True)
    if run.returncode != 0:
        sys.exit(f"{' '.join(words)}\n{run.stderr.decode(errors='replace')}")
    # As bytes, since text is also split at line breaks that JSON leaves unescaped, such as U+2028.
    return [json.loads(line) for line in run.stdout.splitlines()]


def logged(output: Path, key: str = "loss") -> list[dict[str, Any]]:
    """The lines of a run's metrics that have this key."""
    return [line for line in read_rows(output / "metrics.jsonl") if key in line]
