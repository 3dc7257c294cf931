"""Published vocabularies in an exported file: llama.cpp's ids for awkward texts against ours."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

from common.json_lines import write_rows
from common.paths import SAMPLES
from common.program import burnish
from parity._llama_cpp import llama_server

WITH_MARKS = "नमस्ते दुनिया สวัสดี"
TEXTS = [
    "Hello, world! It's 3.14159, isn't it? I'LL say they'Re 1234567 or 1,000,000.",
    " leading space,  two,   three and a trailing one ",
    "tabs\tand\t\tlines\n\n\nand\r\nreturns \n \n end",
    "def f(x):\n        return {'a': [x ** 2]}  # done\n" + " " * 37 + "deep",
    "Größe naïve café Ελληνικά Привет мир مرحبا עברית",
    "東京タワーは333メートルです。안녕하세요",
    WITH_MARKS,
    "🙂 👩‍👩‍👧 🇩🇪 ½ ² ٣ \u00a0\u200b\u3000 \U0001d54f",
    "camelCaseHTTPServer snake_case a/b/c.txt https://example.org/?q=1&r=%20 !!!??? ...",
    "<not a token> <|nor this|> [x]",
]
WORDS = r"[^\r\n\p{L}\p{N}]?"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
ENDINGS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
LLAMA3 = rf"{ENDINGS}|{WORDS}\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*{SPACES}"


def by_case(ending: str, digits: str) -> str:
    words = f"{WORDS}{UPPER}*{LOWER}+{ending}|{WORDS}{UPPER}+{LOWER}*{ending}"
    return rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{SPACES}"


DEEPSEEK = (
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"
)
# The patterns, and ignore_merges, of tokenizers that are not among the samples. They go on Qwen's vocabulary.
SPLITS = {
    "Llama 3": ([LLAMA3], True),
    "OLMo": ([LLAMA3], False),
    "Qwen3.5": ([rf"{ENDINGS}|{WORDS}[\p{{L}}\p{{M}}]+|\p{{N}}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*{SPACES}"], False),
    "Tekken": ([by_case("", r"\p{N}")], True),
    "o200k": ([by_case(ENDINGS + "?", r"\p{N}{1,3}")], False),
    "DeepSeek": ([r"\p{N}{1,3}", "[一-龥぀-ゟ゠-ヿ]+", DEEPSEEK], False),
}
GEMMA_STAGES = {
    "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False},
}


def rewrite(folder: Path, stages: dict[str, Any], **model: bool) -> None:
    file = folder / "tokenizer.json"
    definition = json.loads(file.read_text()) | stages
    definition["model"] |= model
    file.write_text(json.dumps(definition))


def differing(folder: Path, scratch: Path, texts: list[str], **options: bool) -> list[str]:
    """The texts that get other ids, alone or between control tokens."""
    peer = AutoTokenizer.from_pretrained(folder)
    if not (model := scratch / f"model-{len(peer)}").exists():
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        LlamaForCausalLM(LlamaConfig(vocab_size=len(peer) + 3, **sizes)).save_pretrained(model)
    texts = [*texts, *(f"{peer.eos_token}{text.lstrip()}{peer.eos_token} {text}." for text in texts)]
    rows, file = scratch / "rows.jsonl", scratch / "tokens.gguf"
    write_rows(rows, [{"text": text} for text in texts])
    source = {"model_name_or_path": model, "tokenizer_name_or_path": folder}
    # A row of text gets the EOS after it.
    ours = [row["input_ids"][:-1] for row in burnish("inspect sft", source | {"dataset_name": rows})]
    burnish("export", source | options | {"output": file, "overwrite": True, "check_rows": 0})
    with llama_server(file, "--no-jinja", "--chat-template", "chatml") as post:
        theirs = [post("/tokenize", {"content": text, "add_special": True})["tokens"] for text in texts]
    return [text for text, a, b in zip(texts, ours, theirs, strict=True) if a != b]


def compare(scratch: Path) -> Iterator[tuple[str, list[str]]]:
    samples = SAMPLES / "tokenizers"
    for name in ("gpt2", "qwen2.5", "qwen3", "llama2", "mistral-32000"):
        yield name, differing(samples / name, scratch, TEXTS)
    # As its warning says, a plain prompt has to start with a space.
    spaced = [" " + text for text in TEXTS]
    yield "mistral-v0.3", differing(samples / "mistral-v0.3", scratch, spaced, allow_tokenizer_mismatch=True)

    own = scratch / "tokenizer"
    shutil.copytree(samples / "llama2", own, copy_function=shutil.copyfile)
    rewrite(own, GEMMA_STAGES)
    yield "Gemma's stages", differing(own, scratch, TEXTS)

    # llama.cpp knows by the model's name alone that these tokens take the white space after them along.
    definition = json.loads((samples / "llama2/tokenizer.json").read_text())
    flags = {"single_word": False, "lstrip": False, "normalized": False, "special": True}
    names = {0: "<unk>", 1: "<s>", 2: "</s>", 32000: "<|endoftext|>", 32001: "<|end|>"}
    added = [{"id": i, "content": text, "rstrip": text in ("</s>", "<|end|>")} | flags for i, text in names.items()]
    rewrite(own, {"added_tokens": added, "normalizer": definition["normalizer"], "pre_tokenizer": None})
    yield "Phi-3's added tokens", differing(own, scratch, [*TEXTS, "a<|end|>\n b<|endoftext|>\n c"])

    shutil.rmtree(own)
    AutoTokenizer.from_pretrained(samples / "qwen3").save_pretrained(own)
    for name, (patterns, takes_words) in SPLITS.items():
        steps: list[dict[str, Any]] = [
            {"type": "Split", "pattern": {"Regex": one}, "behavior": "Isolated", "invert": False} for one in patterns
        ]
        steps.append({"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False})
        stages = {"normalizer": None, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}
        rewrite(own, stages, ignore_merges=takes_words)
        if name in ("Tekken", "o200k"):
            # These are refused unless a mismatch is allowed, since llama.cpp ends a word at a combining mark.
            others = [text for text in TEXTS if text != WITH_MARKS]
            yield f"{name}'s patterns, without marks", differing(own, scratch, others, allow_tokenizer_mismatch=True)
        else:
            yield f"{name}'s patterns", differing(own, scratch, TEXTS)
