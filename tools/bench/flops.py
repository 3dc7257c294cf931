"""The arithmetic and the reads that one step needs, by which a time becomes a share of the machine's peak."""

from os.path import commonprefix
from typing import Any

from bench.workloads import METHODS, Method, Workload


def spans(method: str, row: dict[str, Any]) -> list[tuple[int, int]]:
    """The positions to compute for a row of `burnish inspect`. A prefix that is shared counts once."""
    if "input_ids" in row:
        length, drawn = len(row["input_ids"]), METHODS[method]
        # A completion's last token is never read.
        return [(0, length), *[(length, length + drawn.new_tokens - 1)] * drawn.samples]
    chosen, rejected = row["chosen"]["input_ids"], row["rejected"]["input_ids"]
    return [(0, len(chosen)), (len(commonprefix([chosen, rejected])), len(rejected))]


def predictions(method: str, row: dict[str, Any]) -> int:
    """At how many positions the output layer is needed."""
    if method == "dpo":
        return sum(row["chosen"]["loss_mask"] + row["rejected"]["loss_mask"])
    return len(row["input_ids"]) if method == "sft" else METHODS[method].samples * METHODS[method].new_tokens


def mixer_matrices(config: dict[str, Any], layer_type: str) -> list[tuple[int, int]]:
    width, heads = config["hidden_size"], config["num_attention_heads"]
    if layer_type == "linear_attention":
        heads = config["linear_num_value_heads"]
        keys, values = (
            config["linear_num_key_heads"] * config["linear_key_head_dim"],
            heads * config["linear_value_head_dim"],
        )
        return [(width, 2 * keys + values), (width, values), (width, heads), (width, heads), (values, width)]
    queries = heads * (config.get("head_dim") or width // heads)
    gates = queries if "linear_num_key_heads" in config else 0
    return [
        (width, queries + gates),
        (queries, width),
        *[(width, queries * config["num_key_value_heads"] // heads)] * 2,
    ]


def needed_flops(config: dict[str, Any], workload: Workload, rows: list[dict[str, Any]], teaches: bool = False) -> int:
    """The products of a Llama, a Qwen3-MoE or a Qwen3.5: forward, and the gradients of inputs and trained weights."""
    method, lora_r = workload.method, workload.lora_r
    width, wide, layers = config["hidden_size"], config["intermediate_size"], config["num_hidden_layers"]
    layer_types = config.get("layer_types") or ["full_attention"] * layers
    # Inputs, outputs and the adapter's rank of each matrix that a token passes.
    matrices = [(*shape, lora_r) for layer_type in layer_types for shape in mixer_matrices(config, layer_type)]
    if experts := config.get("num_local_experts") or config.get("num_experts"):
        wide = config["moe_intermediate_size"]
        # PEFT adapts an expert's gate and up as one matrix, at twice the rank.
        expert = [(width, 2 * wide, 2 * lora_r), (wide, width, lora_r)]
        matrices += [(width, experts, lora_r), *expert * config["num_experts_per_tok"]] * layers
    else:
        matrices += [(width, wide, lora_r)] * 3 * layers
    base = sum(inputs * outputs for inputs, outputs, _ in matrices)
    adapter = sum(rank * (inputs + outputs) for inputs, outputs, rank in matrices)
    computed = [span for row in rows for span in spans(method, row)]
    scored = sum(predictions(method, row) for row in rows)
    if method == "generate":
        reads_prompts = workload.part == "prompts"
        computed = [span for span in computed if (span[0] == 0) == reads_prompts]
        scored = len(rows) if reads_prompts else scored
    tokens = sum(end - begin for begin, end in computed)
    # Multiply-adds of one forward pass.
    dense = tokens * base + scored * width * config["vocab_size"]
    queries = mixer_matrices(config, "full_attention")[1][0]
    attention = layer_types.count("full_attention") * queries * sum(end**2 - begin**2 for begin, end in computed)
    if recurrent := layer_types.count("linear_attention"):
        # A token reads its heads' states twice, and writes them once.
        states = config["linear_num_value_heads"] * config["linear_key_head_dim"] * config["linear_value_head_dim"]
        attention += 3 * recurrent * states * tokens
    if teaches:
        return int(2 * (dense + attention))
    policy = (2 * dense + 3 * tokens * adapter if lora_r else 3 * dense) + 3 * attention
    reference = dense + attention if method == "dpo" else 0
    sampling = dense + tokens * adapter + attention if METHODS[method].samples else 0
    return int(2 * (sampling if method == "generate" else sampling + policy + reference))


def decoding_bytes(
    config: dict[str, Any], method: Method, rows: list[dict[str, Any]], weight_bytes: float, number: int
) -> int:
    """Each token reads the weights, and keys and values of `number` bytes. Samples share those of their prompt."""
    keys = config["hidden_size"] * config["num_key_value_heads"] // config["num_attention_heads"]
    cached = sum(len(row["input_ids"]) + method.samples * drawn for row in rows for drawn in range(method.new_tokens))
    return int(method.new_tokens * weight_bytes + cached * config["num_hidden_layers"] * 2 * keys * number)
