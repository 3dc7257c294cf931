"""Times Burnish's whole process beside the training loop of TRL at its fastest batch size, on one optimizer step."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from bench import sharded_memory
from bench.flops import needed_flops
from bench.measure import KilledError, Measurement, measure
from paths import BIN, SAMPLES
from program import burnish, command_line

# The rows of the step, by method.
ROWS = {"sft": 16, "dpo": 8, "reward": 8}
MAX_LENGTH = 1024
PEER_BATCHES = (1, 2, 8)
REPEATS = 3
THREADS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Workload:
    # 0 for full weights.
    lora_r: int
    method: str = "sft"
    four_bits: bool = False
    experts: bool = False
    ranks: int = 1
    # For a workload that is held to our own figures: another one, and how many times its time this one may take.
    within: tuple[str, float] | None = None


WORKLOADS = {
    "sft-lora": Workload(16),
    "sft-full": Workload(0),
    "dpo-lora": Workload(16, "dpo"),
    "reward-lora": Workload(16, "reward"),
    "qlora": Workload(16, four_bits=True, within=("sft-lora", 1.2)),
    "moe-lora": Workload(16, experts=True),
    "two-ranks": Workload(0, ranks=2, within=("sft-full", 1.35)),
}
# The share of the FMA peak that a mixture of experts must reach.
PEAK_BAR = 0.55
# How many times as fast as the peer any other workload must be, in no more memory.
SPEED_BARS = {"sft": 1.6, "dpo": 2.0, "reward": 2.0}
# What both tools must agree on, where the method logs it. DPO's first loss is ln 2 whatever the rows.
SAME_WORK = ("loss", "num_tokens", "logps/chosen", "logps/rejected")


@dataclass(frozen=True)
class Job:
    workload: Workload
    model: Path
    rows: Path
    # A reward model's loss depends on its random head, so both tools load the same one.
    adapter: Path | None = None

    def for_peer(self) -> "Job":
        return replace(self, workload=replace(self.workload, ranks=1, within=None))

    def inputs(self) -> dict[str, Any]:
        return {"model_name_or_path": self.model, "dataset_name": self.rows, "max_length": MAX_LENGTH}


def median(runs: list[Measurement]) -> Measurement:
    return sorted(runs, key=lambda one: one.seconds)[len(runs) // 2]


def ours(job: Job) -> Measurement:
    workload, output = job.workload, job.rows.parent / "ours"
    shutil.rmtree(output, ignore_errors=True)
    options = job.inputs() | {"output_dir": output, "max_steps": 1, "save_strategy": "no"}
    options["per_device_train_batch_size"] = ROWS[workload.method] // workload.ranks
    if workload.ranks > 1:
        options |= {"num_processes": workload.ranks, "zero_stage": 3}
    if job.adapter:
        options["adapter_name_or_path"] = job.adapter
    elif workload.lora_r:
        options |= {"use_peft": True, "lora_r": workload.lora_r, "lora_target_modules": "all-linear", "lora_dropout": 0}
    if workload.four_bits:
        options["load_in_4bit"] = True
    return measure(*command_line(workload.method, options))


def peer(job: Job, batch: int) -> Measurement:
    files = {"model": job.model, "adapter": job.adapter, "rows": job.rows, "output": job.rows.parent / "peer"}
    settings = asdict(job.workload) | files | {"batch": batch, "max_length": MAX_LENGTH, "threads": THREADS}
    whole = measure(sys.executable, "-m", "bench.peer", json.dumps(settings, default=str))
    return replace(whole, seconds=whole.report["seconds"])


def fastest_batch(name: str, job: Job) -> int:
    seconds = {}
    for batch in PEER_BATCHES:
        try:
            seconds[batch] = peer(job, batch).seconds
        except KilledError:
            print(f"{name}: TRL runs out of memory at batch {batch}", file=sys.stderr)
    tried = ", ".join(f"{taken:.1f} s at batch {batch}" for batch, taken in seconds.items())
    print(f"{name}: TRL takes {tried}", file=sys.stderr)
    return min(seconds, key=lambda batch: seconds[batch])


@dataclass(frozen=True)
class Timings:
    ours: dict[str, Measurement]
    theirs: dict[Job, Measurement]
    batches: dict[Job, int]
    peak_gflops: float


def take_turns(jobs: dict[str, Job], compared: list[str]) -> Timings:
    """Both tools and the FMA peak take turns, so that a slow minute on a shared machine spoils no ratio."""
    # Workloads that are the same job to the peer share its runs.
    first_names = {jobs[name].for_peer(): name for name in reversed(compared)}
    batches = {job: fastest_batch(name, job) for job, name in first_names.items()}
    mine: dict[str, list[Measurement]] = {name: [] for name in jobs}
    theirs: dict[Job, list[Measurement]] = {job: [] for job in batches}
    peaks = []
    for _ in range(REPEATS):
        peaks.append(float(subprocess.check_output([BIN / "fma_peak"])))
        print(f"the peak is {peaks[-1]:.0f} GFLOP/s", file=sys.stderr)
        for name, job in jobs.items():
            mine[name].append(ours(job))
            line = f"{name}: Burnish takes {mine[name][-1].seconds:.2f} s"
            if first_names.get(other := job.for_peer()) == name:
                theirs[other].append(peer(other, batches[other]))
                line += f", and TRL {theirs[other][-1].seconds:.2f} s"
            print(line, file=sys.stderr)
    return Timings(
        {name: median(runs) for name, runs in mine.items()},
        {job: median(runs) for job, runs in theirs.items()},
        batches,
        statistics.median(peaks),
    )


def compare(name: str, job: Job, timings: Timings) -> dict[str, Any]:
    workload, mine = job.workload, timings.ours[name]
    batch, theirs = timings.batches[job.for_peer()], timings.theirs[job.for_peer()]
    config = json.loads((job.model / "config.json").read_text())
    flops = needed_flops(config, workload.method, workload.lora_r, burnish(f"inspect {workload.method}", job.inputs()))
    of_peak = flops / mine.seconds / timings.peak_gflops / 1e9

    for key in (key for key in SAME_WORK if key in theirs.report):
        if abs(mine.report[key] / theirs.report[key] - 1) > 1e-4:
            sys.exit(f"{name}: not the same work: {key} is {mine.report[key]} here, and {theirs.report[key]} in TRL")
    ratio = theirs.seconds / mine.seconds
    if workload.within:
        other, most = workload.within
        cost = mine.seconds / timings.ours[other].seconds
        bar, met = f"{cost:.2f}x of `{other}`; {most}x", cost <= most
    elif workload.experts:
        bar, met = f"{PEAK_BAR:.0%} of peak", of_peak >= PEAK_BAR
    else:
        least = SPEED_BARS[workload.method]
        bar, met = f"{least}x", ratio >= least and mine.peak_gib <= theirs.peak_gib
    sharded = workload.ranks > 1
    return {
        "Workload": f"`{name}`",
        "Tokens": f"{mine.report['num_tokens']:,}",
        "Burnish": f"{mine.seconds:.1f} s, {mine.peak_gib:.2f} GiB{' (the larger rank)' * sharded}",
        "TRL": f"{theirs.seconds:.1f} s, {theirs.peak_gib:.2f} GiB (batch {batch}{', one process' * sharded})",
        "Ratio": f"{ratio:.2f}x",
        "Of FMA peak": f"{of_peak:.0%}",
        "Loss": f"{mine.report['loss']:.6f}, {theirs.report['loss']:.6f}",
        "Bar": f"{bar} {'met' if met else 'MISSED'}",
    }


def prepare(workload: Workload, model: Path, source: Path, folder: Path) -> Job:
    """Models are made in other processes, since a child's peak memory starts from this one's."""
    lines = [line for line in source.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    rows, count = folder / f"{workload.method}.jsonl", ROWS[workload.method]
    rows.write_text("".join(lines[i * len(lines) // count] + "\n" for i in range(count)), encoding="utf-8")
    if workload.experts:
        subprocess.run([sys.executable, "-m", "bench.random_mixtral", model, folder / "mixtral"], check=True)
        return Job(workload, folder / "mixtral", rows)
    if workload.method == "reward":
        adapter = folder / "adapter"
        subprocess.run([sys.executable, "-m", "bench.reward_adapter", model, adapter, str(workload.lora_r)], check=True)
        return Job(workload, model, rows, adapter)
    return Job(workload, model, rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"any of: {', '.join(WORKLOADS)}; all by default; or sharded-memory"
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama's folder or hub name")
    chats, pairs = SAMPLES / "datasets/mtbench101/messages.jsonl", SAMPLES / "datasets/llmbar/mtbench_preference.jsonl"
    parser.add_argument("--rows", type=Path, default=chats, help="chats, as JSON Lines")
    parser.add_argument("--pairs", type=Path, default=pairs, help="preference pairs, as JSON Lines")
    arguments = parser.parse_args()
    if arguments.workloads == ["sharded-memory"]:
        sys.exit(not sharded_memory.run())
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    names = arguments.workloads or list(WORKLOADS)
    timed = dict.fromkeys([*names, *(within[0] for name in names if (within := WORKLOADS[name].within))])
    sources = {name: arguments.rows if WORKLOADS[name].method == "sft" else arguments.pairs for name in timed}
    if missing := [file for file in sources.values() if not file.is_file()]:
        parser.error(f"{missing[0]} does not exist. Name a file of chats with --rows, and one of pairs with --pairs.")

    model = Path(arguments.model)
    if not model.is_dir():
        model = Path(snapshot_download(arguments.model, allow_patterns=["*.json", "model*.safetensors", "*.txt"]))
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {name: prepare(WORKLOADS[name], model, sources[name], Path(scratch)) for name in timed}
        timings = take_turns(jobs, names)
        table = [compare(name, jobs[name], timings) for name in names]

    peers = f"TRL {version('trl')}, PyTorch {version('torch')}"
    print(f"\n{THREADS} cores, FMA peak {timings.peak_gflops:.0f} GFLOP/s; {peers}\n")
    for cells in [table[0].keys(), ["---"] * len(table[0]), *(row.values() for row in table)]:
        print(f"| {' | '.join(cells)} |")
    sys.exit(any(row["Bar"].endswith("MISSED") for row in table))


main()
