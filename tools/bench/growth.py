"""Shows that time and memory grow no faster than the arithmetic, with more rows and with longer ones."""

import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from bench.flops import needed_flops
from bench.measure import measure
from bench.workloads import WORKLOADS
from common.json_lines import read_rows
from common.program import burnish, command_line

LONGEST, LONGEST_GIB = 16_384, 3
# The spread of timings on a shared machine.
SLACK = 1.2


@dataclass(frozen=True)
class Step:
    seconds_per_flop: float
    peak_gib: float


def long_sighted(model: Path, folder: Path) -> Path:
    shutil.copytree(model, folder)
    config = json.loads((model / "config.json").read_text()) | {"max_position_embeddings": LONGEST}
    (folder / "config.json").unlink()
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def step(model: Path, text: str, rows: int, length: int, **more: bool) -> Step:
    """One LoRA step on rows that are all cut to this length."""
    file, output = model.parent / "rows.jsonl", model.parent / f"{rows}x{length}"
    file.write_text("".join(json.dumps({"text": text[row * 100 :][: length * 10]}) + "\n" for row in range(rows)))
    inputs = {"model_name_or_path": model, "dataset_name": file, "max_length": length}
    workload = WORKLOADS["sft-lora"]
    once = {"output_dir": output, "max_steps": 1, "save_strategy": "no", "per_device_train_batch_size": rows}
    run = measure(*command_line("sft", inputs | workload.lora_options() | once | more))
    if run.report["num_tokens"] != rows * length:
        raise RuntimeError(f"the chats have too little text for {rows} rows of {length} tokens")
    flops = needed_flops(json.loads((model / "config.json").read_text()), workload, burnish("inspect sft", inputs))
    rates = f"{run.seconds / rows / length * 1e3:.2f} ms | {flops / run.seconds / 1e9:.0f}"
    print(f"| {rows} x {length:,} | {run.seconds:.1f} s | {rates} | {run.peak_gib:.2f} GiB |", flush=True)
    return Step(run.seconds / flops, run.peak_gib)


def run(model: Path, chats: Path) -> bool:
    text = " ".join(message["content"] for row in read_rows(chats) for message in row["messages"])
    print("| Rows x tokens | Time | A token | Needed GFLOP/s | Memory |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        model = long_sighted(model, Path(scratch, "model"))
        base, more_rows, longer = (step(model, text, *shape) for shape in ((2, 500), (20, 500), (2, 5000)))
        longest = step(model, text, 1, LONGEST, gradient_checkpointing=True)
    return (
        max(more_rows.seconds_per_flop, longer.seconds_per_flop) <= SLACK * base.seconds_per_flop
        and more_rows.peak_gib <= SLACK * base.peak_gib
        and longer.peak_gib <= 10 * base.peak_gib
        and longest.peak_gib < LONGEST_GIB
    )
