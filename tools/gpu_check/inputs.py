"""Random models of Qwen3's shapes, and rows of exact lengths: their tokenizer makes one token of each character."""

import fcntl
import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.json_lines import write_rows
from common.random_weights import Shapes, write_weights

END = 0
# The characters are CJK ideographs, of which there are enough in a row.
FIRST_CHARACTER, MOST_CHARACTERS = 0x4E00, 20_000


@dataclass(frozen=True)
class Shape:
    name: str
    width: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int = 8
    head_width: int = 128
    vocabulary: int = 151_936
    tied: bool = False
    experts: int = 0
    choices: int = 0
    nf4: bool = False

    @property
    def characters(self) -> int:
        return min(self.vocabulary - 1, MOST_CHARACTERS)

    def shrunk(self) -> "Shape":
        """For a rehearsal."""
        experts = {"experts": 4, "choices": 2} if self.experts else {}
        sizes: dict[str, Any] = {"width": 64, "hidden": 64, "layers": 2, "heads": 2, "kv_heads": 1, "vocabulary": 512}
        return replace(self, **sizes | experts)

    def config(self) -> dict[str, Any]:
        config: dict[str, Any] = {
            "model_type": "qwen3_moe" if self.experts else "qwen3",
            "hidden_size": self.width,
            "intermediate_size": self.hidden,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "head_dim": self.head_width,
            "vocab_size": self.vocabulary,
            "tie_word_embeddings": self.tied,
            "max_position_embeddings": 40_960,
            "rope_theta": 1e6,
            "eos_token_id": END,
        }
        if self.experts:
            config |= {"num_experts": self.experts, "num_experts_per_tok": self.choices, "norm_topk_prob": True}
            config |= {"moe_intermediate_size": self.hidden, "router_aux_loss_coef": 0.0}
        if self.nf4:
            bits = {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
            config["quantization_config"] = bits
        return config

    def tensors(self) -> Shapes:
        width, queries, keys = self.width, self.heads * self.head_width, self.kv_heads * self.head_width
        layer: Shapes = {"input_layernorm": (width,), "post_attention_layernorm": (width,)}
        layer |= {f"self_attn.{name}_norm": (self.head_width,) for name in "qk"}
        layer |= {f"self_attn.{name}_proj": (queries if name == "q" else keys, width) for name in "qkv"}
        layer["self_attn.o_proj"] = (width, queries)
        network = {"gate": (self.hidden, width), "up": (self.hidden, width), "down": (width, self.hidden)}
        for owner in [f"mlp.experts.{i}" for i in range(self.experts)] or ["mlp"]:
            layer |= {f"{owner}.{name}_proj": shape for name, shape in network.items()}
        layer |= {"mlp.gate": (self.experts, width)} if self.experts else {}
        shapes: Shapes = {"model.norm": (width,), "model.embed_tokens": (self.vocabulary, width)}
        shapes |= {} if self.tied else {"lm_head": (self.vocabulary, width)}
        return shapes | {f"model.layers.{i}.{name}": shape for i in range(self.layers) for name, shape in layer.items()}


SMALL = Shape("small", width=512, hidden=1536, layers=4, heads=4, kv_heads=2, vocabulary=4096)
SMALL_MIXTURE = replace(SMALL, name="small-mixture", hidden=128, experts=16, choices=4)
QWEN3_06B = Shape("0.6B", width=1024, hidden=3072, layers=28, heads=16, tied=True)
QWEN3_8B = Shape("8B", width=4096, hidden=12288, layers=36, heads=32)
QWEN3_8B_NF4 = replace(QWEN3_8B, name="8B-nf4", nf4=True)
QWEN3_30B_NF4 = Shape("30B-A3B-nf4", 2048, 768, layers=48, heads=32, kv_heads=4, experts=128, choices=8, nf4=True)


def model_in(parent: Path, shape: Shape) -> Path:
    """The model's folder. The first process to ask writes it, and the others wait."""
    folder = parent / f"{shape.name}-{shape.width}"
    folder.mkdir(exist_ok=True)
    with (parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "config.json").exists():
            write_weights(folder / "model.safetensors", shape.tensors(), lambda name: shape.nf4 and "_proj" in name)
            write_tokenizer(folder, shape.characters)
            (folder / "config.json").write_text(json.dumps(shape.config()))
    return folder


def write_tokenizer(folder: Path, characters: int) -> None:
    vocabulary = {"</s>": END} | {text_of([token]): token for token in range(1, characters + 1)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": END, "content": "</s>", "special": True} | flags],
        "decoder": {"type": "Fuse"},
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def text_of(tokens: list[int]) -> str:
    return "".join(chr(FIRST_CHARACTER + token) for token in tokens)


def random_rows(count: int, lengths: dict[str, int], characters: int) -> list[dict[str, list[int]]]:
    """`lengths` has the tokens of each column."""
    generator, tokens = random.Random(0), range(1, characters + 1)
    return [{column: generator.choices(tokens, k=length) for column, length in lengths.items()} for _ in range(count)]


def saved(file: Path, rows: list[dict[str, list[int]]]) -> Path:
    write_rows(file, [{column: text_of(tokens) for column, tokens in row.items()} for row in rows])
    return file
