"""New LoRA adapters from PEFT. Saved, one lets both tools start from the same random numbers."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoModelForSeq2SeqLM,
    AutoModelForSequenceClassification,
)


def language_model_class_for(config: Any) -> Any:
    if hasattr(config, "vision_config"):
        return AutoModelForImageTextToText
    return AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM


def language_model_class(base: Path | str) -> Any:
    return language_model_class_for(AutoConfig.from_pretrained(base))


def with_new_adapter(base: Path | str, settings: dict[str, Any], reward: bool) -> Any:
    """That of a reward model holds its head too."""
    if reward:
        model = AutoModelForSequenceClassification.from_pretrained(base, dtype=torch.float32, num_labels=1)
    else:
        model = language_model_class(base).from_pretrained(base, dtype=torch.float32)
    task = "SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM"
    return get_peft_model(model, LoraConfig(task_type="SEQ_CLS" if reward else task, **settings))


def write_new_adapter(base: Path | str, folder: Path, rank: int, reward: bool) -> None:
    """On all linear layers and without dropout."""
    torch.manual_seed(0)
    settings = {"r": rank, "lora_alpha": 32, "target_modules": "all-linear"}
    with_new_adapter(base, settings, reward).save_pretrained(folder)
