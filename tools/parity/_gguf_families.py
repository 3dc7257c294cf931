"""Each family that `export` writes, on a tiny random model with an adapter: llama.cpp's log-probs against ours."""

import dataclasses
import math
import random
import statistics
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from common.program import burnish
from parity._llama_cpp import Post, burnish_server, llama_server, run
from peers import tiny_models
from peers.tiny_models import ALL_CASES, Case, rope

# The mean distance of log-probs, as 16 roundings of a number near 1 in that type. llama.cpp rounds the input of each
# product to the weights' type too. A tensor in the wrong place or order moves them by 0.1 or more.
BOUNDS = {"bf16": 16 * 2.0**-9, "f16": 16 * 2.0**-12}
TOKENS = random.Random(0).choices(range(3, 40), k=41)
# Nothing else of llama.cpp's is to round.
EXACT = ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32", "--threads", "1"]


def changed(name: str, **config: Any) -> Case:
    case = ALL_CASES[name]
    own = {"text_config": case.config["text_config"] | config} if "text_config" in case.config else config
    return dataclasses.replace(case, config=case.config | own)


def windows(period: int) -> dict[str, Any]:
    return {"num_hidden_layers": period, "layer_types": ["sliding_attention"] * (period - 1) + ["full_attention"]}


# The golden models have settings that no published one has, and that llama.cpp lacks. These have the usual ones.
GEMMA3 = windows(6) | {"query_pre_attn_scalar": 8}
HYBRID = {"linear_key_head_dim": 8, "linear_value_head_dim": 8}
YARN = rope("yarn", factor=4.0, original_max_position_embeddings=128, mscale=1.0, mscale_all_dim=1.0)
GEMMA4 = ["sliding_attention", "sliding_attention", "full_attention", "sliding_attention", "full_attention"]
CASES = {name: ALL_CASES[name] for name in ("llama2", "llama3", "qwen2", "qwen3", "phi4", "olmo2", "granite")}
CASES |= {name: ALL_CASES[name] for name in ("ministral3", "mixtral", "qwen2_moe", "glm4_moe", "gemma4_moe")}
CASES |= {
    # llama.cpp picks LongRoPE's factors by its context, which is at least 256.
    "phi3_short": changed("phi3", original_max_position_embeddings=256),
    "phi3_long": changed("phi3", original_max_position_embeddings=16),
    "mistral": changed("mistral", sliding_window=64),
    "smollm3": changed("smollm3", num_hidden_layers=4, no_rope_layer_interval=4, use_sliding_window=False),
    "gpt2": changed("gpt2", scale_attn_by_inverse_layer_idx=False),
    "gemma2": changed("gemma2", query_pre_attn_scalar=8),
    "gemma3": changed("gemma3", **GEMMA3),
    "gemma3_vision": changed("gemma3_vision", **GEMMA3),
    "gemma4": changed("gemma4", layer_types=GEMMA4),
    "olmo3": changed(
        "olmo3",
        **windows(4),
        rope_parameters={
            "full_attention": rope("yarn", factor=4.0, original_max_position_embeddings=128)["rope_parameters"],
            "sliding_attention": rope("default")["rope_parameters"],
        },
    ),
    "qwen3_moe": changed("qwen3_moe", mlp_only_layers=[], norm_topk_prob=True),
    "qwen3_5": changed("qwen3_5", **HYBRID),
    "qwen3_5_moe": changed("qwen3_5_moe", **HYBRID),
    "qwen3_next": changed("qwen3_next", **HYBRID, mlp_only_layers=[]),
    "lfm2": changed("lfm2", conv_bias=False),
    "gpt_oss": changed("gpt_oss", swiglu_limit=7.0, **rope("yarn", factor=4.0, original_max_position_embeddings=128)),
    "deepseek_v3": changed("deepseek_v3", **YARN),
    "glm4_moe_lite": changed("glm4_moe_lite", rope_interleave=True),
}
# Their adapters are also written alone.
WITH_PLAIN_ADAPTERS = ("llama2", "qwen3", "gpt2", "phi4", "gemma2", "lfm2")


def widened(name: str, **config: int) -> Case:
    """With rows of whole blocks of 256, and weights to suit that width."""
    case = CASES[name]
    sizes = {"hidden_size": 256, "intermediate_size": 256, "head_dim": 64} | config
    matrices = ["_proj", *(f"{ending}.weight" for ending in ("proj", "_qkv", "_z", "_a", "_b", "head", "tokens"))]
    return dataclasses.replace(case, config=case.config | sizes, scales=dict.fromkeys(matrices, 0.08))


WIDE = {
    "llama2": widened("llama2", num_hidden_layers=8),
    "phi4": widened("phi4", num_hidden_layers=4),
    "qwen3_moe": widened("qwen3_moe", moe_intermediate_size=256, num_experts_per_tok=5),
    "qwen3_5": widened("qwen3_5", linear_key_head_dim=32, linear_value_head_dim=32),
}


def write_tokenizer(folder: Path) -> None:
    """A byte-level one, with few enough tokens for the tiny models."""
    specials = ["<unk>", "<s>", "</s>"]
    tokens = [*specials, *string.ascii_lowercase, *string.digits, "Ġ", "Ċ", ".", "Ġa"]
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, [("Ġ", "a")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(specials)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>").save_pretrained(folder)


def our_log_probs(model: dict[str, Any]) -> list[float]:
    with burnish_server(model | {"served_model_name": "tiny"}) as post:
        asked = {"model": "tiny", "prompt": TOKENS, "echo": True, "logprobs": 0, "max_tokens": 0}
        return list(post("/v1/completions", asked)["choices"][0]["logprobs"]["token_logprobs"][1:])


def their_log_probs(post: Post) -> Iterator[float]:
    for end in range(1, len(TOKENS)):
        asked = {"prompt": TOKENS[:end], "n_predict": 1, "n_probs": tiny_models.VOCABULARY, "cache_prompt": False}
        # An answer that ends at once would come without its probabilities.
        [first] = post("/completion", asked | {"logit_bias": [[3, 1000]]})["completion_probabilities"]
        yield next((one["logprob"] for one in first["top_logprobs"] if one["id"] == TOKENS[end]), -math.inf)


def distances(ours: list[float], file: Path, *options: str | Path) -> list[float]:
    with llama_server(file, "--ctx-size", "64", *EXACT, *options) as post:
        return [abs(a - b) for a, b in zip(ours, their_log_probs(post), strict=True)]


def first_change_of_route(base: Path, adapter: Path, found: list[float], bound: float) -> int | None:
    """The first token that is far off, if a softmax router's last choice there beats the next by less than rounding."""
    jump = next((place for place, distance in enumerate(found) if distance > 4 * bound), None)
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), adapter)
    if jump is None or not (count := getattr(model.config, "num_experts_per_tok", 0)):
        return None
    layers = model(torch.tensor([TOKENS]), output_router_logits=True).router_logits
    best = torch.stack(layers)[:, jump].topk(count + 1).values
    return jump if (best[:, -2] - best[:, -1]).min() < bound else None


def compare(name: str, scratch: Path) -> Iterator[tuple[str, float, float]]:
    """Yields what was compared, its distance and its bound."""
    base, adapter, file = scratch / "base", scratch / "adapter", scratch / "model.gguf"
    tiny_models.write_model(CASES[name], base)
    tiny_models.write_adapter(CASES[name], base, adapter)
    write_tokenizer(base)
    model = {"model_name_or_path": base, "adapter_name_or_path": adapter}
    ours = our_log_probs(model)
    for kind, bound in BOUNDS.items():
        [report] = burnish("export", model | {"quantization": kind, "output": file, "overwrite": True})
        found = distances(ours, file)
        jump = first_change_of_route(base, adapter, found, bound) if statistics.fmean(found) > bound else None
        if jump:
            # Other experts change all later tokens. With the same weights in f32, llama.cpp rounds no activation.
            print(f"note {name}: a router's near tie at token {jump} makes the mean {statistics.fmean(found):.2g}")
            run("llama-quantize", file, scratch / "wide.gguf", "f32")
            yield f"{kind} widened to f32", statistics.fmean(distances(ours, scratch / "wide.gguf")), bound
        yield f"{kind} before that token" if jump else kind, statistics.fmean(found[: jump or None]), bound
        yield f"{kind} read back", report["check"]["error"], bound
    if name in WITH_PLAIN_ADAPTERS:
        burnish("export", {"model_name_or_path": base, "quantization": "f16", "output": file, "overwrite": True})
        burnish("export", model | {"adapter_only": True, "output": scratch / "adapter.gguf"})
        found = distances(ours, file, "--lora", scratch / "adapter.gguf")
        yield "adapter alone", statistics.fmean(found), BOUNDS["f16"]


def compare_blocks(scratch: Path) -> Iterator[tuple[str, float, float]]:
    """Our q4_k_m beside llama-quantize's. Rounding differs by chance; a misplaced bit would do many times the harm."""
    for name, case in WIDE.items():
        base = scratch / name
        whole, ours, theirs = base / "bf16.gguf", base / "ours.gguf", base / "theirs.gguf"
        tiny_models.write_model(case, base)
        write_tokenizer(base)
        model = {"model_name_or_path": base}
        burnish("export", model | {"quantization": "bf16", "output": whole})
        burnish("export", model | {"quantization": "q4_k_m", "output": ours})
        run("llama-quantize", whole, theirs, "q4_k_m")
        exact = our_log_probs(model)
        a, b = (statistics.fmean(distances(exact, file)) for file in (ours, theirs))
        yield f"{name}, a distance of {a:.3f} for {b:.3f}", a / b, 1.5
        yield f"{name}, size", abs(ours.stat().st_size / theirs.stat().st_size - 1), 0.001
