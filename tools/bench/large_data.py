"""Shows that preparing rows takes time in proportion and no more heap, and that a long run's memory is flat."""

import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common.paths import GOLDEN
from common.program import command_line

SMALL, LARGE, STEPS = 100_000_000, 1_000_000_000, 500


def mebibytes(process: int, key: str) -> float:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next((int(line.split()[1]) / 1024 for line in lines if line.startswith(key)), 0.0)


def watch(command: str, options: dict[str, Any], look: Callable[[int], None]) -> float:
    """Calls `look` with the process's id until it prints a result, and returns the seconds until then."""
    start = time.perf_counter()
    with subprocess.Popen(command_line(command, options), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout
        results: list[bytes] = []
        reader = threading.Thread(target=lambda lines: results.append(lines.readline()), args=[process.stdout])
        reader.start()
        while reader.is_alive():
            look(process.pid)
            reader.join(0.02)
        process.kill()
    if not results[0]:
        raise RuntimeError(f"burnish {command} failed")
    return time.perf_counter() - start


def prepare(options: dict[str, Any], label: str) -> tuple[float, float]:
    heap, resident = [0.0], [0.0]

    def look(process: int) -> None:
        heap.append(mebibytes(process, "RssAnon"))
        resident.append(mebibytes(process, "VmHWM"))

    seconds = watch("inspect sft", options, look)
    print(f"| {label} | {seconds:.1f} s | {max(heap):.0f} MiB | {max(resident):.0f} MiB |", flush=True)
    return seconds, max(heap)


def long_run(rows: Path, folder: Path) -> list[float]:
    """The most heap in each fifth of the steps."""
    fifths, metrics = [0.0] * 5, folder / "out" / "metrics.jsonl"

    def look(process: int) -> None:
        if 0 < (step := metrics.read_bytes().count(b"\n") if metrics.exists() else 0) < STEPS:
            fifths[step * 5 // STEPS] = max(fifths[step * 5 // STEPS], mebibytes(process, "RssAnon"))

    options = {
        "model_name_or_path": GOLDEN / "models" / "llama3" / "model",
        "tokenizer_name_or_path": GOLDEN / "models" / "tokenizer",
        "dataset_name": rows,
        "dataset_cache_dir": folder,
        "output_dir": folder / "out",
    }
    watch("sft", options | {"max_length": 512, "max_steps": STEPS, "logging_steps": 1, "save_steps": 50}, look)
    return fifths


def run(model: Path, chats: Path) -> bool:
    text = chats.read_bytes()
    print("| Chats | Time | Heap | Resident |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder, figures = Path(scratch), []
        for size in (SMALL, LARGE):
            rows = folder / f"{size}.jsonl"
            with rows.open("wb") as file:
                while file.tell() + len(text) < size:
                    file.write(text)
                file.write(text[: text.index(b"\n", size - file.tell() - 1) + 1])
            options = {"model_name_or_path": model, "dataset_name": rows, "dataset_cache_dir": folder}
            figures.append(prepare(options, f"{size // 10**6:,} MB"))
        prepare(options, "the same, from the cache")
        fifths = long_run(folder / f"{SMALL}.jsonl", folder)
    print(f"\nThe most heap in each {STEPS // 5} of {STEPS} steps: {', '.join(f'{heap:.1f}' for heap in fifths)} MiB")
    (small_time, small_heap), (large_time, large_heap) = figures
    return large_time <= 11 * small_time and large_heap <= 1.1 * small_heap and fifths[-1] <= 1.05 * fifths[0]
