"""A workload's row of the table: whether both tools did the same work, and whether ours met its goal."""

import json
from typing import Any

from bench.flops import decoding_bytes, needed_flops
from bench.measure import Measurement
from bench.timing import Peaks, Timings
from bench.workloads import Job
from common.program import burnish

# The share of the FMA peak that a mixture of experts should reach.
PEAK_GOAL = 0.7
# The most of the peer's peak memory, with LoRA and without.
LORA_MEMORY_GOAL, FULL_MEMORY_GOAL = 0.6, 0.9
# What both tools must agree on, where the method logs it. DPO's first loss is ln 2 whatever the rows.
SAME_WORK = ("loss", "num_tokens", "logps/chosen", "logps/rejected")
# The tools draw different completions, so GRPO's losses cannot be compared.
SAME_ROLLOUTS = ("num_tokens", "completions/min_length", "completions/max_length", "frac_reward_zero_std")
# In logits. Rounding can swap two tokens that are this close, and the completions then part.
NEAR_TIE = 1e-3
NOT_SAME, MISSED = "NOT THE SAME", "MISSED"


def same_training(job: Job, mine: Measurement, theirs: Measurement) -> str:
    for key in SAME_ROLLOUTS if job.method.samples else (key for key in SAME_WORK if key in theirs.report):
        if abs(mine.report[key] - theirs.report[key]) > 1e-4 * abs(theirs.report[key]):
            return f"{NOT_SAME}: {key} is {mine.report[key]} here, and {theirs.report[key]} in TRL"
    shown = "reward" if job.method.samples else "loss"
    return f"{shown} {mine.report[shown]:.6f}, {theirs.report[shown]:.6f}"


def same_decoding(job: Job, mine: Measurement, theirs: Measurement) -> str:
    # Not before the timings are taken, since a child's peak memory starts from this one's.
    from bench.peer_decode import gaps_at_partings

    completions = [line["completion_ids"] for line in mine.lines]
    if {len(ids) for ids in completions + theirs.report["completions"]} != {job.method.new_tokens}:
        return f"{NOT_SAME}: some completions do not have {job.method.new_tokens} tokens"
    gaps = gaps_at_partings(job.model, job.rows, completions, theirs.report["completions"])
    if max(gaps, default=0) > NEAR_TIE:
        return f"{NOT_SAME}: a token of ours has a logit {max(gaps):.2g} from that of the peer's"
    return f"{len(completions) - len(gaps)} completions equal, {len(gaps)} part at a near-tie"


def floors_of(job: Job, peaks: Peaks) -> tuple[float, float]:
    """The seconds that the arithmetic would take at the peak, and those of decoding's reads at the bandwidth."""
    config = json.loads((job.model / "config.json").read_text())
    # `generate` reads its prompts as GRPO does.
    rows = burnish(f"inspect {'grpo' if job.method.samples else job.workload.method}", job.inputs())
    weights = sum(file.stat().st_size for file in job.model.glob("*.safetensors"))
    read = decoding_bytes(config, job.method, rows, weights)
    return needed_flops(config, job.workload, rows) / peaks.gflops / 1e9, read / peaks.gigabytes / 1e9


def verdict(goal: str, met: bool) -> str:
    return f"{goal}: {'met' if met else MISSED}"


def goals_of(name: str, job: Job, timings: Timings, of_peak: float) -> list[str]:
    workload, mine, theirs = job.workload, timings.ours[name], timings.theirs[job.for_peer()]
    if workload.within:
        other, most = workload.within
        cost = mine.seconds / timings.ours[other].seconds
        return [verdict(f"{most}x the time of `{other}`", cost <= most) + f", at {cost:.2f}x"]
    if workload.model_type == "qwen3_moe":
        return [verdict(f"{PEAK_GOAL:.0%} of the peak", of_peak >= PEAK_GOAL)]
    share = LORA_MEMORY_GOAL if workload.lora_r else FULL_MEMORY_GOAL
    goal = workload.goal or job.method.goal
    return [
        verdict(f"{goal}x", theirs.seconds >= goal * mine.seconds),
        verdict(f"{share} of the memory", mine.peak_gib <= share * theirs.peak_gib),
    ]


def compare(name: str, job: Job, timings: Timings) -> dict[str, Any]:
    mine = timings.ours[name]
    batch, theirs = timings.batches[job.for_peer()], timings.theirs[job.for_peer()]
    of_peak, of_bandwidth = (floor / mine.seconds for floor in floors_of(job, timings.peaks))
    decodes, sharded = job.workload.method == "generate", job.workload.ranks > 1
    return {
        "Workload": f"`{name}`",
        "Tokens": f"{job.method.batch * job.method.new_tokens if decodes else mine.report['num_tokens']:,}",
        "Burnish": f"{mine.seconds:.1f} s, {mine.peak_gib:.2f} GiB{' (the larger rank)' * sharded}",
        "TRL": f"{theirs.seconds:.1f} s, {theirs.peak_gib:.2f} GiB (batch {batch}{', one process' * sharded})",
        "Ratio": f"{theirs.seconds / mine.seconds:.2f}x",
        "Of FMA peak": f"{of_peak:.0%}" + f" ({of_bandwidth:.0%} of the bandwidth)" * bool(of_bandwidth),
        "Same work": (same_decoding if decodes else same_training)(job, mine, theirs),
        "Goal": "; ".join(goals_of(name, job, timings, of_peak)),
    }
