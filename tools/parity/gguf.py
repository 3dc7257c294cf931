"""What `export` writes, in llama.cpp: ids, log-probs, perplexity beside llama-quantize's, and a tune's tool calls.

$GGUF_PARTS picks among the parts and the families. $CALCULATOR_TUNE names the result of examples/calculator/sft.yaml,
which is otherwise trained here.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download

from common.json_lines import read_rows
from common.paths import BIN, ROOT, SAMPLES
from common.program import burnish
from parity import _gguf_families, _gguf_tokenizers
from parity._llama_cpp import llama_server, run

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# What was compared, its distance, and the bound on that.
Finding = tuple[str, float, float]


def tokenizers(scratch: Path) -> Iterator[Finding]:
    own = Path(snapshot_download(MODEL, allow_patterns=["*.json"]))
    yield "SmolLM2, texts with other ids", len(_gguf_tokenizers.differing(own, scratch, _gguf_tokenizers.TEXTS)), 0
    if not (SAMPLES / "tokenizers").exists():
        print(f"skipped the other tokenizers: {SAMPLES / 'tokenizers'} is missing")
        return
    for name, texts in _gguf_tokenizers.compare(scratch):
        yield f"{name}, texts with other ids {texts or ''}", len(texts), 0


def perplexity(file: Path) -> float:
    said = run("llama-perplexity", "-m", file, "-f", ROOT / "LICENSE", "--ctx-size", "256", "--chunks", "4")
    return float(re.findall(r"Final estimate: PPL = ([\d.]+)", said)[0])


def quantisations(scratch: Path) -> Iterator[Finding]:
    whole, theirs = scratch / "bf16.gguf", scratch / "theirs.gguf"
    burnish("export", {"model_name_or_path": MODEL, "quantization": "bf16", "output": whole})
    for kind in ("f16", "q8_0", "q4_0", "q4_k_m"):
        ours = scratch / f"{kind}.gguf"
        burnish("export", {"model_name_or_path": MODEL, "quantization": kind, "output": ours})
        run("llama-quantize", whole, theirs, kind)
        a, b = perplexity(ours), perplexity(theirs)
        yield f"{kind}, perplexity {a:.3f} for {b:.3f}", abs(a / b - 1), 0.01
        yield f"{kind}, size", abs(ours.stat().st_size / theirs.stat().st_size - 1), 0.001


def tool_calls(scratch: Path) -> Iterator[Finding]:
    example = ROOT / "examples/calculator"
    subprocess.run([sys.executable, example / "prepare.py"], cwd=scratch, check=True)
    if not (tune := os.environ.get("CALCULATOR_TUNE")):
        subprocess.run([BIN / "burnish", "sft", example / "sft.yaml"], cwd=scratch, check=True)
        tune = str(scratch / "out/calculator/sft")
    rows = read_rows(scratch / "out/calculator/demonstrations.jsonl")[:24]
    file = scratch / "tune.gguf"
    burnish("export", {"model_name_or_path": tune, "quantization": "q8_0", "output": file})
    right = unread = 0
    with llama_server(file, "--jinja", "--ctx-size", "1024") as post:
        for seed, row in enumerate(rows):
            asked = {"messages": row["messages"][:1], "tools": row["tools"], "max_tokens": 64}
            message = post("/v1/chat/completions", asked | {"temperature": 1, "seed": seed})["choices"][0]["message"]
            functions = [call["function"] for call in message.get("tool_calls") or []]
            expression = row["messages"][0]["content"].removeprefix("What is ").removesuffix("?")
            calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
            right += calls == [("calculate", {"expression": expression})]
            unread += "tool_call" in (message["content"] or "")
    # The tune was shown a call in half of its rows, and so makes one by chance. This is 2.4 deviations below half.
    yield f"{right} of {len(rows)} answers are the right call; the others' share", 1 - right / len(rows), 0.75
    yield "calls that came back as text", unread, 0


def main() -> None:
    warnings.simplefilter("ignore")
    parts = {
        "tokenizers": tokenizers,
        "blocks": _gguf_families.compare_blocks,
        "quantisations": quantisations,
        "tool_calls": tool_calls,
    }
    failed = []
    for name in os.environ.get("GGUF_PARTS", "").split() or [*_gguf_families.CASES, *parts]:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            for what, distance, bound in (
                parts[name](scratch) if name in parts else _gguf_families.compare(name, scratch)
            ):
                print(f"{'ok  ' if distance <= bound else 'FAIL'} {name:<14} {what}: {distance:.2g}", flush=True)
                failed += [] if distance <= bound else [f"{name} {what}"]
    if failed:
        sys.exit(f"out of bounds: {', '.join(failed)}")
