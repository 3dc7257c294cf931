"""What the 8-bit AdamW and the Adafactor that transformers' Trainer builds make of given gradients."""

import shutil
import tempfile

import torch
from safetensors.torch import save_file
from transformers import Trainer, TrainingArguments

from common.paths import GOLDEN
from peers import portable_bitsandbytes  # noqa: F401

# Just large enough for 8-bit state, and no whole number of blocks.
ROWS, COLUMNS = 67, 63
# The sudden rise makes Adafactor clip its step.
GRADIENT_SIZES = [1, 0.3, 8, 0, 1]

# The peers' names for the parts of their state, and ours.
STATE_NAMES = {
    "adamw_8bit": {
        "state1": "exp_avg_codes",
        "absmax1": "exp_avg_scales",
        "state2": "exp_avg_sq_codes",
        "absmax2": "exp_avg_sq_scales",
    },
    "adafactor": {name: name for name in ("exp_avg_sq_row", "exp_avg_sq_col")},
}


def make_model(optim: str) -> torch.nn.Module:
    """A weight of each kind that the optimizer treats in its own way."""
    model = torch.nn.Module()
    model.linear = torch.nn.Linear(COLUMNS, ROWS)
    if optim == "adafactor":
        model.stack = torch.nn.Parameter(torch.empty(3, 7, 5))
    else:
        model.embed_tokens = torch.nn.Embedding(ROWS, COLUMNS)
    return model


def train(optim: str, start: torch.Tensor, gradients: torch.Tensor) -> dict[str, torch.Tensor]:
    """Each weight takes as many of the first values of `start` and of each gradient as it has elements."""

    def shaped(values: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return values[: weight.numel()].float().view_as(weight)

    model = make_model(optim)
    for weight in model.parameters():
        weight.data = shaped(start, weight)
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(folder, optim=optim, learning_rate=0.01, weight_decay=0.3, use_cpu=True)
        optimizer = Trainer(model, arguments).create_optimizer()
    for gradient in gradients:
        for weight in model.parameters():
            weight.grad = shaped(gradient, weight)
        optimizer.step()

    state = optimizer.state[model.get_parameter("linear.weight")]
    results = {name: weight.data for name, weight in model.named_parameters()}
    return results | {f"{ours}/linear.weight": state[theirs] for theirs, ours in STATE_NAMES[optim].items()}


def main() -> None:
    root = GOLDEN / "optimizers"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()

    torch.manual_seed(0)
    start = (torch.randn(ROWS * COLUMNS) * 0.05).bfloat16()
    spread = (torch.randn(ROWS, 1) + torch.randn(COLUMNS)).exp().flatten()
    gradients = torch.stack([torch.randn_like(spread) * spread * size for size in GRADIENT_SIZES]).bfloat16()
    save_file({"start": start, "gradients": gradients}, root / "inputs.safetensors")
    for optim in STATE_NAMES:
        # Halves hold every code exactly, and are what the tests can read.
        results = train(optim, start, gradients)
        values = {name: value if value.is_floating_point() else value.half() for name, value in results.items()}
        save_file(values, root / f"{optim}.safetensors")
