"""Runs both tools in turns, and keeps the median of each."""

import json
import math
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench import reward_function
from bench.measure import KilledError, Measurement, measure
from bench.workloads import MAX_LENGTH, THREADS, Job
from common.paths import BIN
from common.program import command_line

REPEATS = 3
# In seconds: how much the time of the peer's imports and loading varies.
STARTUP_SPREAD = 5


def median(runs: list[Measurement]) -> Measurement:
    return sorted(runs, key=lambda one: one.seconds)[len(runs) // 2]


def training_options(job: Job) -> dict[str, Any]:
    workload, output = job.workload, job.rows.parent / "ours"
    shutil.rmtree(output, ignore_errors=True)
    options = {"output_dir": output, "max_steps": 1, "save_strategy": "no"}
    options["per_device_train_batch_size"] = job.method.batch // workload.ranks
    if workload.ranks > 1:
        options |= {"num_processes": workload.ranks, "zero_stage": 3}
    if job.adapter:
        options["adapter_name_or_path"] = job.adapter
    elif workload.lora_r:
        options |= workload.lora_options()
    if workload.four_bits:
        options["load_in_4bit"] = True
    if workload.method == "grpo":
        options["num_generations"] = job.method.samples
        options |= {"reward_funcs": f"{reward_function.__file__}:even_tokens", "reward_python": sys.executable}
    return options


def ours(job: Job) -> Measurement:
    options = job.inputs() | ({"temperature": 0} if job.workload.method == "generate" else training_options(job))
    if length := job.method.new_tokens:
        options |= {"min_new_tokens": length, "max_new_tokens": length}
    return measure(*command_line(job.workload.method, options))


def peer(job: Job, batch: int, limit: float = math.inf) -> Measurement:
    files = {"model": job.model, "adapter": job.adapter, "rows": job.rows, "output": job.rows.parent / "peer"}
    settings = asdict(job.workload) | files | {"batch": batch, "max_length": MAX_LENGTH, "threads": THREADS}
    module = "bench.peer_decode" if job.workload.method == "generate" else "bench.peer"
    whole = measure(sys.executable, "-m", module, json.dumps(settings, default=str), limit=limit)
    return replace(whole, seconds=whole.report["seconds"])


def fastest_batch(name: str, job: Job, short_search: bool) -> tuple[int, Measurement]:
    """A process is ended once it has taken so much longer than an earlier one that its loop cannot be the faster."""
    runs: dict[int, Measurement] = {}
    limit = math.inf
    for tried, batch in enumerate(job.method.peer_batches):
        if short_search and runs and min(runs, key=lambda one: runs[one].seconds) != job.method.peer_batches[tried - 1]:
            break
        start = time.perf_counter()
        try:
            runs[batch] = peer(job, batch, limit)
        except KilledError as error:
            print(f"{name}: at batch {batch}, TRL's process {error}", file=sys.stderr)
            continue
        limit = min(limit, time.perf_counter() - start + STARTUP_SPREAD)
        print(f"{name}: at batch {batch}, TRL's loop takes {runs[batch].seconds:.1f} s", file=sys.stderr)
    return min(runs.items(), key=lambda item: item[1].seconds)


@dataclass(frozen=True)
class Peaks:
    """What all cores reach in a second on nothing but multiply-adds, and on nothing but reads."""

    gflops: float
    gigabytes: float


@dataclass(frozen=True)
class Timings:
    ours: dict[str, Measurement]
    theirs: dict[Job, Measurement]
    batches: dict[Job, int]
    peaks: Peaks


def take_turns(jobs: dict[str, Job], compared: list[str], short_search: bool) -> Timings:
    """Both tools and the FMA peak take turns, so that a slow minute on a shared machine spoils no ratio."""
    # Workloads that are the same job to the peer share its runs.
    first_names = {jobs[name].for_peer(): name for name in reversed(compared)}
    batches: dict[Job, int] = {}
    mine: dict[str, list[Measurement]] = {name: [] for name in jobs}
    theirs: dict[Job, list[Measurement]] = {job: [] for job in first_names}
    peaks = []
    for _ in range(REPEATS):
        peaks.append(Peaks(*map(float, subprocess.check_output([BIN / "fma_peak"]).split())))
        print(f"the peaks are {peaks[-1].gflops:.0f} GFLOP/s and {peaks[-1].gigabytes:.0f} GB/s", file=sys.stderr)
        for name, job in jobs.items():
            mine[name].append(ours(job))
            line = f"{name}: Burnish takes {mine[name][-1].seconds:.2f} s"
            if first_names.get(other := job.for_peer()) == name:
                if other in batches:
                    run = peer(other, batches[other])
                else:
                    batches[other], run = fastest_batch(name, other, short_search)
                theirs[other].append(run)
                line += f", and TRL {run.seconds:.2f} s"
            print(line, file=sys.stderr)
    return Timings(
        {name: median(runs) for name, runs in mine.items()},
        {job: median(runs) for job, runs in theirs.items()},
        batches,
        Peaks(statistics.median(one.gflops for one in peaks), statistics.median(one.gigabytes for one in peaks)),
    )
