"""The kinds of adapter, LoRA+, Muon, label smoothing and NEFTune, against TRL, PEFT and PyTorch's optimizers."""

import copy
import math
import statistics
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import peft
import torch
from peft.optimizers import create_loraplus_optimizer
from transformers import AutoTokenizer

from common.bounds import Verdict, step_errors, weight_error
from common.json_lines import write_rows
from common.program import burnish, logged
from peers import reference, tiny_models, trl_trainers

RATE, DECAY = 0.003, 0.1
DORA: dict[str, Any] = {"use_dora": True}
COMMON = {"train_sampling_strategy": "sequential", "learning_rate": RATE, "weight_decay": DECAY, "logging_steps": 1}


class MuonAndAdamW(torch.optim.AdamW):
    """PyTorch's Muon takes only matrices. Its iterations are in bf16, and here in fp32, as Burnish's are on a CPU."""

    def __init__(self, model: Any) -> None:
        trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        matrices = [weight for name, weight in trained.items() if weight.dim() == 2 and "layers" in name]
        others = [weight for name, weight in trained.items() if weight.dim() != 2 or "layers" not in name]
        groups = [{"params": [weight], "weight_decay": DECAY if weight.dim() > 1 else 0} for weight in others]
        super().__init__(groups or [{"params": []}], lr=RATE)
        self.muon = torch.optim.Muon(matrices, lr=RATE, weight_decay=DECAY, adjust_lr_fn="match_rms_adamw")

    def step(self, closure: None = None) -> None:
        self.muon.param_groups[0]["lr"] = self.param_groups[0]["lr"]
        with mock.patch.object(torch.Tensor, "bfloat16", torch.Tensor.clone):
            self.muon.step()
        super().step()


def optimizer_for(options: dict[str, Any], model: Any) -> Any:
    if "loraplus_lr_ratio" in options:
        # PEFT means to spare norms the decay, but knows only LayerNorm. docs/optimizers.md has that difference.
        norms = [type(module) for module in model.modules() if type(module).__name__.endswith("RMSNorm")]
        with mock.patch("peft.optimizers.loraplus.ALL_LAYERNORM_LAYERS", norms):
            return create_loraplus_optimizer(model, torch.optim.AdamW, lr=RATE, loraplus_weight_decay=DECAY, **options)
    return MuonAndAdamW(model) if options else None


def ours(base: Path, name: str, job: dict[str, Any]) -> Path:
    output = base.parent / name
    files = {"model_name_or_path": base, "dataset_name": base.parent / "rows.jsonl", "output_dir": output}
    burnish("sft", job | files | {"overwrite_output_dir": True, "save_strategy": "no"})
    return output


def compare(base: Path, adapter: Path | None, shared: dict[str, Any], of_optimizer: dict[str, Any]) -> dict[str, float]:
    output = ours(base, "output", COMMON | shared | of_optimizer | {"adapter_name_or_path": adapter})
    model = reference.load(base, adapter)
    before = reference.trained_weights(model)
    optimizers = (optimizer_for(of_optimizer, model), None)
    trainer = trl_trainers.make_trainer(
        "sft", model, COMMON | shared, base.parent / "peer", tiny_models.ROWS, optimizers=optimizers
    )
    trainer.train()
    saved = reference.load(base, output) if adapter else reference.load(output)
    weights = weight_error(reference.trained_weights(saved), reference.trained_weights(model), before)
    return step_errors(logged(output), trl_trainers.history(trainer), ["loss", "grad_norm"]) | {"weights": weights}


def compare_tokens(base: Path) -> dict[str, float]:
    """PEFT gets the matrices that our new adapter starts with, and makes the tokens' rows itself.

    The steps are taken by hand, since TRL's fused head fails on a tied head with such rows.
    """
    tokens = [4, 10, 6]
    lora = {"use_peft": True, "lora_r": 2, "lora_alpha": 8, "lora_dropout": 0, "trainable_token_indices": tokens}
    job = tiny_models.JOB
    start = peft.load_peft_weights(str(ours(base, "start", job | lora | {"learning_rate": 0})))
    config = peft.LoraConfig(
        r=2, target_modules=["q_proj", "v_proj"], trainable_token_indices=tokens, task_type="CAUSAL_LM"
    )
    model = peft.get_peft_model(reference.load(base), config)
    own = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    peft.set_peft_model_state_dict(model, own | {name: value for name, value in start.items() if "lora_A" in name})
    before = reference.trained_weights(model)
    tokenizer = AutoTokenizer.from_pretrained(base)
    steps = reference.train(model, [reference.completion_example(tokenizer, row) for row in tiny_models.ROWS], job)
    output = ours(base, "output", job | lora)
    weights = weight_error(
        reference.trained_weights(reference.load(base, output)), reference.trained_weights(model), before
    )
    return step_errors(logged(output), steps, ["loss", "grad_norm"]) | {"weights": weights}


def merged_weights(model: Any) -> dict[str, Any]:
    return dict(copy.deepcopy(model).merge_and_unload().state_dict())


def compare_variant(base: Path, earlier: Path | None, settings: dict[str, Any]) -> dict[str, float]:
    """By the merged weights, since PEFT changes the base where Burnish saves a wider adapter."""
    lora = {"use_peft": True, "lora_r": 2, "lora_alpha": 8, "lora_dropout": 0, "lora_target_modules": "all-linear"}
    job = COMMON | lora | settings | ({"adapter_name_or_path": earlier, "create_new_adapter": True} if earlier else {})
    model = reference.load(base, earlier)
    config = peft.LoraConfig(r=2, target_modules="all-linear", task_type="CAUSAL_LM", **settings)
    model = peft.get_peft_model(model.merge_and_unload() if earlier else model, config)
    if "init_lora_weights" not in settings:
        start = peft.load_peft_weights(str(ours(base, "start", job | {"learning_rate": 0})))
        drawn = {name: value[:2] for name, value in start.items() if "lora_A" in name}
        peft.set_peft_model_state_dict(model, peft.get_peft_model_state_dict(model) | drawn)
    before = merged_weights(model)
    trainer = trl_trainers.make_trainer("sft", model, COMMON, base.parent / "peer", tiny_models.ROWS)
    trainer.train()
    output = ours(base, "output", job)
    weights = weight_error(merged_weights(reference.load(base, output)), merged_weights(model), before)
    return step_errors(logged(output), trl_trainers.history(trainer), ["loss", "grad_norm"]) | {"weights": weights}


def compare_noise(base: Path) -> dict[str, float]:
    """The draws differ, so the spread of one row's loss under a little noise is compared, which grows with its size."""
    steps, rows = 400, tiny_models.ROWS[:1]
    job = COMMON | {"learning_rate": 0, "max_steps": steps, "neftune_noise_alpha": 0.2}
    trainer = trl_trainers.make_trainer("sft", reference.load(base), job, base.parent / "peer", rows)
    trainer.train()
    spreads = [
        statistics.stdev(line["loss"] for line in lines)
        for lines in (logged(ours(base, "output", job | {"max_samples": 1})), trl_trainers.history(trainer))
    ]
    errors = abs(math.log(spreads[0] / spreads[1])) * math.sqrt(steps)
    print(f"     the loss spreads by {spreads[0]:.3g} and {spreads[1]:.3g}, {errors:.1f} standard errors apart")
    return {"past 3 standard errors": float(errors > 3)}


def main() -> None:
    trl_trainers.silence()
    verdict = Verdict()
    for family in ("llama3", "gemma2", "granite"):
        with tempfile.TemporaryDirectory() as scratch:
            base, adapter = Path(scratch, "base"), Path(scratch, "adapter")
            tiny_models.write_model(tiny_models.CASES[family], base)
            tiny_models.write_tokenizer(base)
            tiny_models.write_adapter(tiny_models.CASES[family], base, adapter)
            write_rows(Path(scratch, "rows.jsonl"), tiny_models.ROWS)
            for tuning, start in {"full": None, "LoRA": adapter}.items():
                smoothing = {"label_smoothing_factor": 0.2, "loss_type": "nll"}
                verdict.add(f"{family} smoothing {tuning}", compare(base, start, smoothing, {}))
                verdict.add(f"{family} Muon {tuning}", compare(base, start, {}, {"optim": "muon"}))
            faster = {"loraplus_lr_ratio": 8, "loraplus_lr_embedding": 1e-3}
            verdict.add(f"{family} LoRA+", compare(base, adapter, {}, faster))
            verdict.add(f"{family} tokens", compare_tokens(base))
            pissa = {"init_lora_weights": "pissa"}
            for name, settings in {"DoRA": DORA, "PiSSA": pissa, "both": DORA | pissa}.items():
                verdict.add(f"{family} {name}", compare_variant(base, None, settings))
            earlier = ours(base, "earlier", COMMON | {"use_peft": True, "lora_r": 3, "use_rslora": True})
            verdict.add(f"{family} on top", compare_variant(base, earlier, {}))
            verdict.add(f"{family} NEFTune", compare_noise(base))
    verdict.close()
