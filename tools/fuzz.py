"""Runs the libFuzzer targets of tests/fuzz, from seeds that it makes of the golden files."""

import argparse
import gzip
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from common.json_lines import read_rows
from common.paths import GOLDEN, ROOT, SAMPLES

BUILD = ROOT / "build" / "fuzz"
MOST_BYTES = 16384


def rows() -> Iterator[bytes]:
    lines = (GOLDEN / "tables" / "rows.jsonl").read_bytes()
    pair = {"prompt": "a", "chosen": "b", "rejected": "c", "margin": 1, "completion": "d", "label": "TRUE"}
    others = [pair, {"instruction": "a", "input": "b", "output": "c", "history": [["d", "e"]]}]
    others += [{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}], "system": "c"}]
    table = 'Title\r\n\r\nPrompt; completion; label\r\n"a ""b""\n"; c; 1\r\nd; "[{""role"": ""user""}]"; 0\r\n'
    for content in (
        lines,
        gzip.compress(lines),
        lines.decode().encode("utf-16"),
        json.dumps(others, indent=1).encode(),
    ):
        yield b"rows.jsonl\n" + content
    for row in others:
        yield b"rows.jsonl\n" + (json.dumps(row) + "\n").encode() * 5
    yield from (b"rows.csv\n" + table.encode(), b"rows.csv\nsep=|\ntext\na|b\n", b"rows.txt\none\n\ntwo\n")


def template() -> Iterator[bytes]:
    yield from (case["template"].encode() for case in read_rows(GOLDEN / "templates.jsonl") if "template" in case)
    yield from (path.read_bytes() for path in sorted(SAMPLES.glob("templates/*.jinja")))


def tensors() -> Iterator[bytes]:
    yield b'model.safetensors.index.json\n{"weight_map": {"a": "model.safetensors"}}'
    for path in sorted((GOLDEN / "pickles").glob("*/*")):
        yield path.name.encode() + b"\n" + path.read_bytes()


def tokenizer() -> Iterator[bytes]:
    letters = {"<unk>": 0, "a": 1, "b": 2, "ab": 3, "\u0120": 4, "\u2581": 5} | {
        f"<0x{i:02X}>": 6 + i for i in range(16)
    }
    for case in json.loads((GOLDEN / "tokens" / "pipelines.json").read_text()).values():
        model = {"type": "BPE", "vocab": letters, "merges": [["a", "b"]]} | case["pipeline"].get("model", {})
        yield b"tokenizer.json\n" + json.dumps(case["pipeline"] | {"model": model}).encode()
    folders = {"models/tokenizer": ["tokenizer.json", "tokenizer_config.json"], "tokens": ["vocab.json", "merges.txt"]}
    for folder, names in [*folders.items(), ("tokens", ["tokenizer.model"])]:
        yield b"\f\n".join(name.encode() + b"\n" + (GOLDEN / folder / name).read_bytes() for name in names)


SEEDS: dict[str, Callable[[], Iterator[bytes]]] = {
    seeds.__name__: seeds for seeds in (rows, template, tensors, tokenizer)
}


def run(target: str, seconds: int) -> bool:
    """The corpus stays in the build folder, so that the next run goes on from it."""
    corpus, log = BUILD / "corpus" / target, BUILD / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed-{number}").write_bytes(seed)
    limits = [f"-max_total_time={seconds}", f"-max_len={MOST_BYTES}", "-timeout=60", "-rss_limit_mb=4096"]
    with log.open("w") as stream:
        command = [str(BUILD / "bin" / f"fuzz_{target}"), *limits, f"-artifact_prefix={BUILD}/{target}-", str(corpus)]
        passed = subprocess.run(command, stderr=stream).returncode == 0
    last = log.read_text(errors="replace").splitlines()[-1]
    print(f"{target}: {last}" if passed else f"{target}: FINDING, see {log}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of: {', '.join(SEEDS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(SEEDS):
        parser.error(f"unknown targets: {', '.join(sorted(unknown))}")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda target: run(target, arguments.seconds), arguments.targets or SEEDS))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
