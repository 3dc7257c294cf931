"""Times Burnish's whole process beside the training loop of TRL at its fastest batch size, on one optimizer step."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download

from bench import sharded_memory
from bench.flops import needed_flops
from bench.measure import Measurement, measure
from paths import BIN, SAMPLES
from program import burnish

ROWS = 16
MAX_LENGTH = 1024
PEER_BATCHES = (1, 2, 8)
REPEATS = 3
THREADS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Workload:
    # 0 for full weights.
    lora_r: int
    four_bits: bool = False
    experts: bool = False
    ranks: int = 1
    # For a workload that is held to our own figures: another one, and how many times its time this one may take.
    within: tuple[str, float] | None = None


WORKLOADS = {
    "sft-lora": Workload(16),
    "sft-full": Workload(0),
    "qlora": Workload(16, four_bits=True, within=("sft-lora", 1.2)),
    "moe-lora": Workload(16, experts=True),
    "two-ranks": Workload(0, ranks=2, within=("sft-full", 1.35)),
}
# The share of the FMA peak that a mixture of experts must reach.
PEAK_BAR = 0.55
# How many times as fast as the peer any other workload must be, in no more memory.
SPEED_BAR = 1.6


def median(runs: list[Measurement]) -> Measurement:
    return sorted(runs, key=lambda one: one.seconds)[len(runs) // 2]


def ours(workload: Workload, model: Path, rows: Path) -> Measurement:
    output = rows.parent / "ours"
    shutil.rmtree(output, ignore_errors=True)
    options = f"--max_steps 1 --max_length {MAX_LENGTH} --save_strategy no --json"
    options += f" --per_device_train_batch_size {ROWS // workload.ranks}"
    if workload.ranks > 1:
        options += f" --num_processes {workload.ranks} --zero_stage 3"
    if workload.lora_r:
        options += f" --use_peft --lora_r {workload.lora_r} --lora_target_modules all-linear --lora_dropout 0"
    if workload.four_bits:
        options += " --load_in_4bit"
    files: list[str | Path] = ["--model_name_or_path", model, "--dataset_name", rows, "--output_dir", output]
    return measure(BIN / "burnish", "sft", *files, *options.split())


def peer(workload: Workload, model: Path, rows: Path, batch: int) -> Measurement:
    job = {"model": str(model), "rows": str(rows), "output": str(rows.parent / "peer"), "batch": batch}
    job |= {"lora_r": workload.lora_r, "four_bits": workload.four_bits, "max_length": MAX_LENGTH, "threads": THREADS}
    whole = measure(sys.executable, "-m", "bench.peer", json.dumps(job))
    return replace(whole, seconds=whole.report["seconds"])


@cache
def best_of_peer(workload: Workload, model: Path, rows: Path) -> tuple[int, Measurement]:
    tries = {batch: peer(workload, model, rows, batch) for batch in PEER_BATCHES}
    best = min(tries, key=lambda batch: tries[batch].seconds)
    runs = [tries[best], *(peer(workload, model, rows, best) for _ in range(REPEATS - 1))]
    tried = ", ".join(f"{one.seconds:.1f} s at batch {batch}" for batch, one in tries.items())
    print(f"TRL takes {tried}; then {', '.join(f'{one.seconds:.1f} s' for one in runs[1:])}", file=sys.stderr)
    return best, median(runs)


def time_ours(models: dict[str, Path], rows: Path) -> tuple[dict[str, Measurement], float]:
    """The workloads and the FMA peak take turns, so that a slow minute on a shared machine spoils no ratio."""
    runs: dict[str, list[Measurement]] = {name: [] for name in models}
    peaks = []
    for _ in range(REPEATS):
        peaks.append(float(subprocess.check_output([BIN / "fma_peak"])))
        for name, model in models.items():
            runs[name].append(ours(WORKLOADS[name], model, rows))
        times = ", ".join(f"{name} {each[-1].seconds:.2f} s" for name, each in runs.items())
        print(f"Burnish takes {times}; the peak is {peaks[-1]:.0f} GFLOP/s", file=sys.stderr)
    return {name: median(each) for name, each in runs.items()}, statistics.median(peaks)


def row_lengths(model: Path, rows: Path) -> list[int]:
    options = {"model_name_or_path": model, "dataset_name": rows, "max_length": MAX_LENGTH}
    return [len(row["input_ids"]) for row in burnish("inspect sft", options)]


def compare(name: str, model: Path, rows: Path, times: dict[str, Measurement], peak_gflops: float) -> dict[str, Any]:
    workload, mine = WORKLOADS[name], times[name]
    flops = needed_flops(json.loads((model / "config.json").read_text()), workload.lora_r, row_lengths(model, rows))
    of_peak = flops / mine.seconds / peak_gflops / 1e9
    if workload.within:
        other, most = workload.within
        cost = mine.seconds / times[other].seconds
    batch, theirs = best_of_peer(replace(workload, ranks=1, within=None), model, rows)

    for key in ("loss", "num_tokens"):
        if abs(mine.report[key] / theirs.report[key] - 1) > 1e-4:
            sys.exit(f"{name}: not the same work: {key} is {mine.report[key]} here, and {theirs.report[key]} in TRL")
    ratio = theirs.seconds / mine.seconds
    if workload.within:
        bar, met = f"{cost:.2f}x of `{other}`; {most}x", cost <= most
    elif workload.experts:
        bar, met = f"{PEAK_BAR:.0%} of peak", of_peak >= PEAK_BAR
    else:
        bar, met = f"{SPEED_BAR}x", ratio >= SPEED_BAR and mine.peak_gib <= theirs.peak_gib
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", help=f"any of: {', '.join(WORKLOADS)}; all by default; or sharded-memory"
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama's folder or hub name")
    parser.add_argument("--rows", type=Path, default=SAMPLES / "datasets/mtbench101/messages.jsonl", help="JSON Lines")
    arguments = parser.parse_args()
    if arguments.workloads == ["sharded-memory"]:
        sys.exit(not sharded_memory.run())
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    if not arguments.rows.is_file():
        parser.error(f"{arguments.rows} does not exist. Name a file of chats with --rows.")
    lines = [line for line in arguments.rows.read_text(encoding="utf-8-sig").split("\n") if line.strip()]

    model = Path(arguments.model)
    if not model.is_dir():
        model = Path(snapshot_download(arguments.model, allow_patterns=["*.json", "model*.safetensors", "*.txt"]))
    names = arguments.workloads or list(WORKLOADS)
    with tempfile.TemporaryDirectory() as scratch:
        rows = Path(scratch) / "rows.jsonl"
        rows.write_text("".join(lines[i * len(lines) // ROWS] + "\n" for i in range(ROWS)), encoding="utf-8")
        models = dict.fromkeys([*names, *(within[0] for name in names if (within := WORKLOADS[name].within))], model)
        for name in (name for name in names if WORKLOADS[name].experts):
            models[name] = Path(scratch) / name
            subprocess.run([sys.executable, "-m", "bench.random_mixtral", model, models[name]], check=True)
        times, peak_gflops = time_ours(models, rows)
        table = [compare(name, models[name], rows, times, peak_gflops) for name in names]

    print(f"\n{THREADS} cores, FMA peak {peak_gflops:.0f} GFLOP/s; TRL {version('trl')}, PyTorch {version('torch')}\n")
    for cells in [table[0].keys(), ["---"] * len(table[0]), *(row.values() for row in table)]:
        print(f"| {' | '.join(cells)} |")
    sys.exit(any(row["Bar"].endswith("MISSED") for row in table))


main()
