"""Shows what products in bf16 cost in accuracy, on a real model: in one step's gradients, and over 100 steps."""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench.workloads import WORKLOADS
from common.json_lines import read_rows
from common.program import burnish, logged

CHATS, TEXTS = 4, 48
STEPS, HELD_OUT, LOSS_BOUND = 100, 100, 0.01
MAX_LENGTH = 256


def saved(path: Path, rows: list[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def gradient_errors(model: Path, peer: Any, rows: list[dict[str, Any]], folder: Path) -> dict[str, list[float]]:
    """Each tensor's relative distance from PyTorch's fp32 gradient: ours, and PyTorch's with bf16=True."""
    import torch
    from safetensors.torch import load_file

    inputs = {
        "model_name_or_path": model,
        "dataset_name": saved(folder / "few.jsonl", rows),
        "max_length": MAX_LENGTH,
    }
    examples = burnish("inspect sft", inputs)
    targets = sum(sum(row["loss_mask"][1:]) for row in examples)

    def gradients(in_bf16: bool) -> dict[str, Any]:
        peer.zero_grad()
        for row in examples:
            ids = torch.tensor([row["input_ids"]])
            labels = ids.masked_fill(torch.tensor([row["loss_mask"]]) == 0, -100)
            with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
                loss = peer(ids, labels=labels, num_items_in_batch=targets).loss
            loss.backward()
        return {name: weight.grad.clone() for name, weight in peer.named_parameters()}

    exact, theirs = gradients(False), gradients(True)
    # One step of SGD gives the gradient, and at this rate it keeps its digits beside the weight.
    rate = 1024
    step = {"optim": "sgd", "learning_rate": rate, "lr_scheduler_type": "constant", "max_grad_norm": 0, "max_steps": 1}
    step |= {"per_device_train_batch_size": len(rows), "save_strategy": "no", "matmul_dtype": "bfloat16"}
    burnish("sft", inputs | step | {"output_dir": folder / "step", "overwrite_output_dir": True})
    after = load_file(folder / "step/model.safetensors")
    return {
        name: [
            ((found - exact[name]).norm() / exact[name].norm()).item()
            for found in ((weight - after[name]) / rate, theirs[name])
        ]
        for name, weight in peer.named_parameters()
    }


def ratios_of(batches: list[dict[str, list[float]]]) -> dict[str, float]:
    """Our mean error in each tensor, over PyTorch's."""
    return {
        name: sum(batch[name][0] for batch in batches) / sum(batch[name][1] for batch in batches) for name in batches[0]
    }


def described(ratios: dict[str, float]) -> str:
    worst = max(ratios, key=ratios.__getitem__)
    further = sum(ratio > 1 for ratio in ratios.values())
    return (
        f"{statistics.median(ratios.values()):.2f} in the median, above 1 in {further} of {len(ratios)} tensors, "
        f"and {ratios[worst]:.2f} at most, in {worst}"
    )


def gradients_hold(model: Path, chats: list[dict[str, Any]], folder: Path) -> bool:
    """A row's first tokens make most of the error, in either tool. Chats all begin with the same ones, so any number of
    them is one draw of that error, and a tensor's own error shows only over texts that begin differently."""
    import torch
    from transformers import AutoModelForCausalLM

    peer = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    print("The error of our gradient, over that of PyTorch's:")
    of_chats = ratios_of([gradient_errors(model, peer, chats[:CHATS], folder)])
    print(f"  {CHATS} chats: {described(of_chats)}", flush=True)
    texts = [{"text": "\n".join(message["content"] for message in chat["messages"])} for chat in chats[-TEXTS:]]
    of_texts = ratios_of([gradient_errors(model, peer, [text], folder) for text in texts])
    print(f"  {TEXTS} texts, one at a time: {described(of_texts)}", flush=True)
    return statistics.median(of_chats.values()) <= 1 and max(of_texts.values()) <= 1


def loss_holds(method: str, model: Path, rows: list[dict[str, Any]], folder: Path) -> bool:
    job = {"model_name_or_path": model, "max_length": MAX_LENGTH, "max_steps": STEPS, "save_strategy": "no"}
    job |= {"dataset_name": saved(folder / "train.jsonl", rows[HELD_OUT:]), "per_device_train_batch_size": 1}
    job |= {
        "eval_dataset_name": saved(folder / "test.jsonl", rows[:HELD_OUT]),
        "eval_strategy": "steps",
        "eval_steps": STEPS,
    }
    job |= WORKLOADS["sft-lora"].lora_options() | {"learning_rate": 1e-4, "eval_on_start": True}
    losses = {}
    for dtype in ("float32", "bfloat16"):
        burnish(method, job | {"matmul_dtype": dtype, "output_dir": folder / method / dtype})
        losses[dtype] = [line["eval_loss"] for line in logged(folder / method / dtype, "eval_loss")]
    (start, exact), rounded = losses["float32"], losses["bfloat16"][-1]
    print(f"{method}: the held-out loss goes from {start:.5f} to {exact:.5f} in fp32, and to {rounded:.5f} in bf16")
    return bool(abs(rounded / exact - 1) <= LOSS_BOUND)


def run(model: Path, chats: Path, pairs: Path) -> bool:
    def spread_out(path: Path) -> list[dict[str, Any]]:
        rows = read_rows(path)
        return [rows[i * 97 % len(rows)] for i in range(min(len(rows), 4 * STEPS))]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        results = [gradients_hold(model, spread_out(chats), folder)]
        results += [
            loss_holds(method, model, spread_out(rows), folder) for method, rows in (("sft", chats), ("dpo", pairs))
        ]
    return all(results)
