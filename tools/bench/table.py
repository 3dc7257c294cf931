"""A workload's row of the table: whether both tools did the same work, and whether ours met its bars."""

import json
from typing import Any

from bench.flops import decoding_bytes, needed_flops
from bench.measure import Measurement
from bench.timing import Peaks
from bench.workloads import PROMPT_TOKENS, Job
from common.program import burnish

# The share of the peak that a mixture of experts should reach.
PEAK_GOAL = 0.7
# The most of the peer's peak memory, with LoRA and without.
LORA_MEMORY_GOAL, FULL_MEMORY_GOAL = 0.5, 0.8
# What both tools must agree on, where the method logs it. DPO's first loss is ln 2 whatever the rows.
SAME_WORK = ("loss", "num_tokens", "logps/chosen", "logps/rejected")
# The tools draw different completions, so their losses cannot be compared.
SAME_ROLLOUTS = ("num_tokens", "completions/min_length", "completions/max_length")
# For a loss or a log-prob. Counts must be equal.
FP32_BOUND, BF16_BOUND = 1e-4, 2e-2
NOT_SAME, MISSED = "NOT THE SAME", "MISSED"


def same_work(job: Job, mine: Measurement, theirs: Measurement, in_bf16: bool) -> str:
    keys = ("tokens",) if job.workload.sequences else SAME_ROLLOUTS if job.method.samples else SAME_WORK
    for key in (key for key in keys if key in theirs.report):
        bound = (BF16_BOUND if in_bf16 else FP32_BOUND) if key.startswith("lo") else 0
        if abs(mine.report[key] - theirs.report[key]) > bound * abs(theirs.report[key]):
            return f"{NOT_SAME}: {key} is {mine.report[key]} here, and {theirs.report[key]} there"
    return f"{keys[0]} {mine.report[keys[0]]:.6g}, {theirs.report[keys[0]]:.6g}"


def floor_of(job: Job, peaks: Peaks) -> float:
    """The seconds that the arithmetic would take at the peak, or decoding's reads at the bandwidth if that is more."""
    config, workload = json.loads((job.model / "config.json").read_text()), job.workload
    if workload.sequences:
        rows = [{"input_ids": [0] * PROMPT_TOKENS}] * workload.sequences
    else:
        rows = burnish(f"inspect {workload.command}", job.inputs())
    arithmetic = needed_flops(config, workload, rows) / peaks.gflops / 1e9
    if job.teacher:
        teacher = json.loads((job.teacher / "config.json").read_text())
        arithmetic += needed_flops(teacher, workload, rows, teaches=True) / peaks.gflops / 1e9
    if workload.part == "prompts":
        return arithmetic
    weights = sum(file.stat().st_size for file in job.model.glob("*.safetensors"))
    table = 2 * config["vocab_size"] * config["hidden_size"]
    # A 4-bit weight has half a bit of a scale.
    weights = table + (weights - table) * (4.5 if workload.bits == 4 else workload.bits) / 16
    read = decoding_bytes(config, job.method, rows, weights, 2 if peaks.in_bf16 else 4)
    return max(arithmetic, read / peaks.gigabytes / 1e9)


def verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else MISSED}"


def compare(
    name: str, job: Job, ours: dict[str, Measurement], theirs: Measurement | None, peaks: Peaks
) -> dict[str, Any]:
    workload, mine, floor = job.workload, ours[name], floor_of(job, peaks)
    row = {
        "Workload": f"`{name}`",
        "Burnish": f"{mine.seconds:.2f} s, {mine.peak_gib:.2f} GiB",
        "Peer": "",
        "Ratio": "",
    }
    start_up = f"{mine.report['start_up']:.1f} s" if "start_up" in mine.report else ""
    row |= {"Floor": f"{floor:.2f} s", "Start and save": start_up, "Same work": ""}
    if workload.within:
        other, most = workload.within
        cost = mine.seconds / ours[other].seconds
        return row | {"Goal": verdict(f"{most}x the time of `{other}`", cost <= most) + f", at {cost:.2f}x"}
    assert theirs is not None
    goals = [verdict(f"{bar}x", theirs.seconds >= bar * mine.seconds) for bar in workload.bars]
    if not workload.bars:
        goals.append(verdict(f"{PEAK_GOAL:.0%} of the peak", floor >= PEAK_GOAL * mine.seconds))
    elif not workload.sequences:
        share = LORA_MEMORY_GOAL if workload.lora_r else FULL_MEMORY_GOAL
        goals.append(verdict(f"{share} of the memory", mine.peak_gib <= share * theirs.peak_gib))
    return row | {
        "Peer": f"{theirs.seconds:.2f} s, {theirs.peak_gib:.2f} GiB",
        "Ratio": f"{theirs.seconds / mine.seconds:.2f}x",
        "Same work": same_work(job, mine, theirs, peaks.in_bf16),
        "Goal": "; ".join(goals),
    }
