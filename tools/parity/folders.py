"""Builds seeded random folders, and compares the rows of each split and slice with those of `datasets.load_dataset`.

BURNISH_FOLDERS and BURNISH_FOLDERS_SEED set how many folders, and the seed of the first.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import datasets

from common.json_lines import write_rows
from common.paths import BIN, GOLDEN
from common.program import burnish
from parity._folder_maker import Folder, make_folder, some_slice

# So many cases also go through the program itself, from its options to its tokens.
WHOLE_RUNS = 40


@dataclass
class Case:
    seed: int
    entry: dict[str, Any]
    texts: list[str]
    # The files that a message must name.
    left_out: set[str]


def cases_of(folder: Folder, seed: int, cache: Path) -> list[Case]:
    """Empty for a folder that `datasets` refuses, such as one whose splits have different formats."""

    def load(split: str | None) -> Any:
        return datasets.load_dataset(str(folder.path), split=split, cache_dir=str(cache), **folder.arguments)

    try:
        splits = {str(name): list(rows["text"]) for name, rows in load(None).items()}
    except (ValueError, FileNotFoundError, StopIteration, datasets.exceptions.DatasetsError):
        return []
    cases = []
    entry = {"path": str(folder.path)} | folder.arguments
    is_plain = True
    for split, texts in splits.items():
        # `datasets` reads a file once for each of its patterns that fits.
        kept = [text for text in dict.fromkeys(texts) if folder.files[text] not in folder.extras]
        is_plain = is_plain and kept == texts
        named = {Path(folder.files[text]).name for text in texts if folder.files[text] in folder.extras}
        if kept:
            cases.append(Case(seed, entry | {"split": split}, kept, named))
    if is_plain:
        first, second = (some_slice(folder.chance.choice(list(splits)), folder.chance) for _ in range(2))
        sizes = {split: len(texts) for split, texts in splits.items()}
        # `datasets` gives a slice that ends before it starts all the rows from that start on.
        bounds = datasets.ReadInstruction.from_spec(f"{first}+{second}").to_absolute(sizes)
        is_reversed = any(part.to < part.from_ for part in bounds)
        for split in ("all",) if is_reversed else (first, f"{first}+{second}", "all"):
            try:
                texts = list(load(split)["text"])
            except ValueError:
                texts = []
            cases.append(Case(seed, entry | {"split": split}, texts, set()))
    return cases


def faults_in_rows(cases: list[Case]) -> list[str]:
    questions = "".join(json.dumps(case.entry) + "\n" for case in cases)
    run = subprocess.run([BIN / "rows_probe"], input=questions, capture_output=True, text=True, check=True)
    faults = []
    for case, line in zip(cases, run.stdout.splitlines(), strict=True):
        answer = json.loads(line)
        texts = [row["text"] for row in answer["rows"]]
        warned = " ".join(message for message in answer["messages"] if "Left out" in message)
        is_refused_rightly = (
            "no rows in that slice" in answer.get("error", "") if not case.texts else "error" not in answer
        )
        if texts != case.texts or not is_refused_rightly or any(name not in warned for name in case.left_out):
            faults.append(
                f"seed {case.seed}, {case.entry}: {len(texts)} rows for {len(case.texts)}. {answer | {'rows': ''}}"
            )
    return faults


def faults_in_tokens(cases: list[Case], scratch: Path) -> list[str]:
    def tokens(options: dict[str, Any]) -> list[list[int]]:
        lines = burnish("inspect sft", {"model_name_or_path": GOLDEN / "models/tokenizer"} | options)
        return [line["input_ids"] for line in lines]

    faults = []
    for case in cases:
        write_rows(scratch / "expected.jsonl", [{"text": text} for text in case.texts])
        names = {"path": "dataset_name", "name": "dataset_config", "split": "dataset_train_split"}
        has_flags = case.entry.keys() <= names.keys()
        options = (
            {names[key]: value for key, value in case.entry.items()}
            if has_flags
            else {"datasets": json.dumps(case.entry)}
        )
        if tokens(options) != tokens({"dataset_name": scratch / "expected.jsonl"}):
            faults.append(f"seed {case.seed}, {case.entry}: `inspect` shows other rows")
    return faults


def main() -> None:
    warnings.simplefilter("ignore")
    datasets.disable_progress_bars()
    datasets.logging.set_verbosity(datasets.logging.CRITICAL)
    count, first = int(os.environ.get("BURNISH_FOLDERS", 300)), int(os.environ.get("BURNISH_FOLDERS_SEED", 0))
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        cases = []
        for seed in range(first, first + count):
            cases += cases_of(make_folder(scratch / f"set{seed}", seed), seed, scratch / "cache")
        folders = len({case.seed for case in cases})
        faults = faults_in_rows(cases)
        print(f"{len(cases)} splits and slices of {folders} folders: {len(faults)} differ.", flush=True)
        if folders < count / 2:
            faults.append(f"`datasets` opens only {folders} of {count} folders, so too little is compared")
        if not faults:
            faults = faults_in_tokens([case for case in cases if case.texts][:WHOLE_RUNS], scratch)
    if faults:
        sys.exit("\n".join(faults))
