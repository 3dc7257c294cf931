"""Whole runs against TRL's SFTTrainer: AdamW, schedules, accumulation, epochs, evaluation and what is logged."""

import tempfile
from pathlib import Path
from typing import Any

from common.bounds import Verdict, step_errors, weight_error
from common.json_lines import write_rows
from common.program import burnish, logged
from peers import reference, tiny_models, trl_trainers

# TRL averages entropy and accuracy over micro-batches, not over targets, so they agree only without accumulation.
STEP_KEYS = ["step", "loss", "grad_norm", "learning_rate", "num_tokens", "epoch"]
COMMON = {"train_sampling_strategy": "sequential", "learning_rate": 0.003, "eval_strategy": "epoch"}
JOBS: dict[str, dict[str, Any]] = {
    "defaults": {"logging_steps": 1},
    "accumulation": {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 2, "logging_steps": 3},
    "cosine": {
        "per_device_train_batch_size": 2,
        "lr_scheduler_type": "cosine",
        "warmup_steps": 0.2,
        "weight_decay": 0.3,
        "adam_beta2": 0.95,
        "max_length": 100,
        "logging_steps": 1,
    },
    "dft": {"loss_type": "dft", "max_grad_norm": 0.05, "logging_steps": 1},
}
# TRL takes the balance loss over a device's whole batch, which is ours only at one row. Its eval_loss would then
# be a mean of the rows' means, so that is not compared.
MIXTURE_JOBS: dict[str, dict[str, Any]] = {
    "balance": {"per_device_train_batch_size": 1, "logging_steps": 1, "eval_strategy": "no"}
}


def compare(job: dict[str, Any], base: Path, adapter: Path | None, rows: Path) -> dict[str, float]:
    output = rows.parent / "output"
    files = {"model_name_or_path": base, "dataset_name": rows, "eval_dataset_name": rows, "output_dir": output}
    burnish("sft", job | files | {"adapter_name_or_path": adapter, "overwrite_output_dir": True})

    model = reference.load(base, adapter)
    before = reference.trained_weights(model)
    trainer = trl_trainers.make_trainer("sft", model, job, rows.parent / "peer", tiny_models.ROWS, tiny_models.ROWS)
    trainer.train()

    steps = trl_trainers.history(trainer)
    keys = STEP_KEYS + ([] if "gradient_accumulation_steps" in job else ["entropy", "mean_token_accuracy"])
    keys += ["aux_loss"] if "aux_loss" in steps[0] else []
    errors = step_errors(logged(output), steps, keys)
    if job["eval_strategy"] != "no":
        evaluations = trl_trainers.history(trainer, "eval_loss")
        errors |= step_errors(logged(output, "eval_loss"), evaluations, ["eval_loss"])
    saved = reference.load(base, output) if adapter else reference.load(output)
    return errors | {
        "weights": weight_error(reference.trained_weights(saved), reference.trained_weights(model), before)
    }


def main() -> None:
    trl_trainers.silence()
    verdict = Verdict()
    for family, jobs in {"qwen3": JOBS, "mixtral": MIXTURE_JOBS}.items():
        with tempfile.TemporaryDirectory() as scratch:
            base, adapter, rows = (Path(scratch) / part for part in ("base", "adapter", "rows.jsonl"))
            case = tiny_models.CASES[family]
            tiny_models.write_model(case, base)
            tiny_models.write_tokenizer(base)
            tiny_models.write_adapter(case, base, adapter)
            write_rows(rows, tiny_models.ROWS)
            for name, job in jobs.items():
                for tuning, start in {"full": None, "LoRA": adapter}.items():
                    verdict.add(f"{name} {tuning}", compare(COMMON | job, base, start, rows))
    verdict.close()
