"""Writes the benchmark's mixture of experts, with random weights and another model's tokenizer."""

import sys

import torch
from transformers import AutoConfig, AutoTokenizer, MixtralConfig, MixtralForCausalLM


def main() -> None:
    donor, folder = sys.argv[1:]
    tokenizer = AutoTokenizer.from_pretrained(donor)
    config = MixtralConfig(
        vocab_size=AutoConfig.from_pretrained(donor).vocab_size,
        hidden_size=512,
        num_hidden_layers=8,
        num_attention_heads=8,
        num_key_value_heads=2,
        num_local_experts=8,
        intermediate_size=1792,
        num_experts_per_tok=2,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    MixtralForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main()
