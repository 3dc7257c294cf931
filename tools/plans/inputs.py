"""Random models and rows, made with the standard library alone."""

import json
import random
import shutil
import string
from dataclasses import dataclass
from pathlib import Path

from common.paths import GOLDEN
from common.random_weights import Shapes, write_weights


@dataclass(frozen=True)
class Size:
    width: int
    layers: int
    vocabulary: int
    # The most letters of a prompt, and half of those of an answer. A letter is a token.
    letters: int

    @property
    def hidden(self) -> int:
        return self.width * 11 // 4


EXPERTS = 4
HYBRID = "qwen3_5_text"
NORMS = {
    "gemma2": ["input", "post_attention", "pre_feedforward", "post_feedforward"],
    "olmo2": ["post_attention", "post_feedforward"],
}


def as_hybrid(layer: Shapes, width: int, index: int) -> Shapes:
    """A Llama's layer as Qwen3.5 has it."""
    if index % 4 == 3:
        return layer | {"self_attn.q_proj": (2 * width, width), "self_attn.q_norm": (64,), "self_attn.k_norm": (64,)}
    heads = width // 64
    delta: Shapes = {"in_proj_qkv": (3 * width, width), "conv1d": (3 * width, 1, 4), "norm": (64,)}
    delta |= dict.fromkeys(["in_proj_z", "out_proj"], (width, width))
    delta |= dict.fromkeys(["in_proj_a", "in_proj_b"], (heads, width)) | dict.fromkeys(["A_log", "dt_bias"], (heads,))
    others = {name: shape for name, shape in layer.items() if not name.startswith("self_attn")}
    return others | {f"linear_attn.{name}": shape for name, shape in delta.items()}


def shapes_of(size: Size, model_type: str) -> Shapes:
    width, hidden = size.width, size.hidden
    shapes: Shapes = {"model.norm": (width,)}
    shapes |= dict.fromkeys(["model.embed_tokens", "lm_head"], (size.vocabulary, width))
    layer: Shapes = {f"{name}_layernorm": (width,) for name in NORMS.get(model_type, ["input", "post_attention"])}
    if model_type == "phi3":
        layer |= {"self_attn.qkv_proj": (2 * width, width), "self_attn.o_proj": (width, width)}
    else:
        layer |= {f"self_attn.{name}_proj": (width if name in "qo" else width // 2, width) for name in "qkvo"}
    if model_type == "olmo2":
        layer |= {"self_attn.q_norm": (width,), "self_attn.k_norm": (width // 2,)}
    mlp = [(hidden, width), (width, hidden), (hidden, width)]
    if model_type == "mixtral":
        layer["block_sparse_moe.gate"] = (EXPERTS, width)
        layer |= {f"block_sparse_moe.experts.{e}.w{i + 1}": mlp[i] for e in range(EXPERTS) for i in range(3)}
    elif model_type == "phi3":
        layer |= {"mlp.gate_up_proj": (2 * hidden, width), "mlp.down_proj": (width, hidden)}
    else:
        layer |= {f"mlp.{name}_proj": shape for name, shape in zip(["gate", "down", "up"], mlp, strict=True)}
    layers = [as_hybrid(layer, width, i) if model_type == HYBRID else layer for i in range(size.layers)]
    return shapes | {f"model.layers.{i}.{name}": shape for i, own in enumerate(layers) for name, shape in own.items()}


def write_model(folder: Path, size: Size, model_type: str) -> Path:
    """With the tests' tokenizer."""
    shutil.copytree(GOLDEN / "models/tokenizer", folder)
    config = {
        "model_type": model_type,
        "head_dim": 64,
        "tie_word_embeddings": False,
        "pad_token_id": None,
        "hidden_size": size.width,
        "intermediate_size": size.hidden,
        "num_hidden_layers": size.layers,
        "num_attention_heads": size.width // 64,
        "num_key_value_heads": size.width // 128,
        "vocab_size": size.vocabulary,
        "max_position_embeddings": 8192,
    }
    config |= {"num_local_experts": EXPERTS, "num_experts_per_tok": 2} if model_type == "mixtral" else {}
    if model_type == HYBRID:
        config |= {f"linear_num_{part}_heads": size.width // 64 for part in ("key", "value")}
        config |= {f"linear_{part}_head_dim": 64 for part in ("key", "value")}
    (folder / "config.json").write_text(json.dumps(config))
    write_weights(folder / "model.safetensors", shapes_of(size, model_type))
    return folder


def write_rows(path: Path, size: Size, columns: list[str], count: int) -> Path:
    generator = random.Random(0)

    def cell(column: str) -> str | bool:
        if column == "label":
            return generator.random() < 0.5
        most = size.letters * (1 if column == "prompt" else 2)
        return "".join(generator.choices(string.ascii_lowercase, k=generator.randint(most // 2, most)))

    path.write_text("".join(json.dumps({column: cell(column) for column in columns}) + "\n" for _ in range(count)))
    return path
