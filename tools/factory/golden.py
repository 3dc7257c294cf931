"""Rewrites tests/golden/factory: a tiny model, and what LLaMA-Factory makes of the sets in its folder `data`."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from common.json_lines import write_rows
from common.paths import GOLDEN
from factory._peer import Keys, their_rows, their_steps
from factory.rows import LLAMA3_TOKENS, TOKENIZERS

ROOT = GOLDEN / "factory"

ROWS: list[Keys] = [
    # Llama 3's tools come with today's date.
    *({"template": name, "dataset": "tools,alpaca"} for name in TOKENIZERS if name != "llama3"),
    *({"template": name, "dataset": "chats,alpaca", "cutoff_len": 150} for name in TOKENIZERS),
    {"template": "chatml", "dataset": "chats,alpaca", "cutoff_len": 110, "mask_history": True},
    {"template": "alpaca", "dataset": "chats", "cutoff_len": 200, "train_on_prompt": True},
    {"template": "qwen", "dataset": "tools", "tool_format": "mistral", "default_system": "Be brief."},
    *({"template": "qwen3", "dataset": "chats", "enable_thinking": value} for value in (True, False, None)),
    {"template": "qwen3", "dataset": "chats", "mask_history": True},
    {"template": "default", "dataset": "chats,alpaca", "max_samples": 3, "cutoff_len": 260, "neat_packing": True},
    {"template": "default", "dataset": "texts", "stage": "pt", "cutoff_len": 48},
    {"template": "llama3", "dataset": "texts", "stage": "pt", "cutoff_len": 48, "packing": True},
    *({"template": "llama3", "dataset": "pairs", "stage": stage, "cutoff_len": 90} for stage in ("dpo", "rm")),
    {"template": "qwen3", "dataset": "pairs,alpaca_pairs", "stage": "dpo"},
    {"template": "mistral", "dataset": "labelled", "stage": "kto", "cutoff_len": 60},
    {"template": "qwen3", "dataset": "chats,alpaca", "stage": "ppo", "reward_model": "none", "enable_thinking": False},
]

SGD: Keys = {
    "template": "llama3",
    "finetuning_type": "full",
    "optim": "sgd",
    "learning_rate": 0.3,
    "per_device_train_batch_size": 4,
    "disable_shuffling": True,
    "max_steps": 3,
    "logging_steps": 1,
    "save_strategy": "no",
}
FREEZE: Keys = {"dataset": "chats,alpaca", "finetuning_type": "freeze"}
DPO: Keys = {"stage": "dpo", "dataset": "pairs"}
STEPS: list[Keys] = [
    {"dataset": "chats,alpaca", "cutoff_len": 150},
    {"dataset": "texts", "stage": "pt", "cutoff_len": 32},
    {"dataset": "alpaca", "use_dft_loss": True},
    FREEZE,
    FREEZE | {"freeze_trainable_layers": -1, "freeze_trainable_modules": "mlp", "freeze_extra_modules": "lm_head"},
    DPO | {"cutoff_len": 90, "pref_beta": 0.3, "dpo_label_smoothing": 0.1, "pref_ftx": 0.5},
    *(DPO | {"pref_loss": loss} for loss in ("sigmoid", "orpo", "simpo")),
    {"stage": "kto", "dataset": "labelled", "kto_chosen_weight": 1.3},
]


def write_model(folder: Path) -> None:
    """One token for each byte, so that any difference of text shows."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: number for number, letter in enumerate(letters)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    core.add_special_tokens(["<s>", "</s>", "<|im_start|>", "<|im_end|>", *LLAMA3_TOKENS])
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", core.token_to_id("<s>"))])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")
    tokenizer.save_pretrained(folder)

    torch.manual_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 20, "num_hidden_layers": 3, "num_attention_heads": 2}
    ends = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.2, **shape, **ends)
    LlamaForCausalLM(config).save_pretrained(folder)


def steps_of(keys: Keys, scratch: Path) -> list[Keys]:
    """Under pt, its mean counts each row's first token, which is no target. Clipping hides that from the weights."""
    factor = keys["cutoff_len"] / (keys["cutoff_len"] - 1) if keys.get("stage") == "pt" else 1
    steps = their_steps(keys, scratch)
    return [step | {key: step[key] * factor for key in ("loss", "grad_norm")} for step in steps]


def main() -> None:
    shutil.rmtree(ROOT / "model", ignore_errors=True)
    write_model(ROOT / "model")
    inputs = {"model_name_or_path": str(ROOT / "model"), "dataset_dir": str(ROOT / "data")}
    with tempfile.TemporaryDirectory() as folder:
        scratch, cases = Path(folder), []
        for keys in ROWS:
            rows = their_rows(inputs | keys, scratch)
            text = json.dumps(rows, separators=(",", ":"))
            cases.append({"keys": keys, "rows": len(rows), "sha256": hashlib.sha256(text.encode()).hexdigest()})
        write_rows(ROOT / "rows.jsonl", cases)
        steps = [{"keys": SGD | keys, "steps": steps_of(inputs | SGD | keys, scratch)} for keys in STEPS]
        write_rows(ROOT / "steps.jsonl", steps)
