"""Runs both tools in turns, and keeps the fastest warm step of each."""

import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench import agent, llama_cpp, reward_function
from bench.measure import KilledError, Measurement, measure
from bench.workloads import MAX_LENGTH, PROMPT_TOKENS, REPEATS, THREADS, Job
from common.paths import BIN
from common.program import command_line, logged

# With these, glibc keeps its pages, and the peer's warm steps meet no page faults.
KEEPS_PAGES = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
PEER_BATCHES = (1, 2)


@dataclass(frozen=True)
class Peaks:
    """What all cores reach in a second on nothing but multiply-adds, and on nothing but reads."""

    gflops: float
    gigabytes: float
    # Whether those multiply-adds are in bf16, as both tools' products then are.
    in_bf16: bool


def peaks_here() -> Peaks:
    return Peaks(**json.loads(subprocess.check_output([BIN / "fma_peak"])))


def training_options(job: Job) -> dict[str, Any]:
    workload, output = job.workload, job.rows.parent / "ours"
    shutil.rmtree(output, ignore_errors=True)
    options = {"output_dir": output, "max_steps": REPEATS, "logging_steps": 1, "save_strategy": "no"}
    options["per_device_train_batch_size"] = job.method.batch // workload.ranks
    if workload.ranks > 1:
        options |= {"num_processes": workload.ranks, "zero_stage": 3}
    if job.adapter:
        options["adapter_name_or_path"] = job.adapter
    elif workload.lora_r:
        options |= workload.lora_options()
    if workload.bits == 4:
        options["load_in_4bit"] = True
    if workload.method == "tools":
        options |= agent.settings(job.model, job.method.new_tokens)
        options["generation_kwargs"] = json.dumps(options["generation_kwargs"])
    elif job.method.samples:
        options |= {"min_new_tokens": job.method.new_tokens, "max_new_tokens": job.method.new_tokens}
    if job.teacher:
        # These trade speed for memory, and the workload has a goal for each.
        options |= {"micro_batch_tokens": 384, "gradient_checkpointing_layers": 15}
    if workload.command == "grpo":
        options |= {"num_generations": job.method.samples}
        options |= {"reward_funcs": f"{reward_function.__file__}:even_tokens", "reward_python": sys.executable}
    return options


def ours(job: Job) -> Measurement:
    """Its report has the metrics of the first step, and the seconds that all else than the steps took."""
    workload = job.workload
    if workload.sequences:
        counts = (REPEATS, workload.sequences, PROMPT_TOKENS, job.method.new_tokens, workload.bits)
        run = measure(BIN / "decode_rates", job.model, *map(str, counts))
        return replace(run, seconds=run.report[workload.part])
    options = job.inputs() | training_options(job)
    run = measure(*command_line(workload.command, options))
    steps = logged(options["output_dir"])
    times = [step["step_time"] for step in steps]
    return Measurement(min(times), run.peak_gib, [steps[0] | {"start_up": run.seconds - sum(times)}])


def trl_at_its_best(name: str, job: Job, in_bf16: bool) -> Measurement:
    files = {"model": job.model, "adapter": job.adapter, "rows": job.rows, "output": job.rows.parent / "peer"}
    files["teacher"] = job.teacher
    settings = asdict(job.workload) | files | {"max_length": MAX_LENGTH, "threads": THREADS, "bf16": in_bf16}
    runs: list[Measurement] = []
    for batch in PEER_BATCHES:
        settings |= {"batch": batch, "to_beat": min((run.seconds for run in runs), default=math.inf)}
        try:
            words = (sys.executable, "-m", "bench.peer", json.dumps(settings, default=str))
            run = measure(*words, environment=os.environ | KEEPS_PAGES)
        except KilledError as error:
            print(f"{name}: at batch {batch}, TRL's process {error}", file=sys.stderr)
            continue
        print(f"{name}: at batch {batch}, TRL's steps take {run.report['steps']}", file=sys.stderr)
        runs.append(replace(run, seconds=min(run.report["steps"])))
    return min(runs, key=lambda run: run.seconds)


def take_turns(jobs: dict[str, Job], peaks: Peaks) -> tuple[dict[str, Measurement], dict[str, Measurement]]:
    """Ours, and the peer's of each workload that is not held to our own figures."""
    mine, theirs = {}, {}
    generated: dict[int, Measurement] = {}
    for name, job in jobs.items():
        workload = job.workload
        mine[name] = ours(job)
        print(f"{name}: Burnish takes {mine[name].seconds:.2f} s", file=sys.stderr)
        if workload.within:
            continue
        if not workload.sequences:
            theirs[name] = trl_at_its_best(name, job, peaks.in_bf16)
            continue
        run = generated[workload.sequences] = generated.get(workload.sequences) or llama_cpp.times(job)
        theirs[name] = replace(run, seconds=run.report[workload.part])
        print(f"{name}: llama.cpp takes {theirs[name].seconds:.2f} s", file=sys.stderr)
    return mine, theirs
