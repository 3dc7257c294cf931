"""Each rank's peak memory while a model of 1.1B weights is loaded and saved, on four ranks at ZeRO-3."""

import json
import math
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file

from common.paths import BIN, ROOT

RANKS = 4
WIDTH, WIDE, KEYS, LAYERS, VOCABULARY = 2048, 5632, 256, 22, 32000
LAYER = {
    "self_attn.q_proj": (WIDTH, WIDTH),
    "self_attn.k_proj": (KEYS, WIDTH),
    "self_attn.v_proj": (KEYS, WIDTH),
    "self_attn.o_proj": (WIDTH, WIDTH),
    "mlp.gate_proj": (WIDE, WIDTH),
    "mlp.up_proj": (WIDE, WIDTH),
    "mlp.down_proj": (WIDTH, WIDE),
}
IN_LAYERS = LAYERS * sum(math.prod(shape) for shape in LAYER.values())
IN_TABLE = VOCABULARY * WIDTH
IN_ADAPTER = LAYERS * 16 * sum(sum(shape) for shape in LAYER.values())
TINY = ROOT / "tests/golden/models"
MIB = 2**20


@dataclass(frozen=True)
class Job:
    options: str
    # Bytes over all ranks: once loaded, and with gradients and the optimizer's state.
    loaded: float
    training: float
    largest_block: int


JOBS = {
    # Embeddings keep fp32 moments under 8-bit AdamW.
    "full, 8-bit AdamW": Job(
        "--optim adamw_8bit",
        loaded=4 * (IN_LAYERS + 2 * IN_TABLE),
        training=10.03 * (IN_LAYERS + IN_TABLE) + 16 * IN_TABLE,
        largest_block=4 * IN_TABLE,
    ),
    "QLoRA": Job(
        "--load_in_4bit --use_peft --lora_r 16 --lora_target_modules all-linear",
        loaded=4.5 / 8 * IN_LAYERS + 4 * IN_TABLE + 4 * IN_ADAPTER,
        training=4.5 / 8 * IN_LAYERS + 4 * IN_TABLE + 16 * IN_ADAPTER,
        largest_block=2 * IN_TABLE,
    ),
}


def write_model(folder: Path) -> None:
    """A Llama of TinyLlama's shape, with random bf16 weights."""
    shapes: dict[str, tuple[int, ...]] = {"model.norm": (WIDTH,)}
    shapes |= dict.fromkeys(("model.embed_tokens", "lm_head"), (VOCABULARY, WIDTH))
    norms = dict.fromkeys(("input_layernorm", "post_attention_layernorm"), (WIDTH,))
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in (LAYER | norms).items()}
    numbers = (torch.randn(IN_TABLE, generator=torch.Generator().manual_seed(0)) * 0.02).bfloat16()
    folder.mkdir()
    tensors = {f"{name}.weight": numbers[: math.prod(shape)].view(shape).clone() for name, shape in shapes.items()}
    save_file(tensors, folder / "model.safetensors")
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": WIDE, "num_hidden_layers": LAYERS}
    config |= {"num_attention_heads": 32, "num_key_value_heads": 4, "vocab_size": VOCABULARY}
    (folder / "config.json").write_text(json.dumps(config))


def ranks_of(launcher: int) -> list[int]:
    return sorted(
        int(word)
        for task in Path(f"/proc/{launcher}/task").iterdir()
        for word in (task / "children").read_text().split()
    )


def memory_of(process: int, field: str) -> int:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(field)), 0)


def watch(model: Path, options: str) -> dict[str, list[int]]:
    """The largest resident size of each rank in each phase. The files that rank 0 makes tell the phases apart."""
    peaks: dict[str, dict[int, int]] = {"loading": {}, "training": {}, "saving": {}}
    with tempfile.TemporaryDirectory(dir=model.parent if TINY not in model.parents else None) as scratch:
        output = Path(scratch)
        command: list[str | Path] = [BIN / "burnish", "sft", "--model_name_or_path", model, "--output_dir", output]
        command += ["--tokenizer_name_or_path", TINY / "tokenizer", "--dataset_name", TINY / "rows.jsonl"]
        command += f"--num_processes {RANKS} --zero_stage 3 --max_steps 1 --max_length 32 {options}".split()
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        while process.poll() is None:
            try:
                sizes = {rank: (memory_of(rank, "VmHWM"), memory_of(rank, "VmRSS")) for rank in ranks_of(process.pid)}
                started = (output / "metrics.jsonl").exists()
                saving = any(output.glob("*checkpoint-1*/*safetensors*"))
            except OSError:
                continue
            phase = "saving" if saving else "training" if started else "loading"
            for rank, (so_far, now) in sizes.items():
                peaks[phase][rank] = max(peaks[phase].get(rank, 0), now if saving else so_far)
            time.sleep(0.002)
        if process.returncode != 0:
            sys.exit(process.communicate()[1])
    return {phase: [sizes[rank] for rank in sorted(sizes)] for phase, sizes in peaks.items()}


def run() -> bool:
    """Prints a table, and returns whether every rank stayed within its share, two blocks and the bare process."""
    rows = []
    met = True
    with tempfile.TemporaryDirectory() as scratch:
        write_model(Path(scratch) / "model")
        for name, job in JOBS.items():
            bare = max(max(sizes, default=0) for sizes in watch(TINY / "llama2/model", job.options).values())
            peaks = watch(Path(scratch) / "model", job.options)
            for phase, whole in (("loading", job.loaded), ("saving", job.training)):
                bound = whole / RANKS + 2 * job.largest_block + bare
                met &= len(peaks[phase]) == RANKS and max(peaks[phase]) <= bound
                sizes = (whole / RANKS, 2 * job.largest_block, bare, bound)
                cells = [name, phase, ", ".join(f"{peak / MIB:,.0f}" for peak in peaks[phase])]
                rows.append(cells + [f"{size / MIB:,.0f}" for size in sizes])
            print(f"{name}: the step itself peaks at {max(peaks['training']) / MIB:,.0f} MiB", file=sys.stderr)
    heads = ["Job", "While", "Each rank's peak, MiB", "Share", "Two blocks", "Bare process", "Bound"]
    for cells in [heads, ["---"] * len(heads), *rows]:
        print(f"| {' | '.join(cells)} |")
    return met
