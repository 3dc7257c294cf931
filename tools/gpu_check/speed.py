"""Stage 2: LoRA training and decoding at Qwen3's shapes, beside the plan and beside transformers with PEFT."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from common.paths import BIN
from common.program import burnish, logged
from gpu_check.context import LORA, Context, Figures
from gpu_check.inputs import QWEN3_06B, QWEN3_8B, QWEN3_8B_NF4, QWEN3_30B_NF4, Shape, random_rows, saved, text_of
from gpu_check.profile import profile_of, traced

ROWS, STEPS = 8, 4
SEQUENCES = 64
NO_ADAPTER = {"freeze_trainable_layers": 1}
# The two tools round differently in bfloat16.
LOSS_BOUND = 2e-3


def kernel_rates(context: Context) -> Figures:
    return json.loads(subprocess.run([BIN / "kernel_rates", context.device], check=True, stdout=subprocess.PIPE).stdout)


def training(shape: Shape, method: str, context: Context) -> Figures:
    """A step is 8 rows of 2,048 tokens. For DPO those are four pairs, and half of a row is its pair's prompt."""
    length = 32 if context.rehearses else 2048
    # The end token follows each answer.
    columns = {"prompt": length // 2} | dict.fromkeys(["chosen", "rejected"], length // 2 - 1)
    size, columns = (ROWS // 2, columns) if method == "dpo" else (ROWS, {"text": length - 1})
    rows = random_rows(size, columns, context.sized(shape).characters)
    model = context.model(shape)
    job = LORA | {"model_name_or_path": model, "dataset_name": saved(context.folder / "rows.jsonl", rows)}
    job = context.job("out", job | {"per_device_train_batch_size": size, "max_steps": STEPS, "max_length": length})

    [plan] = burnish(f"plan {method}", job)
    with traced(context):
        [summary] = burnish(method, job)
    steps = logged(context.folder / "out")
    seconds = min(step["step_time"] for step in steps[1:])
    figures = {
        "tokens_per_second": ROWS * length / seconds,
        "seconds": seconds,
        "planned_seconds": plan["step_seconds"],
        "gibibytes": summary["peak_memory"][0]["device_bytes"] / 2**30,
        "planned_gibibytes": plan["ranks"][0]["device_bytes"] / 2**30,
        "loss": steps[0]["loss"],
        "steps": [step["step_time"] for step in steps],
        "plan": plan,
    } | profile_of(context, seconds)
    # The machine has no bitsandbytes, so the peer's dense NF4 run would be its bfloat16 run again.
    if not context.with_peer or (shape.nf4 and not shape.experts):
        return figures
    from gpu_check.peer import best_of_peer

    peer = best_of_peer(model, context.folder / "out", rows, "cpu" if context.rehearses else "cuda")
    # DPO's first loss is ln 2 whatever is computed, so its log-probs are compared.
    ours = steps[0]["logps/chosen" if method == "dpo" else "loss"]
    agrees = abs(ours / peer["first_value"] - 1) <= LOSS_BOUND
    return figures | {"peer": peer, "ratio": peer["seconds"] / seconds, "passed": agrees}


def generating(context: Context, options: dict[str, Any], prompts: list[str], tokens: int) -> float:
    """The seconds of a warm call that draws this many tokens for each prompt, at temperature 1."""
    times = []
    with context.open_loop(options | {"max_completion_length": tokens, "min_new_tokens": tokens}) as trainer:
        for _ in range(3):
            start = time.perf_counter()
            rollouts = trainer.generate(prompts, num_generations=1)
            times.append(time.perf_counter() - start)
            if {len(rollout.completion_ids) for rollout in rollouts} != {tokens}:
                sys.exit(f"a completion does not have {tokens} tokens")
    return min(times[1:])


def decoding(shape: Shape, tuning: dict[str, Any], context: Context) -> Figures:
    """A rollout whose 64 contexts average 1,024 tokens. The time of its prompts is taken off."""
    shape = context.sized(shape)
    mean_context, tokens = (48, 64) if context.rehearses else (1024, 256)
    rows = random_rows(SEQUENCES, {"prompt": mean_context - tokens // 2}, shape.characters)
    prompts = [text_of(row["prompt"]) for row in rows]
    options = tuning | {"model_name_or_path": context.model(shape)}
    prefill = generating(context, options, prompts, 1)
    with traced(context):
        seconds = (generating(context, options, prompts, 1 + tokens) - prefill) / tokens
    if seconds <= 0:
        sys.exit("the machine is too busy to time: a whole rollout took less than its prompts alone")
    # An untied embedding is looked up, and not read whole.
    read = {name: size for name, size in shape.tensors().items() if shape.tied or "embed" not in name}
    # NF4 has half a byte for each weight, and four for every 64.
    weights = sum(math.prod(size) * (9 / 16 if shape.nf4 and "_proj" in name else 2) for name, size in read.items())
    cached = SEQUENCES * mean_context * shape.layers * 2 * shape.kv_heads * shape.head_width
    return {
        "tokens_per_second": SEQUENCES / seconds,
        "seconds": seconds,
        "bytes_per_second": (weights + 2 * cached) / seconds,
        "prompt_tokens_per_second": SEQUENCES * len(prompts[0]) / prefill,
    } | profile_of(context, seconds)


def plans(context: Context) -> Figures:
    """Planned and measured memory and time of jobs of other kinds, as `./dev plans` prints them."""
    jobs = ["sft", "sft-offloaded", "sft-adamw-8bit", "experts", "dpo-qlora", "grpo-lora"]
    words = [sys.executable, "-m", "plans", "--device", context.device, *jobs]
    return {"table": subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()}


# With the model that each needs, which is written while earlier checks run.
WORKLOADS: dict[str, tuple[Shape | None, Callable[[Context], Figures]]] = {
    "kernel-rates": (None, kernel_rates),
    "train-0.6b": (QWEN3_06B, partial(training, QWEN3_06B, "sft")),
    "decode-0.6b": (QWEN3_06B, partial(decoding, QWEN3_06B, NO_ADAPTER)),
    "decode-0.6b-lora": (QWEN3_06B, partial(decoding, QWEN3_06B, LORA)),
    "train-8b": (QWEN3_8B, partial(training, QWEN3_8B, "sft")),
    "train-8b-nf4": (QWEN3_8B_NF4, partial(training, QWEN3_8B_NF4, "sft")),
    "dpo-8b": (QWEN3_8B, partial(training, QWEN3_8B, "dpo")),
    "decode-8b": (QWEN3_8B, partial(decoding, QWEN3_8B, NO_ADAPTER)),
    "decode-8b-lora": (QWEN3_8B, partial(decoding, QWEN3_8B, LORA)),
    "train-30b-a3b-nf4": (QWEN3_30B_NF4, partial(training, QWEN3_30B_NF4, "sft")),
    "decode-30b-a3b-nf4": (QWEN3_30B_NF4, partial(decoding, QWEN3_30B_NF4, LORA)),
    "plans": (None, plans),
}
