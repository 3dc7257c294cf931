"""Writes one of the benchmark's models, with random weights and another model's tokenizer."""

import sys
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

SETTINGS: dict[str, dict[str, Any]] = {
    "qwen3_moe": {
        "num_hidden_layers": 8,
        "num_attention_heads": 8,
        "num_experts": 64,
        "num_experts_per_tok": 8,
        "moe_intermediate_size": 256,
    },
    # Heads have their published widths, and are half as many as in the model of twice this width.
    "qwen3_5_text": {
        "num_hidden_layers": 12,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "linear_num_key_heads": 8,
        "linear_num_value_heads": 8,
    },
}


def main() -> None:
    model_type, donor, folder = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(donor)
    usual = {
        "vocab_size": AutoConfig.from_pretrained(donor).vocab_size,
        "hidden_size": 512,
        "intermediate_size": 1792,
        "num_key_value_heads": 2,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    config = AutoConfig.for_model(model_type, **usual | SETTINGS[model_type])
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main()
