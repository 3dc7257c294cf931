"""A tiny checkpoint in each quantised format, and what transformers and PEFT make of its decoded weights."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from common.paths import GOLDEN
from peers import reference, tiny_models
from peers.formats import FORMATS, Format

NEW_TOKENS = 12
# The formats need widths that are multiples of 32. One is no power of two.
SIZES: dict[str, Any] = {"hidden_size": 32, "num_hidden_layers": 1, "head_dim": 16, "intermediate_size": 96}
EXPERTS: dict[str, Any] = SIZES | {"num_local_experts": 3, "intermediate_size": 32}
DENSE = tiny_models.Case("llama", tiny_models.LLAMA | SIZES)
CASES = {
    "mxfp4": tiny_models.Case("gpt_oss", tiny_models.GPT_OSS | EXPERTS | {"hidden_size": 64}, tiny_models.ON_EXPERTS),
    "fp8": tiny_models.Case("mixtral", tiny_models.MIXTURE | EXPERTS),
}


def write_both(form: Format, dense: Path, packed: Path) -> None:
    """Gives the dense model the values of random codes, and saves those codes as a model of their own."""
    weights = load_file(dense / "model.safetensors")
    codes = dict(weights)
    for name, weight in weights.items():
        is_linear = weight.dim() == 2 and ".layers." in name and not name.endswith("gate.weight")
        if weight.dim() == 3 if form.config["quant_method"] == "mxfp4" else is_linear:
            tensors, values = form.make(*weight.shape)
            weights[name] = values.contiguous()
            del codes[name]
            codes |= {name.removesuffix(".weight") + ending: tensor for ending, tensor in tensors.items()}
    save_file(weights, dense / "model.safetensors")
    packed.mkdir(parents=True)
    save_file(codes, packed / "model.safetensors")
    config = json.loads((dense / "config.json").read_text()) | {"quantization_config": form.config}
    (packed / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def main() -> None:
    root = GOLDEN / "formats"
    shutil.rmtree(root, ignore_errors=True)
    tokenizer = AutoTokenizer.from_pretrained(GOLDEN / "models/tokenizer")
    examples = [reference.completion_example(tokenizer, row) for row in tiny_models.ROWS]
    prompts = [tokenizer(row["prompt"]).input_ids for row in tiny_models.ROWS]
    stop = tokenizer.convert_tokens_to_ids(tiny_models.STOPS)
    for name, form in FORMATS.items():
        case, folder = CASES.get(name, DENSE), root / name
        with tempfile.TemporaryDirectory() as scratch:
            tiny_models.write_model(case, Path(scratch))
            torch.manual_seed(4)
            write_both(form, Path(scratch), folder / "model")
            tiny_models.write_adapter(case, Path(scratch), folder / "adapter")
            tiny_models.make_portable(folder / "adapter")
            model = reference.load(scratch, folder / "adapter")
        greedy = [reference.greedy(model, prompt, NEW_TOKENS, stop) for prompt in prompts]
        expected = {"greedy": greedy, "steps": reference.train(model, examples, tiny_models.JOB)}
        (folder / "expected.json").write_text(json.dumps({"max_new_tokens": NEW_TOKENS, **expected}) + "\n")
