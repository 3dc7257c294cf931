"""The training workloads in transformers with PEFT, at the fastest of the settings that fit."""

import time
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from safetensors import safe_open
from transformers import AutoConfig, AutoModelForCausalLM

from common.random_weights import NF4_BLOCK, NF4_LEVELS
from gpu_check.inputs import END

Rows = list[dict[str, list[int]]]


def widened(folder: Path, config: Any, device: str) -> Any:
    """A mixture that was saved in NF4, in bfloat16. transformers 5 leaves fused experts in 16 bits in any case."""
    del config.quantization_config
    with torch.device(device):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    levels = torch.tensor(NF4_LEVELS, device=device)
    with safe_open(folder / "model.safetensors", "pt") as file, torch.no_grad():

        def stacked(names: list[str]) -> Any:
            codes = torch.cat([file.get_tensor(name) for name in names]).to(device).int()
            scales = torch.cat([file.get_tensor(f"{name}.absmax") for name in names]).to(device)
            return levels[torch.cat([codes >> 4, codes & 15], 1)].view(-1, NF4_BLOCK) * scales[:, None]

        for name, weight in model.named_parameters():
            owner, _, last = name.rpartition(".")
            if weight.dim() == 3:
                parts = last.split("_")[:-1]
                value = stacked([f"{owner}.{i}.{part}_proj.weight" for i in range(len(weight)) for part in parts])
            else:
                value = stacked([name]) if "_proj" in name else file.get_tensor(name)
            weight.copy_(value.view_as(weight))
    return model


def load(folder: Path, adapter: Path, device: str) -> Any:
    """With a new adapter of the shapes of Burnish's. It stays in bfloat16, which is faster than PEFT's fp32."""
    config = AutoConfig.from_pretrained(folder)
    if hasattr(config, "quantization_config"):
        model = widened(folder, config, device)
    else:
        model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.bfloat16, device_map=device)
    model.config.use_cache = False
    lora = LoraConfig.from_pretrained(adapter)
    lora.inference_mode = False
    return get_peft_model(model, lora, autocast_adapter_dtype=False).train()


def token_log_probs(logits: Any, targets: Any) -> Any:
    return -torch.nn.functional.cross_entropy(logits.float().flatten(0, 1), targets.flatten(), reduction="none")


class Job:
    def __init__(self, model: Any, rows: Rows, device: str) -> None:
        self.model, self.device, self.log_probs = model, device, token_log_probs
        self.is_dpo = "chosen" in rows[0]
        sides = ["chosen", "rejected"] if self.is_dpo else ["text"]
        self.first_target = len(rows[0].get("prompt", [END]))
        self.ids = torch.tensor([[*row.get("prompt", []), *row[side], END] for row in rows for side in sides])
        self.optimizer = torch.optim.AdamW([x for x in model.parameters() if x.requires_grad], lr=2e-5, fused=True)

    def scores(self, ids: Any) -> Any:
        """Logits are made only where there are targets."""
        targets = ids[:, self.first_target :]
        logits = self.model(input_ids=ids[:, :-1], logits_to_keep=targets.shape[1]).logits
        return self.log_probs(logits, targets).view_as(targets)

    def step(self, size: int) -> float:
        """In micro-batches of `size` rows. Returns the loss, or for DPO the mean log-prob of a chosen answer."""
        batches, values = self.ids.to(self.device).split(size), []
        for ids in batches:
            if self.is_dpo:
                with torch.no_grad(), self.model.disable_adapter():
                    reference = self.scores(ids).sum(1)
                policy = self.scores(ids).sum(1)
                ratios = policy - reference
                loss = -torch.nn.functional.logsigmoid(0.1 * (ratios[0::2] - ratios[1::2])).mean()
            else:
                loss = -self.scores(ids).mean()
            values.append((policy[0::2].mean() if self.is_dpo else loss).detach())
            (loss / len(batches)).backward()
        torch.nn.utils.clip_grad_norm_(self.optimizer.param_groups[0]["params"], 1.0)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return torch.stack(values).mean().item()

    def timed(self, size: int) -> tuple[float, float] | None:
        """The first step's value and the faster of two more steps; nothing if memory runs out."""
        try:
            value, times = self.step(size), []
            for _ in range(2):
                start = time.perf_counter()
                self.step(size)
                times.append(time.perf_counter() - start)
            return value, min(times)
        except torch.OutOfMemoryError:
            self.optimizer.zero_grad()
            return None

    def largest_that_fits(self, sizes: list[int]) -> tuple[int, float, float]:
        return next((size, *found) for size in sizes if (found := self.timed(size)))


def best_of_peer(folder: Path, adapter: Path, rows: Rows, device: str) -> dict[str, Any]:
    """Eager, and for a dense model with its layers and loss compiled. A mixture fits only with recomputation."""
    model = load(folder, adapter, device)
    is_mixture = hasattr(model.config, "num_experts")
    if is_mixture:
        model.gradient_checkpointing_enable()
    job = Job(model, rows, device)
    sizes = [8, 4, 2] + [1] * (not job.is_dpo)
    size, value, seconds = job.largest_that_fits(sizes)
    tried = {f"eager, {size} rows": seconds}
    if device == "cuda" and not is_mixture:
        for layer in model.get_base_model().model.layers:
            layer.compile(dynamic=False)
        job.log_probs = torch.compile(token_log_probs, dynamic=False)
        tried[f"compiled, {size} rows"] = job.largest_that_fits([size])[2]
    return {"first_value": value, "seconds": min(tried.values()), "tried": tried}
