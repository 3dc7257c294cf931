"""Plans some jobs, runs them, and compares the memory and the time. It needs nothing but the standard library."""

import argparse
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.program import burnish, logged
from plans.inputs import Size, write_model, write_rows
from plans.jobs import JOBS, Job

# Large enough that tensors outweigh the process. On sim they are counted, and its kernels are slow.
SIZES = {"cpu": Size(512, 8, 8192, 64), "sim": Size(128, 4, 2048, 32), "cuda": Size(2048, 8, 32000, 640)}
ROWS, STEPS, TRIES = 8, 4, 3
MEMORY_BOUND, TIME_BOUND = 0.10, 0.25


@dataclass(frozen=True)
class Figure:
    planned: float
    measured: float

    @property
    def error(self) -> float:
        return self.planned / self.measured - 1

    def text(self, form: str) -> str:
        return f"{self.planned:{form}} / {self.measured:{form}} ({self.error:+.0%})"


def options_for(job: Job, device: str, folder: Path) -> dict[str, Any]:
    size = SIZES[device]
    model = folder / f"{device}-{job.model_type}"
    if not model.exists():
        write_model(model, size, job.model_type)
    options = {
        "model_name_or_path": model,
        "dataset_name": write_rows(folder / "rows.jsonl", size, job.columns, ROWS * STEPS),
        "output_dir": folder / "out",
        "overwrite_output_dir": True,
        "device": device,
        "per_device_train_batch_size": ROWS // job.replicas,
        "max_steps": STEPS,
        "max_length": 4 * size.letters,
        "logging_steps": 1,
        "save_strategy": "no",
    }
    if job.samples:
        options |= {"max_new_tokens": size.letters, "min_new_tokens": size.letters}
        options |= {"teacher_model_name_or_path": model} if job.method == "distill" else {"reward_funcs": "length"}
    return options | job.options


def compare_once(job: Job, device: str, folder: Path) -> tuple[Figure, Figure, float]:
    """The MiB of the fullest rank, the seconds of a step, and its tokens."""
    options = options_for(job, device, folder)
    [plan], [summary] = burnish(f"plan {job.method}", options), burnish(job.method, options)
    key = "host_bytes" if device == "cpu" else "device_bytes"
    memory = Figure(*(max(rank[key] for rank in ranks) / 2**20 for ranks in (plan["ranks"], summary["peak_memory"])))
    lines = logged(folder / "out")
    # The first step also touches its memory for the first time.
    seconds = statistics.fmean(line["step_time"] for line in lines[1:])
    return memory, Figure(plan["step_seconds"], seconds), lines[-1]["num_tokens"] / STEPS


def compare(job: Job, device: str, folder: Path) -> tuple[Figure, Figure, float]:
    """A shared machine's speed changes between a plan and its run, so each time is the median of several."""
    memories, times, tokens = zip(
        *(compare_once(job, device, folder) for _ in range(TRIES if device == "cpu" else 1)), strict=True
    )
    seconds = Figure(statistics.median(t.planned for t in times), statistics.median(t.measured for t in times))
    return max(memories, key=lambda memory: abs(memory.error)), seconds, tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev plans", description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of: {', '.join(JOBS)}; all by default")
    parser.add_argument("--device", choices=SIZES, action="append", help="cpu and sim by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown jobs: {', '.join(sorted(unknown))}")
    devices = arguments.device or ["cpu", "sim"]

    titles = ["Job"]
    for device in devices:
        titles += [f"{device}, MiB"] + [f"{device}, seconds"] * (device != "sim") + ["Tokens/s"] * (device == "cuda")
    print(f"Planned / measured\n\n| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}", flush=True)
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.jobs or JOBS:
            cells = [f"`{name}`"]
            for device in devices:
                memory, time, tokens = compare(JOBS[name], device, Path(scratch))
                cells += [memory.text(".1f" if device == "sim" else ",.0f")] + [time.text(".2f")] * (device != "sim")
                cells += [f"{tokens / time.measured:,.0f}"] * (device == "cuda")
                # No bound is promised for a GPU, whose plan also counts its context.
                if device != "cuda" and abs(memory.error) > MEMORY_BOUND:
                    missed.append(f"the memory of {name} on {device}")
                if device == "cpu" and abs(time.error) > TIME_BOUND:
                    missed.append(f"the time of {name}")
            print(f"| {' | '.join(cells)} |", flush=True)
    if missed:
        sys.exit(f"out of bounds: {', '.join(missed)}")


main()
