"""Runs a command, and measures it from outside."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The part of the machine's memory that a command must leave free.
RESERVE = 0.15


@dataclass(frozen=True)
class Measurement:
    seconds: float
    # Of the command or of a process that it started, whichever is the largest.
    peak_gib: float
    # The lines of its output that are JSON objects.
    lines: list[dict[str, Any]]

    @property
    def report(self) -> dict[str, Any]:
        return self.lines[-1]


class KilledError(Exception):
    """The command was ended for want of memory."""


def memory_is_short() -> bool:
    sizes = {line.split()[0]: int(line.split()[1]) for line in Path("/proc/meminfo").read_text().splitlines()}
    return sizes["MemAvailable:"] < sizes["MemTotal:"] * RESERVE


def guard(process: int, ended: threading.Event) -> None:
    """Without swap, a machine thrashes for minutes before its kernel ends anything, and may then pick the wrong one."""
    while not ended.wait(0.1):
        if memory_is_short():
            os.kill(process, signal.SIGKILL)
            return


def measure(*command: str | Path, environment: dict[str, str] | None = None) -> Measurement:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=environment)
        ended = threading.Event()
        threading.Thread(target=guard, args=(process.pid, ended), daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        ended.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode == -signal.SIGKILL:
            raise KilledError("runs out of memory")
        if process.returncode != 0:
            errors.seek(0)
            sys.exit(f"{command[0]} ended with {process.returncode}:\n{errors.read().decode(errors='replace')}")
        output.seek(0)
        lines = [json.loads(line) for line in output if line.startswith(b'{"')]
        return Measurement(seconds, usage.ru_maxrss / 2**20, lines)
