"""The arithmetic that one step needs, by which a time becomes a share of the machine's peak."""

from typing import Any


def needed_flops(config: dict[str, Any], lora_r: int, lengths: list[int]) -> int:
    """The products of a Llama or a Mixtral: forward, the inputs' gradients, and those of the trained weights."""
    width, wide, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
    # Inputs, outputs and the adapter's rank of each matrix that a token passes.
    matrices = [(width, width, lora_r)] * 2 + [(width, keys, lora_r)] * 2
    if experts := config.get("num_local_experts"):
        # PEFT adapts an expert's gate and up as one matrix, at twice the rank.
        expert = [(width, 2 * wide, 2 * lora_r), (wide, width, lora_r)]
        matrices += [(width, experts, lora_r), *expert * config["num_experts_per_tok"]]
    else:
        matrices += [(width, wide, lora_r)] * 3
    base = layers * sum(inputs * outputs for inputs, outputs, _ in matrices) + width * config["vocab_size"]
    adapter = layers * sum(rank * (inputs + outputs) for inputs, outputs, rank in matrices)
    per_token = 4 * base + 6 * adapter if lora_r else 6 * base
    return int(sum(length * per_token + 6 * layers * width * length**2 for length in lengths))
