"""Compares ids, spans and decoding with the `tokenizers` library and transformers, and reloads saved tokenizers."""

import csv
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer

from common.paths import BIN, SAMPLES
from peers import tokenizer_cases as cases
from peers.tokenizer_cases import Json, reference_for

CONFIGS = ["tokenizer_config.json", "special_tokens_map.json"]
FORMS = [["tokenizer.json"], ["vocab.json", "merges.txt"], ["tokenizer.model"]]
# Folders whose configs name no tokenizer class get it from the model's type, as they do beside real weights.
MODEL_CONFIGS = {
    "roberta-for-bart": {"model_type": "bart"},
    "smollm2": {"model_type": "llama", "bos_token_id": 1, "eos_token_id": 2},
}
SWEPT = ["NFC", "NFKD", "Lowercase", "StripAccents", "Punctuation", "Whitespace", "digit runs", "phi4 mini"] + [
    f"pattern of {name}" for name in ["nemo", "deepseek", "scripts", "words"]
]


def strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def dataset_texts() -> list[str]:
    texts: list[str] = []
    for path in sorted((SAMPLES / "datasets").glob("*/*.*")):
        with path.open(encoding="utf-8", newline="") as file:
            if path.suffix == ".tsv":
                texts += strings_in(list(csv.reader(file, delimiter="\t")))
            else:
                texts += strings_in([json.loads(line) for line in file] if path.suffix == ".jsonl" else json.load(file))
    return list(dict.fromkeys(texts))


def random_texts(count: int) -> list[str]:
    """Short mixes of words, control tokens, white space, combining marks and arbitrary characters."""
    rng = random.Random(0)
    fragments = [
        *"".join(cases.AWKWARD),
        *" ".join(cases.AWKWARD).split(" "),
        *["<s>", "</s>", "<unk>", "<mask>", "<|endoftext|>", "<|im_end|>", "<think>", "[INST]", "[REFERENCE_DOC_1]"],
        *["the", "wheel", "WHEEL", "'ſ", "'LL", "\r\n", "\x0b", "\x0c", "\x7f", "\u00ad", "\u200b", "\ufffd"] * 3,
        *[" ", "  ", "\n", " " * 19] * 12,
    ]
    blocks = [(0, 0x250), (0x300, 0x370), (0x900, 0xE00), (0x1100, 0x1200), (0x1E00, 0x3100), (0xF900, 0x20000)]

    def fragment() -> str:
        return rng.choice(fragments) if rng.random() < 0.8 else chr(rng.randrange(*rng.choice(blocks)))

    return ["".join(fragment() for _ in range(rng.randrange(1, 25))) for _ in range(count)]


def every_character() -> list[str]:
    """The first two planes, which hold all but ideographs and tags, with each character between two others."""
    codes = [code for code in [*range(0x20100), *range(0xE0000, 0xE0200)] if not 0xD800 <= code < 0xE000]
    return ["".join(f"a{chr(code)}\u0334" for code in codes[at : at + 64]) for at in range(0, len(codes), 64)]


def probe(folder: Path, requests: list[Json]) -> list[Json]:
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    output = subprocess.run([BIN / "tokenize_probe", folder], input=lines, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def byte_spans(text: str, offsets: list[tuple[int, int]]) -> list[list[int]]:
    starts = range(len(text) + 1) if text.isascii() else [0, *accumulate(len(letter.encode()) for letter in text)]
    return [[starts[begin], starts[end]] for begin, end in offsets]


def report(name: str, count: int, differences: list[str]) -> bool:
    print(f"{name:58}{count:7,} compared, {len(differences)} differ", flush=True)
    for difference in sorted(differences, key=len)[:2]:
        print(f"    {difference[:600]}")
    return not differences


def compare(name: str, folder: Path, reference: Tokenizer, texts: list[str], spans: bool) -> bool:
    """Checks these texts, and the decoding of random ids, whose bytes are often not UTF-8."""
    reference.no_truncation()
    reference.no_padding()
    expected = []
    for text, bare in zip(texts, reference.encode_batch(texts, add_special_tokens=False), strict=True):
        wanted = {"ids": bare.ids, "framed": reference.post_process(bare).ids}
        expected.append({**wanted, "spans": byte_spans(text, bare.offsets)} if spans else wanted)
    rng = random.Random(0)
    size = reference.get_vocab_size()
    id_lists = [[rng.randrange(rng.choice([300, size + 5])) for _ in range(8)] for _ in range(200)]
    decoded = [wanted["framed"] for wanted in expected] + id_lists
    expected += [{} for _ in id_lists]
    for key, skip in [("decoded", False), ("plain", True)]:
        for wanted, text in zip(expected, reference.decode_batch(decoded, skip_special_tokens=skip), strict=True):
            wanted[key] = text

    requests: list[Json] = [*({"text": text} for text in texts), *({"ids": ids} for ids in id_lists)]
    differences = []
    for request, wanted, answer in zip(requests, expected, probe(folder, requests), strict=True):
        if wrong := next((key for key in wanted if wanted[key] != answer[key]), None):
            differences.append(f"{request!a}: {wrong} {answer[wrong]!a}, not {wanted[wrong]!a}")
    return report(name, len(requests), differences)


def reloads(name: str, folder: Path, texts: list[str]) -> bool:
    """Whether transformers reads the saved folder with our ids, and with a changed EOS and chat template."""
    saved = folder.with_name(folder.name + " saved")
    added = reference_for(folder).get_added_tokens_decoder()
    changes = {"eos_token": added[min(added)].content, "chat_template": "{{ messages[0].content }}\n"}
    requests = [{"text": text} for text in texts]
    specials, *before = probe(folder, [{"save": str(saved), **changes}, *requests])
    if (folder / "config.json").exists():
        shutil.copy(folder / "config.json", saved)
    peer = AutoTokenizer.from_pretrained(saved)
    differences = [
        ascii(text)
        for text, old, new in zip(texts, before, probe(saved, requests), strict=True)
        if new["ids"] != old["ids"] or new["framed"] != peer.encode(text)
    ]
    differences += [f"{key} is {getattr(peer, key)!a}" for key, value in changes.items() if getattr(peer, key) != value]
    if peer.special_tokens_map != specials:
        differences.append(f"special tokens {specials}, not {peer.special_tokens_map}")
    return report(f"{name}, saved", len(texts), differences)


def print_speed(folder: Path, reference: Tokenizer, texts: list[str]) -> None:
    (ours,) = probe(folder, [{"time": texts}])
    start = time.process_time()
    reference.encode_batch_fast(texts)
    peer_seconds = time.process_time() - start
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    rates = f"{megabytes / ours['encode']:.1f} MB/s a core; tokenizers {megabytes / peer_seconds:.1f}"
    print(f"    loads in {ours['load'] * 1e3:.0f} ms, encodes {rates}")


def sample_folders(scratch: Path) -> Iterator[tuple[str, Path]]:
    """Each sample tokenizer, once for each form that it has."""
    for source in sorted((SAMPLES / "tokenizers").glob("*")):
        for form in FORMS:
            if not (source / form[0]).exists():
                continue
            name = f"{source.name} from {form[0]}"
            folder = scratch / name
            folder.mkdir()
            for file in [*form, *CONFIGS]:
                if (source / file).exists():
                    (folder / file).symlink_to(source / file)
            if source.name in MODEL_CONFIGS:
                (folder / "config.json").write_text(json.dumps(MODEL_CONFIGS[source.name]))
            yield name, folder


def check_samples(scratch: Path, prose: list[str], awkward: list[str]) -> Iterator[bool]:
    for name, folder in sample_folders(scratch):
        reference = reference_for(folder)
        # The library trims RoBERTa's offsets, and gives Qwen's composed characters the span of their first part.
        spans = not name.startswith(("roberta", "qwen")) and not name.endswith(".model")
        yield compare(name, folder, reference, prose + awkward, spans)
        print_speed(folder, reference, prose[::4])
        yield reloads(name, folder, prose[::100] + awkward[:500])


def check_pipelines(scratch: Path, prose: list[str], awkward: list[str]) -> Iterator[bool]:
    bases = cases.train_models(prose + cases.AWKWARD, 3000)
    sweep = every_character()
    for name, pipeline in cases.pipelines().items():
        (scratch / "tokenizer.json").write_text(cases.assemble(pipeline, bases))
        texts = prose[:100] + awkward + (sweep if name in SWEPT else [])
        spans = pipeline["base"] in ("bytes", "cuts") and "normalizer" not in pipeline
        yield compare(name, scratch, reference_for(scratch), texts, spans)


def check_folders(scratch: Path, prose: list[str], awkward: list[str]) -> Iterator[bool]:
    files = cases.train_files(prose + cases.AWKWARD, 900)
    for name, case in cases.folders().items():
        folder = cases.write_folder(scratch / name, case, files)
        yield compare(name, folder, reference_for(folder), prose[:100] + awkward, spans=False)
        yield reloads(name, folder, awkward[:500])


def main() -> None:
    prose = dataset_texts()
    if not prose:
        print(f"skipped the sample tokenizers: {SAMPLES} is missing")
    awkward = cases.AWKWARD + random_texts(2000)
    with tempfile.TemporaryDirectory() as scratch:
        checks = [(check_pipelines, prose[::20]), (check_folders, prose[::20]), (check_samples, prose)]
        results = [
            passed for check, texts in checks for passed in check(Path(tempfile.mkdtemp(dir=scratch)), texts, awkward)
        ]
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} comparisons differ")
