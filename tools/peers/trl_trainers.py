"""TRL's trainers, set up quietly on the CPU from the options that Burnish takes."""

import logging
import os
import warnings
from pathlib import Path
from typing import Any

import datasets
import trl
from transformers import PrinterCallback

NAMES = {
    "sft": "SFT",
    "reward": "Reward",
    "dpo": "DPO",
    "kto": "KTO",
    "grpo": "GRPO",
    "rloo": "RLOO",
    "distill": "Distillation",
}
SETTINGS = {
    "use_cpu": True,
    "bf16": False,
    "gradient_checkpointing": False,
    "save_strategy": "no",
    "disable_tqdm": True,
}


def silence() -> None:
    warnings.simplefilter("ignore")
    datasets.disable_progress_bars()
    os.environ["TQDM_DISABLE"] = "1"
    logging.getLogger("trl").setLevel(logging.ERROR)


def make_trainer(
    method: str,
    model: Any,
    job: dict[str, Any],
    output: Path,
    rows: list[dict[str, Any]],
    held_out: list[dict[str, Any]] | None = None,
    **arguments: Any,
) -> Any:
    trainer = getattr(trl, f"{NAMES[method]}Trainer")(
        model,
        args=getattr(trl, f"{NAMES[method]}Config")(str(output), **SETTINGS | job),
        train_dataset=datasets.Dataset.from_list(rows),
        eval_dataset=datasets.Dataset.from_list(held_out) if held_out else None,
        **arguments,
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


def history(trainer: Any, key: str = "loss") -> list[dict[str, Any]]:
    """The logged lines that have this key, without their times, and without the training tokens in an evaluation."""
    lines = [line for line in trainer.state.log_history if key in line]
    left_out = ("runtime", "per_second", "eval_num_tokens")
    return [{name: value for name, value in line.items() if not name.endswith(left_out)} for line in lines]
