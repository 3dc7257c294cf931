"""The work that is timed, and the files that both tools start it from."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import agent

MAX_LENGTH = 1024
PROMPT_TOKENS = 96
# The time is that of the fastest of so many steps on the same rows. A first step mostly measures page faults.
REPEATS = 3
THREADS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Method:
    # The option of `./dev bench` that names its file, and how many rows are taken from it.
    source: str
    rows: int
    # The completions of each row, and the exact length of each. 0 where nothing is sampled.
    samples: int = 0
    new_tokens: int = 0

    @property
    def batch(self) -> int:
        return self.rows * max(self.samples, 1)


METHODS = {
    "sft": Method("rows", 16),
    "dpo": Method("pairs", 8),
    "reward": Method("pairs", 8),
    "grpo": Method("questions", 2, samples=8, new_tokens=64),
    "tools": Method("questions", 2, samples=8, new_tokens=96),
    "distill": Method("questions", 16, samples=1, new_tokens=64),
    "generate": Method("questions", 16, samples=1, new_tokens=128),
}


@dataclass(frozen=True)
class Workload:
    # 0 for full weights.
    lora_r: int
    method: str = "sft"
    # Of a frozen weight.
    bits: int = 16
    # The type of a random model to train, in place of the one that is named.
    model_type: str | None = None
    ranks: int = 1
    # How many times as fast as the peer it must be, and should be.
    bars: tuple[float, ...] = ()
    # Of generation: how many prompts, and which of its two parts is timed.
    sequences: int = 0
    part: str = "decode"
    # For a workload that is held to our own figures: another one, and how many times its time this one may take.
    within: tuple[str, float] | None = None

    @property
    def command(self) -> str:
        return "grpo" if self.method == "tools" else self.method

    def lora_options(self) -> dict[str, Any]:
        return {"use_peft": True, "lora_r": self.lora_r, "lora_target_modules": "all-linear", "lora_dropout": 0}


WORKLOADS = {
    "sft-lora": Workload(16, bars=(3.3, 4.2)),
    "sft-full": Workload(0, bars=(2.7, 3.4)),
    "dpo-lora": Workload(16, "dpo", bars=(3.5, 4.5)),
    "reward-lora": Workload(16, "reward", bars=(3.3, 4.2)),
    "grpo-lora": Workload(16, "grpo", bars=(6.0, 8.0)),
    "tools-lora": Workload(16, "tools", bars=(5.0,)),
    "distill-lora": Workload(16, "distill", bars=(3.0,)),
    "prompts": Workload(0, "generate", sequences=16, part="prompts", bars=(1.0, 1.3)),
    "decode": Workload(0, "generate", sequences=16, bars=(1.5, 2.0)),
    "decode-one": Workload(0, "generate", sequences=1, bars=(1.0, 1.3)),
    "decode-one-8-bit": Workload(0, "generate", bits=8, sequences=1, within=("decode-one", 1.0)),
    "decode-one-4-bit": Workload(0, "generate", bits=4, sequences=1, within=("decode-one", 1.0)),
    "qlora": Workload(16, bits=4, within=("sft-lora", 1.05)),
    "moe-lora": Workload(16, model_type="qwen3_moe"),
    "hybrid-lora": Workload(16, model_type="qwen3_5_text", bars=(4.0,)),
    "two-ranks": Workload(0, ranks=2, within=("sft-full", 1.1)),
}


@dataclass(frozen=True)
class Job:
    workload: Workload
    model: Path
    rows: Path
    # A reward model's loss depends on its random head, so both tools load the same one.
    adapter: Path | None = None
    teacher: Path | None = None

    @property
    def method(self) -> Method:
        return METHODS[self.workload.method]

    def inputs(self) -> dict[str, Any]:
        files = {"model_name_or_path": self.model, "dataset_name": self.rows}
        files |= {"teacher_model_name_or_path": self.teacher} if self.teacher else {}
        if self.workload.method == "tools":
            files |= {"tools": Path(f"{agent.__file__}:look_up"), "reward_python": Path(sys.executable)}
        return files | ({} if self.method.samples else {"max_length": MAX_LENGTH})


def prepare(workload: Workload, model: Path, source: Path, folder: Path) -> Job:
    """Models are made in other processes, since a child's peak memory starts from this one's."""
    lines = [line for line in source.read_text(encoding="utf-8-sig").split("\n") if line.strip()]
    rows, count = folder / f"{workload.method}.jsonl", METHODS[workload.method].rows
    rows.write_text("".join(lines[i * len(lines) // count] + "\n" for i in range(count)), encoding="utf-8")
    if kind := workload.model_type:
        subprocess.run([sys.executable, "-m", "bench.random_models", kind, model, folder / kind], check=True)
        return Job(workload, folder / kind, rows)
    if workload.method == "tools":
        return Job(workload, agent.write_model(model, folder / "agent"), rows)
    if workload.method == "reward":
        adapter = folder / "adapter"
        subprocess.run([sys.executable, "-m", "bench.reward_adapter", model, adapter, str(workload.lora_r)], check=True)
        return Job(workload, model, rows, adapter)
    return Job(workload, model, rows)
