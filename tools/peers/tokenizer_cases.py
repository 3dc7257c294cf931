"""Texts and tokenizers that `./dev golden tokens` and `./dev parity tokens` share."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

Json = dict[str, Any]

AWKWARD = [
    "",
    " ",
    "The smith's wheel turns, and they'll say it'S DONE.",
    "  two  spaces,\ttab\r\n\n  and a tail   ",
    "In 2024: 1234567 at $3.50 (x²+½) ٣٤",
    "cafe\u0301 café a\u0323\u0307\u0328 \u212b ﬁn İΣ \u1112\u1161\u11ab",
    "磨く、カタカナ。🙂👩\u200d🔧",
    "a\u00a0b\u180e\u180ec\u2028\u0085\u3000d\x00\x1c\ufeff",
    "<s>the</s> the <s> <mask>  ▁the\n<|end|> ",
    "wheel, Wheel and wheels--a-b <0x41>",
]

LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PHI4_MINI_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PATTERNS = {
    "nemo": rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*|\p{{N}}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    "deepseek": r"\p{N}{1,3}|[一-龥぀-ゟ゠-ヿ]+|[!\"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"
    r"|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|\s?[!-/:-~！-／]+|\s+$",
    "nested classes": r" ?[^(\s|[.,!?…。，、])]+",
    "scripts": r"\p{Han}+|[\p{L}&&[^\p{Han}]]+",
    "words": r"\w+|\s",
    "word boundaries": r"\b",
    "repeated intervals": r"\d{1,3}+|\h{2}?e|^\u0020|(?m:,.)",
}


def step(kind: str, **fields: Any) -> Json:
    return {"type": kind, **fields}


def byte_level(add_prefix_space: bool = False, use_regex: bool = True) -> Json:
    return step("ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=False, use_regex=use_regex)


def split(pattern: str, behavior: str = "Isolated", invert: bool = False) -> Json:
    return step("Split", pattern={"Regex": pattern}, behavior=behavior, invert=invert)


def then_bytes(*steps: Json) -> Json:
    return step("Sequence", pretokenizers=[*steps, byte_level(use_regex=False)])


def replace(old: str, new: str, kind: str = "String") -> Json:
    return step("Replace", pattern={kind: old}, content=new)


def added(content: str, **flags: bool) -> Json:
    off = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"id": 0, "content": content, **off, **flags}


def template(before: list[int], after: list[int]) -> Json:
    single = [
        {kind: {"id": name, "type_id": 0}}
        for kind, name in [("SpecialToken", "<"), ("Sequence", "A"), ("SpecialToken", ">")]
    ]
    specials = {
        name: {"id": name, "ids": ids, "tokens": [name] * len(ids)} for name, ids in [("<", before), (">", after)]
    }
    return step("TemplateProcessing", single=single, pair=[], special_tokens=specials)


def train_models(texts: list[str], size: int) -> dict[str, Json]:
    """The "model" objects that the pipelines run on."""

    def train(pre_tokenizer: Any, **options: Any) -> Json:
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizer
        options.setdefault("special_tokens", ["<unk>", "<s>", "</s>"])
        tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=size, show_progress=False, **options))
        return json.loads(tokenizer.to_str())["model"]

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    fallback = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    byte_model = train(pre_tokenizers.ByteLevel(add_prefix_space=False), initial_alphabet=letters)
    metaspace_model = train(pre_tokenizers.Metaspace(), special_tokens=fallback)
    marked = [*letters, *(letter + "</w>" for letter in letters)]
    return {
        # Without its last merges some tokens cannot be reached, which makes ignore_merges matter.
        "bytes": {**byte_model, "merges": [" ".join(pair) for pair in byte_model["merges"][:-40]]},
        "metaspace": {**metaspace_model, "byte_fallback": True, "unk_token": "<unk>", "fuse_unk": True},
        "affixed": train(pre_tokenizers.Whitespace(), continuing_subword_prefix="##", end_of_word_suffix="</w>"),
        # One token for each byte, and another for that byte at the end of a word: the ids show every cut.
        "cuts": step("BPE", vocab={token: i for i, token in enumerate(marked)}, merges=[], end_of_word_suffix="</w>"),
    }


def train_sentence_piece(texts: list[str], size: int, **options: Any) -> bytes:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        hard_vocab_limit=False,
        vocab_size=size,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    return model.getvalue()


def cutting_steps() -> Iterator[tuple[str, Json]]:
    for name, pattern in PATTERNS.items():
        yield f"pattern of {name}", split(pattern)
    for behavior in ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]:
        yield f"split {behavior}", split(r"[\s,-]", behavior)
        yield f"inverted split {behavior}", split(r"[\s,-]", behavior, invert=True)
    yield "literal split", step("Split", pattern={"String": "."}, behavior="MergedWithPrevious", invert=False)
    yield "digit runs", step("Digits", individual_digits=False)
    yield "CharDelimiterSplit", step("CharDelimiterSplit", delimiter="e")
    for kind in ["Punctuation", "Whitespace", "WhitespaceSplit", "BertPreTokenizer"]:
        yield kind, step(kind)


def normalizing_steps() -> Iterator[tuple[str, Json]]:
    for kind in ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents"]:
        yield kind, step(kind)
    yield "Strip", step("Strip", strip_left=True, strip_right=True)
    yield "Replace", replace(r" {2,}|\s+$|(?<=e)", "_", "Regex")


def family_pipelines() -> dict[str, Json]:
    """The stages and the control tokens of the families' published tokenizers, in the form of `pipelines`."""

    def tokens(contents: str, **flags: bool) -> list[Json]:
        return [added(content, **flags) for content in contents.split(" ")]

    def on_words(pattern: str, added_tokens: list[Json]) -> Json:
        words = then_bytes(split(pattern, "Removed", invert=True))
        return {"base": "bytes", "added_tokens": added_tokens, "pre_tokenizer": words, "decoder": byte_level()}

    unspell = [replace("▁", " "), step("ByteFallback"), step("Fuse")]
    phi = [added("<|endoftext|>", special=True)]
    phi += tokens("<|assistant|> <|system|> <|end|> <|user|>", special=True, rstrip=True)
    mistral = "<s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS]"
    mistral += " [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [ARGS] [THINK] [/THINK]"
    return {
        "gemma": {
            "base": "metaspace",
            "added_tokens": tokens("<unk> <s> </s> <start_of_turn> <end_of_turn>", special=True)
            + tokens("<mask> \n \n\n \n\n\n ▁▁ ▁▁▁ \t \t\t <b> </b>"),
            "normalizer": replace(" ", "▁"),
            "pre_tokenizer": step("Split", pattern={"String": " "}, behavior="MergedWithPrevious", invert=False),
            "post_processor": template([1], []),
            "decoder": step("Sequence", decoders=unspell),
        },
        "phi3": {
            "base": "metaspace",
            "added_tokens": [*tokens("<unk> <s>", special=True), added("</s>", rstrip=True), *phi],
            "normalizer": step("Sequence", normalizers=[step("Prepend", prepend="▁"), replace(" ", "▁")]),
            "decoder": step("Sequence", decoders=[*unspell, step("Strip", content=" ", start=1, stop=0)]),
        },
        "phi4": on_words(
            LLAMA3_WORDS,
            tokens("<|endoftext|> <|im_start|> <|im_sep|> <|im_end|>", special=True, lstrip=True, rstrip=True),
        ),
        "phi4 mini": on_words(PHI4_MINI_WORDS, phi + tokens("<|tool|> <|/tool|>", rstrip=True)),
        "olmo3": on_words(
            LLAMA3_WORDS,
            tokens("<|endoftext|> <|im_start|> <|im_end|>", special=True)
            + tokens("<functions> </functions> <function_calls> </function_calls>"),
        ),
        "ministral3": {
            "base": "bytes",
            "model": {"ignore_merges": True},
            "added_tokens": tokens(mistral, special=True),
            "pre_tokenizer": then_bytes(split(PATTERNS["nemo"])),
            "post_processor": template([1], []),
            "decoder": byte_level(),
        },
    }


def pipelines() -> dict[str, Json]:
    """Each is a tokenizer.json without its vocabulary. "base" names the model of `train_models` to put in."""
    specials = [added("<s>", special=True), added("</s>", special=True), added("<|end|>", special=True)]
    on_bytes = {"base": "bytes", "added_tokens": specials, "pre_tokenizer": byte_level(), "decoder": byte_level()}
    strip = step("Strip", content=" ", start=1, stop=0)
    unspell = step("Sequence", decoders=[replace("▁", " "), step("ByteFallback"), step("Fuse"), strip])
    on_pieces = {"base": "metaspace", "added_tokens": specials, "decoder": unspell, "post_processor": template([1], [])}
    llama2 = {
        **on_pieces,
        "normalizer": step("Sequence", normalizers=[step("Prepend", prepend="▁"), replace(" ", "▁")]),
    }
    ends = {"cls": ["<s>", 1], "sep": ["</s>", 2]}
    flagged = [
        added("<mask>", lstrip=True, special=True),
        added("<s>", rstrip=True),
        added("WHEEL", single_word=True, normalized=True),
        added("the"),
        added("the smith", normalized=True),
        added("they"),
    ]
    result: dict[str, Json] = {
        "gpt2": on_bytes,
        "llama3": {
            **on_bytes,
            "model": {"ignore_merges": True},
            "pre_tokenizer": then_bytes(split(LLAMA3_WORDS)),
            "post_processor": step("Sequence", processors=[byte_level(), template([1, 0], [2])]),
        },
        "smollm2": {
            **on_bytes,
            "pre_tokenizer": step("Sequence", pretokenizers=[step("Digits", individual_digits=True), byte_level()]),
        },
        "roberta": {
            **on_bytes,
            "pre_tokenizer": byte_level(add_prefix_space=True),
            "post_processor": step("RobertaProcessing", **ends, trim_offsets=False, add_prefix_space=True),
        },
        "byte normalizer": {**on_bytes, "added_tokens": [], "normalizer": step("ByteLevel"), "pre_tokenizer": None},
        "added token flags": {**on_bytes, "added_tokens": flagged, "normalizer": step("Lowercase")},
        "llama2": llama2,
        "normalized added token": {**llama2, "added_tokens": [added("<s>", normalized=True)]},
        "fused unknowns": {**llama2, "model": {"byte_fallback": False}},
        "single unknowns": {**llama2, "model": {"byte_fallback": False, "fuse_unk": False}},
        "affixes": {
            "base": "affixed",
            "pre_tokenizer": step("Whitespace"),
            "post_processor": step("BertProcessing", **ends),
            "decoder": step("BPEDecoder", suffix="</w>"),
        },
        "no decoder": {"base": "affixed", "pre_tokenizer": step("WhitespaceSplit"), "model": {"unk_token": "<unk>"}},
    }
    metaspaces: dict[str, Json] = {
        scheme: {"prepend_scheme": scheme, "split": scheme != "first"} for scheme in ["always", "first", "never"]
    }
    for name, fields in {**metaspaces, "of old": {"add_prefix_space": True}}.items():
        metaspace = step("Metaspace", replacement="▁", **fields)
        result[f"metaspace {name}"] = {**on_pieces, "pre_tokenizer": metaspace, "decoder": metaspace}
    result["stripped metaspace"] = {**result["metaspace first"], "normalizer": dict(normalizing_steps())["Strip"]}
    for name, cut in cutting_steps():
        result[name] = {"base": "cuts", "pre_tokenizer": then_bytes(cut), "decoder": byte_level()}
    for name, normalizer in normalizing_steps():
        result[name] = {**on_bytes, "added_tokens": [], "normalizer": normalizer}
    return result | family_pipelines()


def assemble(pipeline: Json, bases: dict[str, Json]) -> str:
    """The text of a whole tokenizer.json."""
    stages = {key: value for key, value in pipeline.items() if key != "base"}
    return json.dumps({**stages, "model": {**bases[pipeline["base"]], **pipeline.get("model", {})}})


def train_files(texts: list[str], size: int) -> dict[str, bytes]:
    """The vocabulary files that the cases of `folders` draw on."""
    model = train_models(texts, size)["bytes"]
    like_llama = {"byte_fallback": True, "normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    symbols = {"control_symbols": ["[INST]", "[control_1]"], "user_defined_symbols": ["<think>"]}
    return {
        "vocab.json": json.dumps(model["vocab"], ensure_ascii=False).encode(),
        "merges.txt": "".join(line + "\n" for line in ["#version: 0.2", *model["merges"]]).encode(),
        "tokenizer.model": train_sentence_piece(texts, size, model_type="bpe", **like_llama, **symbols),
    }


def folders() -> dict[str, Json]:
    """Folders without a tokenizer.json: the "vocabulary" files to put in, and the "configs" by file name."""

    def case(vocabulary: list[str], **configs: Json) -> Json:
        return {"vocabulary": vocabulary, "configs": {f"{name}.json": config for name, config in configs.items()}}

    merges, pieces = ["vocab.json", "merges.txt"], ["tokenizer.model"]
    llama = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True}
    listed = {"9001": {"content": "<|end|>", "special": True}, "9002": {"content": "wheels", "special": False}}
    return {
        "gpt2 by model type": case(merges, config={"model_type": "gpt2"}),
        "gpt2 with older configs": case(
            merges,
            tokenizer_config={"tokenizer_class": "GPT2TokenizerFast", "add_prefix_space": True, "add_bos_token": True},
            special_tokens_map={"bos_token": "<s>", "eos_token": {"content": "</s>", "rstrip": True}},
            added_tokens={"wheels": 9002, "<|end|>": 9001},
        ),
        "qwen2": case(
            merges,
            tokenizer_config={
                "tokenizer_class": "Qwen2Tokenizer",
                "added_tokens_decoder": listed,
                "eos_token": "<|end|>",
                "unk_token": None,
                "additional_special_tokens": ["<mask>"],
            },
        ),
        "bart": case(merges, config={"model_type": "bart"}),
        "sentencepiece": case(pieces, tokenizer_config={**llama, "add_eos_token": True}),
        "sentencepiece without legacy": case(
            pieces,
            tokenizer_config={**llama, "legacy": False, "added_tokens_decoder": listed},
        ),
    }


def write_folder(folder: Path, case: Json, files: dict[str, bytes]) -> Path:
    folder.mkdir()
    for name in case["vocabulary"]:
        (folder / name).write_bytes(files[name])
    for name, config in case["configs"].items():
        (folder / name).write_text(json.dumps(config))
    return folder


def reference_for(folder: Path) -> Tokenizer:
    if (folder / "tokenizer.json").exists():
        return Tokenizer.from_file(str(folder / "tokenizer.json"))
    # LlamaTokenizer would rank merges by id, where SentencePiece and the generic class rank them by score.
    loader = PreTrainedTokenizerFast if (folder / "tokenizer.model").exists() else AutoTokenizer
    return loader.from_pretrained(folder).backend_tokenizer
