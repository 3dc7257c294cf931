"""What bitsandbytes makes of a matrix, and of short QLoRA jobs on the models that `golden models` wrote."""

import json
import shutil
from typing import Any

import torch
from bitsandbytes import functional
from safetensors.torch import save_file
from transformers import AutoTokenizer

from common.paths import GOLDEN
from peers import (
    portable_bitsandbytes,  # noqa: F401
    reference,
    tiny_models,
)

JOBS: dict[str, dict[str, Any]] = {
    "llama3 nf4": {},
    "gpt2 fp4": {"bnb_4bit_quant_type": "fp4"},
    "qwen3 nested": {"use_bnb_nested_quant": True},
}


def matrix_values() -> dict[str, torch.Tensor]:
    """An odd number of weights, with more than one block of scales and a short last block of each kind."""
    torch.manual_seed(0)
    weight = (torch.randn(131, 127) * torch.rand(131, 1)).bfloat16()
    values = {"weight": weight}
    for kind in ("nf4", "fp4"):
        codes, state = functional.quantize_4bit(weight.float(), quant_type=kind)
        values |= {f"{kind}.codes": codes.flatten(), f"{kind}.levels": state.code, "scales": state.absmax}
    _, state = functional.quantize_4bit(weight.float(), quant_type="nf4", compress_statistics=True)
    scales = functional.dequantize_blockwise(state.absmax, state.state2) + state.offset
    codes, largest, _ = functional.int8_vectorwise_quant(weight.float())
    return values | {
        "nested.codes": state.absmax,
        "nested.scales": scales,
        "int8.codes": codes.flatten(),
        "int8.largest": largest,
    }


def main() -> None:
    root, models = GOLDEN / "quantization", GOLDEN / "models"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    # Halves hold every code exactly, and are what the tests can read.
    values = {name: value if value.is_floating_point() else value.half() for name, value in matrix_values().items()}
    save_file(values, root / "values.safetensors")

    tokenizer = AutoTokenizer.from_pretrained(models / "tokenizer")
    examples = [reference.completion_example(tokenizer, row) for row in tiny_models.ROWS]
    expected = {}
    for name, options in JOBS.items():
        family = name.split()[0]
        job = tiny_models.JOB | tiny_models.CASES[family].job | {"load_in_4bit": True} | options
        model = reference.load(models / family / "model", models / family / "adapter", job)
        expected[name] = reference.train(model, examples, job)
    (root / "expected.json").write_text(json.dumps(expected) + "\n")
    reference.load(models / "qwen3/model", None, {"load_in_4bit": True} | JOBS["qwen3 nested"]).save_pretrained(
        root / "model"
    )
