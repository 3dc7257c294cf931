"""Times a warm step of Burnish beside one of TRL at its best, and generation beside llama.cpp."""

import argparse
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import snapshot_download

from bench import growth, large_data, llama_cpp, rounding, sharded_memory
from bench.table import MISSED, NOT_SAME, compare
from bench.timing import peaks_here, take_turns
from bench.workloads import METHODS, THREADS, WORKLOADS, prepare
from common.paths import SAMPLES

SOURCES = {
    "rows": ("chats", "mtbench101/messages.jsonl"),
    "pairs": ("preference pairs", "llmbar/mtbench_preference.jsonl"),
    "questions": ("rows with a question", "gsm8k/test.jsonl"),
}


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    return Path(snapshot_download(name, allow_patterns=["*.json", "model*.safetensors", "*.txt"]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        help=f"any of: {', '.join(WORKLOADS)}; all by default; or growth, rounding, sharded-memory or large-data",
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Llama's folder or hub name")
    parser.add_argument("--teacher", default="HuggingFaceTB/SmolLM2-360M-Instruct", help="the same, for distillation")
    for option, (kind, file) in SOURCES.items():
        parser.add_argument(
            f"--{option}", type=Path, default=SAMPLES / "datasets" / file, help=f"{kind}, as JSON Lines"
        )
    arguments = parser.parse_args()
    if arguments.workloads == ["sharded-memory"]:
        sys.exit(not sharded_memory.run())
    if arguments.workloads == ["large-data"]:
        sys.exit(not large_data.run(find_model(arguments.model), arguments.rows))
    if arguments.workloads == ["growth"]:
        sys.exit(not growth.run(find_model(arguments.model), arguments.rows))
    if arguments.workloads == ["rounding"]:
        sys.exit(not rounding.run(find_model(arguments.model), arguments.rows, arguments.pairs))
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    names = arguments.workloads or list(WORKLOADS)
    timed = dict.fromkeys([*names, *(within[0] for name in names if (within := WORKLOADS[name].within))])
    options = {name: METHODS[WORKLOADS[name].method].source for name in timed}
    sources = {name: getattr(arguments, option) for name, option in options.items()}
    for name, option in options.items():
        if not sources[name].is_file():
            parser.error(f"{sources[name]} does not exist. Name a file of {SOURCES[option][0]} with --{option}.")

    model = find_model(arguments.model)
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {name: prepare(WORKLOADS[name], model, sources[name], Path(scratch)) for name in timed}
        if "distill-lora" in jobs:
            jobs["distill-lora"] = replace(jobs["distill-lora"], teacher=find_model(arguments.teacher))
        peaks = peaks_here()
        ours, theirs = take_turns(jobs, peaks)
        table = [compare(name, jobs[name], ours, theirs.get(name), peaks) for name in names]

    peers = f"TRL {version('trl')}, PyTorch {version('torch')}, llama-cpp-python {llama_cpp.VERSION}"
    rates = f"{peaks.gflops:.0f} GFLOP/s in {'bf16' if peaks.in_bf16 else 'fp32'}, {peaks.gigabytes:.0f} GB/s"
    print(f"\n{THREADS} cores, {rates}; {peers}\n")
    for cells in [table[0].keys(), ["---"] * len(table[0]), *(row.values() for row in table)]:
        print(f"| {' | '.join(cells)} |")
    sys.exit(any(MISSED in row["Goal"] or row["Same work"].startswith(NOT_SAME) for row in table))


main()
