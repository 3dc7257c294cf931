"""Tiny random models of every family, with a tokenizer, rows and jobs, for golden values and live comparisons."""

import copy
import json
import math
import string
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models
from transformers import (
    AutoConfig,
    AutoModelForSequenceClassification,
    PreTrainedTokenizerFast,
)

from peers.new_adapter import language_model_class_for, with_new_adapter

SPECIALS = ["<unk>", "<s>", "</s>", "<|user|>", "<|assistant|>", "<|end|>"]
STOPS = ["</s>", "<|end|>"]
LETTERS = string.ascii_lowercase + string.digits + " .,?+=\n"
# Larger than the tokenizer's, as in many published models, and a multiple of nothing.
VOCABULARY = 53
TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)

# The long row crosses the attention kernel's tiles and every sliding window.
ROWS = [
    {"prompt": "2+3=", "completion": "5"},
    {"prompt": "name a colour.\n", "completion": "green, or perhaps a deep blue."},
    {"prompt": "count on. ", "completion": ", ".join(map(str, range(1, 76)))},
    {"prompt": "why?</s>", "completion": "because."},
    {"prompt": "spell cat", "completion": " c a t"},
]

# They end before, at and after the edge of a cache page of 64 tokens, and the longest is past every sliding window.
LONG_PROMPTS = [
    "".join(LETTERS[(length + index * (index + 3) // 2) % len(LETTERS)] for index in range(length))
    for length in (1, 63, 64, 65, 131)
]

# The second step is short, and the third starts another epoch.
JOB: dict[str, Any] = {
    "optim": "sgd",
    "learning_rate": 0.5,
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0.8,
    "per_device_train_batch_size": 3,
    "max_steps": 3,
    "train_sampling_strategy": "sequential",
    "logging_steps": 1,
}

LLAMA: dict[str, Any] = {
    "hidden_size": 24,
    "intermediate_size": 35,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
}
# The balance loss weighs far more than is usual, so that a fault in it shows.
MIXTURE: dict[str, Any] = LLAMA | {"num_local_experts": 5, "num_experts_per_tok": 2, "router_aux_loss_coef": 0.3}
QWEN3_MOE: dict[str, Any] = MIXTURE | {"head_dim": 8, "moe_intermediate_size": 11, "num_experts_per_tok": 3}
# The last of three layers has no window. The caps are low enough to bend most scores and logits.
WINDOWS: dict[str, Any] = {
    "num_hidden_layers": 3,
    "sliding_window": 9,
    "layer_types": ["sliding_attention", "sliding_attention", "full_attention"],
}
GEMMA: dict[str, Any] = LLAMA | {"head_dim": 8, "query_pre_attn_scalar": 11}
CAPS = {"attn_logit_softcapping": 3.0, "final_logit_softcapping": 6.0}
VISION = {
    "hidden_size": 8,
    "intermediate_size": 7,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 4,
    "patch_size": 2,
}
TOWERS = ("vision_tower", "multi_modal_projector", "visual")
# The second of three layers attends. Heads of the delta rule share their keys in threes.
HYBRID: dict[str, Any] = LLAMA | {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_key_head_dim": 7,
    "linear_num_value_heads": 6,
    "linear_value_head_dim": 5,
    # Such narrow heads often give almost nothing, which their norm magnifies. At the usual epsilon, one unit in the
    # last place of the weights moves transformers' own gradient norm by 2% within three steps.
    "rms_norm_eps": 0.03,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0, "partial_rotary_factor": 0.5},
}
SHARED_EXPERT: dict[str, Any] = {
    "num_experts": 5,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 11,
    "shared_expert_intermediate_size": 13,
    "router_aux_loss_coef": 0.3,
}
QWEN_VISION = {
    "depth": 1,
    "hidden_size": 8,
    "intermediate_size": 7,
    "num_heads": 2,
    "patch_size": 2,
    "out_hidden_size": 24,
    "num_position_embeddings": 4,
}
# These norms store their gain less 1.
HYBRID_SCALES = {"layernorm.weight": 0.3, "model.norm.weight": 0.3, "_norm.weight": 0.3}
# Otherwise the delta rule drowns the residual stream, and three steps magnify any rounding thirty times.
HYBRID_SCALES |= {"embed_tokens.weight": 4.0, "linear_attn.out_proj.weight": 0.25}
# Layers 3 and 4 use the keys and values of layers 2 and 1, so other layers' keys pass through those between.
GEMMA4: dict[str, Any] = LLAMA | {
    "num_hidden_layers": 5,
    "layer_types": ["sliding_attention", "full_attention", "sliding_attention", "sliding_attention", "full_attention"],
    "sliding_window": 9,
    "head_dim": 6,
    "global_head_dim": 16,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "hidden_size_per_layer_input": 7,
    "vocab_size_per_layer_input": VOCABULARY,
    "final_logit_softcapping": 6.0,
    # As in HYBRID. Here narrow values, and every branch, have a norm.
    "rms_norm_eps": 0.03,
}
# Attention has no scale of its own there.
GEMMA4_SCALES = {"layernorm.weight": 0.6, "q_norm.weight": 0.4, "embed_tokens.weight": 0.5}
DEEPSEEK_EXPERTS: dict[str, Any] = LLAMA | {
    "num_hidden_layers": 3,
    "n_routed_experts": 6,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 11,
    "routed_scaling_factor": 1.7,
}
LATENT: dict[str, Any] = DEEPSEEK_EXPERTS | {
    "num_key_value_heads": 4,
    "kv_lora_rank": 9,
    "qk_nope_head_dim": 5,
    "qk_rope_head_dim": 6,
}
GEMMA4_EXPERTS: dict[str, Any] = LLAMA | {
    "layer_types": ["sliding_attention", "full_attention"],
    "sliding_window": 9,
    "head_dim": 6,
    "global_head_dim": 16,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "hidden_size_per_layer_input": 0,
    "enable_moe_block": True,
    "num_experts": 5,
    "top_k_experts": 2,
    "moe_intermediate_size": 16,
    "rms_norm_eps": 0.03,
}
# The limit is low enough to cut many gates and ups.
GPT_OSS: dict[str, Any] = MIXTURE | {"head_dim": 8, "intermediate_size": 16, "sliding_window": 9, "swiglu_limit": 1.5}
ON_EXPERTS = {"target_parameters": ["experts.gate_up_proj", "experts.down_proj"]}
GPT2: dict[str, Any] = {
    "n_embd": 18,
    "n_layer": 2,
    "n_head": 3,
    "n_inner": 35,
    "n_positions": 320,
    "attn_pdrop": 0.0,
    "embd_pdrop": 0.0,
    "resid_pdrop": 0.0,
}
BART: dict[str, Any] = {
    "d_model": 30,
    "encoder_layers": 2,
    "encoder_attention_heads": 3,
    "encoder_ffn_dim": 37,
    "decoder_layers": 3,
    "decoder_attention_heads": 5,
    "decoder_ffn_dim": 23,
    "max_position_embeddings": 321,
    "scale_embedding": True,
    "dropout": 0.0,
    "pad_token_id": 0,
    "decoder_start_token_id": 2,
    "forced_eos_token_id": None,
}


@dataclass(frozen=True)
class Case:
    model_type: str
    config: dict[str, Any]
    lora: dict[str, Any] = field(default_factory=dict)
    job: dict[str, Any] = field(default_factory=dict)
    # Factors for the random weights whose names end so.
    scales: dict[str, float] = field(default_factory=dict)


def rope(kind: str, **settings: Any) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **settings}}


def rope_by_layer_type(kind: str, **settings: Any) -> dict[str, Any]:
    sliding = {"rope_type": "default", "rope_theta": 70.0}
    return {
        "rope_parameters": {"full_attention": rope(kind, **settings)["rope_parameters"], "sliding_attention": sliding}
    }


GEMMA3 = GEMMA | WINDOWS | rope_by_layer_type("linear", factor=8.0)
MINISTRAL3 = (
    LLAMA
    | {"head_dim": 8}
    | rope(
        "yarn",
        factor=16.0,
        original_max_position_embeddings=32,
        mscale=1.0,
        mscale_all_dim=1.0,
        llama_4_scaling_beta=0.4,
    )
)
# With a gain near 2 on each branch, these models would say one token for ever.
GEMMA_SCALES = {"norm.weight": 0.3, "embed_tokens.weight": 0.5}

CASES = {
    "llama2": Case(
        "llama",
        LLAMA | {"num_key_value_heads": 4, "attention_bias": True, "mlp_bias": True} | rope("linear", factor=4.0),
        lora={"target_modules": ["q_proj", "down_proj"], "rank_pattern": {"down_proj": 2}, "use_rslora": True},
        job={"weight_decay": 0.1},
    ),
    "llama3": Case(
        "llama",
        LLAMA
        | {"tie_word_embeddings": True, "pad_token_id": 2, "head_dim": 10}
        | rope("llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=128),
        lora={"modules_to_save": ["lm_head", "embed_tokens", "norm"]},
    ),
    "mistral": Case(
        "mistral",
        LLAMA | {"sliding_window": 7},
        lora={"target_modules": ["embed_tokens", "lm_head", "v_proj"]},
        job={"loss_type": "dft"},
    ),
    "qwen2": Case(
        "qwen2",
        LLAMA
        | {"num_key_value_heads": 1, "use_sliding_window": True, "sliding_window": 90, "max_window_layers": 1}
        | rope("yarn", factor=4.0, original_max_position_embeddings=128),
    ),
    "qwen3": Case("qwen3", LLAMA | {"head_dim": 8, "tie_word_embeddings": True}),
    "gpt2": Case("gpt2", GPT2 | {"scale_attn_by_inverse_layer_idx": True}, lora={"fan_in_fan_out": True}),
    "mixtral": Case("mixtral", MIXTURE | {"intermediate_size": 13}),
    "qwen3_moe": Case("qwen3_moe", QWEN3_MOE | {"num_hidden_layers": 3, "mlp_only_layers": [1]}),
    "gemma2": Case("gemma2", GEMMA | CAPS | {"sliding_window": 9}, scales=GEMMA_SCALES),
    "gemma3": Case(
        "gemma3_text", GEMMA3, lora={"target_modules": ["embed_tokens", "k_proj", "gate_proj"]}, scales=GEMMA_SCALES
    ),
    "phi4": Case(
        "phi3",
        LLAMA
        | {"hidden_size": 32, "pad_token_id": 0, "tie_word_embeddings": True}
        | rope("default", partial_rotary_factor=0.75),
    ),
    "smollm3": Case(
        "smollm3",
        LLAMA | {"pad_token_id": 0, "no_rope_layer_interval": 2, "use_sliding_window": True, "sliding_window": 9},
    ),
    "olmo2": Case("olmo2", LLAMA),
    "olmo3": Case(
        "olmo3", LLAMA | WINDOWS | rope_by_layer_type("yarn", factor=4.0, original_max_position_embeddings=128)
    ),
    "granite": Case(
        "granite",
        LLAMA
        | {"embedding_multiplier": 3.0, "attention_multiplier": 0.3, "residual_multiplier": 0.6, "logits_scaling": 1.5},
    ),
    "ministral3": Case("ministral3", MINISTRAL3),
    "qwen2_moe": Case("qwen2_moe", LLAMA | SHARED_EXPERT),
    "qwen3_5": Case("qwen3_5_text", HYBRID, job={"weight_decay": 0.1}, scales=HYBRID_SCALES),
    "qwen3_next": Case("qwen3_next", HYBRID | SHARED_EXPERT | {"mlp_only_layers": [0]}, scales=HYBRID_SCALES),
    "gemma4": Case("gemma4_text", GEMMA4, scales=GEMMA4_SCALES),
    "gemma4_moe": Case("gemma4_text", GEMMA4_EXPERTS, lora=ON_EXPERTS, scales=GEMMA4_SCALES | {"router.scale": 16.0}),
    "gpt_oss": Case("gpt_oss", GPT_OSS, lora=ON_EXPERTS, job={"weight_decay": 0.1}, scales={"sinks": 6.0}),
    "deepseek_v3": Case(
        "deepseek_v3",
        LATENT
        | {"q_lora_rank": 10, "v_head_dim": 7, "n_group": 3, "topk_group": 2, "first_k_dense_replace": 1}
        | rope("yarn", factor=4.0, original_max_position_embeddings=128, mscale=1.0, mscale_all_dim=0.7),
    ),
    "glm4_moe": Case(
        "glm4_moe",
        DEEPSEEK_EXPERTS | {"head_dim": 8, "use_qk_norm": True, "attention_bias": True, "n_shared_experts": 2},
    ),
    "glm4_moe_lite": Case("glm4_moe_lite", LATENT | {"q_lora_rank": None, "v_head_dim": 13, "rope_interleave": False}),
    "lfm2": Case(
        "lfm2",
        LLAMA | {"num_hidden_layers": 3, "full_attn_idxs": [1], "conv_bias": True, "block_multiple_of": 5},
    ),
}
# Without these, BART's many norms wash out source and position, and it says one token for ever.
BART_SCALES = {"bias": 0.2, "out_proj.weight": 0.4, "embed_positions.weight": 4.0}
# Some rows are longer than the original context, and some completions grow past it.
LONG_ROPE = {"original_max_position_embeddings": 100, "sliding_window": 150, "pad_token_id": 0} | rope(
    "longrope", short_factor=[1.1, 1.3, 2.0], long_factor=[1.6, 4.0, 9.0]
)
# CASES has those that every trainer of TRL runs as it would run each row alone.
ALL_CASES = CASES | {
    "bart": Case("bart", BART, scales=BART_SCALES),
    "phi3": Case("phi3", LLAMA | LONG_ROPE),
    "qwen3_5_moe": Case(
        "qwen3_5_moe",
        {"text_config": HYBRID | SHARED_EXPERT, "vision_config": QWEN_VISION},
        lora={"target_parameters": ["mlp.experts.gate_up_proj", "mlp.experts.down_proj"]},
        scales=HYBRID_SCALES,
    ),
    "gemma3_vision": Case(
        "gemma3",
        {"text_config": GEMMA3, "vision_config": VISION, "mm_tokens_per_image": 4},
        lora={"target_modules": ["q_proj", "v_proj", "up_proj"]},
        scales=GEMMA_SCALES,
    ),
}


def has_stacks(config: Any) -> bool:
    """Whether its experts have never been modules of their own."""
    return config.get_text_config().model_type in ("gpt_oss", "gemma4_text")


def is_in_tower(name: str) -> bool:
    return any(tower in name for tower in TOWERS)


def write_tokenizer(folder: Path) -> None:
    """One token for each letter. The chat template ends a turn with a token that is not the EOS."""
    vocabulary = {token: index for index, token in enumerate([*SPECIALS, *LETTERS])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
    tokenizer.add_special_tokens(SPECIALS)
    tokenizer.decoder = decoders.Fuse()
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", unk_token="<unk>")
    wrapped.chat_template = TEMPLATE
    wrapped.save_pretrained(folder)


def write_model(case: Case, folder: Path, **saving: Any) -> None:
    """Every weight is random, biases and norms too, so that none can be dropped unnoticed."""
    torch.manual_seed(0)
    tokens = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2}
    # A config keeps the dictionaries that it is given, and changes them.
    settings = copy.deepcopy(case.config)
    settings.get("text_config", settings).update(tokens)
    config = AutoConfig.for_model(case.model_type, **settings)
    model = language_model_class_for(config).from_config(config)
    for name, weight in model.named_parameters():
        is_gain = weight.dim() == 1 and name.endswith(("weight", "per_expert_scale"))
        weight.data.normal_(1.0 if is_gain else 0.0, 0.25)
        if name.endswith("A_log"):
            # From heads that remember hundreds of tokens to those that forget within a few.
            weight.data += torch.linspace(-5.0, 1.0, len(weight))
        weight.data *= math.prod(scale for ending, scale in case.scales.items() if name.endswith(ending))
    for name, buffer in model.named_buffers():
        if name.endswith(("e_score_correction_bias", "layer_scalar")):
            buffer.normal_(float(name.endswith("layer_scalar")), 0.15)
    model.to(torch.bfloat16).save_pretrained(folder, **saving)


def write_reward_model(base: Path, folder: Path) -> None:
    """A language model's layers under a random head."""
    torch.manual_seed(3)
    model = AutoModelForSequenceClassification.from_pretrained(base, num_labels=1)
    model.score.weight.data.normal_(0.0, 0.25)
    model.save_pretrained(folder)


def write_adapter(case: Case, base: Path, folder: Path, reward: bool = False) -> None:
    """An adapter that is not zero, so that both of its matrices have gradients from the first step on."""
    torch.manual_seed(1)
    settings = {"r": 3, "lora_alpha": 5, "target_modules": "all-linear"} | case.lora
    model = with_new_adapter(base, settings, reward)
    for name, weight in model.named_parameters():
        # Text leaves the adapters of a tower as they start.
        if weight.requires_grad and not is_in_tower(name):
            weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)


def make_portable(adapter: Path) -> None:
    """Neither this checkout's path nor the order of a Python set belongs in the repository."""
    (adapter / "README.md").unlink()
    file = adapter / "adapter_config.json"
    config = json.loads(file.read_text()) | {"base_model_name_or_path": None}
    config |= {key: sorted(config[key]) for key in ("target_modules", "target_parameters") if config[key]}
    file.write_text(json.dumps(config, indent=2) + "\n")


def write_adapter_by_expert(base: Path, folder: Path) -> None:
    """All linear layers of a mixture as PEFT saved them on transformers 4, with a module for each expert's matrix."""
    torch.manual_seed(2)
    weights = {name: value for file in sorted(base.glob("*.safetensors")) for name, value in load_file(file).items()}
    shapes = {name.removesuffix(".weight"): value.shape for name, value in weights.items() if ".layers." in name}
    linear = {module: shape for module, shape in shapes.items() if len(shape) == 2}
    tensors = {}
    for module, (outputs, inputs) in linear.items():
        tensors[f"base_model.model.{module}.lora_A.weight"] = 0.2 * torch.randn(3, inputs)
        tensors[f"base_model.model.{module}.lora_B.weight"] = 0.1 * torch.randn(outputs, 3)
    targets = sorted({module.rpartition(".")[2] for module in linear})
    LoraConfig(task_type="CAUSAL_LM", r=3, lora_alpha=5, target_modules=targets).save_pretrained(str(folder))
    save_file(tensors, folder / "adapter_model.safetensors")
