"""Makes pairs and prompts of labelled film reviews: python prepare.py REVIEWS OUTPUT

REVIEWS is a folder with train.tsv and dev.tsv, whose columns are Sentiment (Positive or Negative) and Text.
"""

import csv
import json
import random
import sys
from pathlib import Path

PAIR_WORDS, PROMPT_WORDS, HELD_OUT_PROMPTS = 40, 6, 96


def write(file: Path, rows: list[dict[str, str]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


reviews, output = map(Path, sys.argv[1:])
for source, split in (("train", "train"), ("dev", "test")):
    with (reviews / f"{source}.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    random.Random(0).shuffle(rows)
    words = [(row["Sentiment"], row["Text"].replace("<br />", " ").split()) for row in rows]
    liked, disliked = (
        [" ".join(text[:PAIR_WORDS]) for label, text in words if label == wanted] for wanted in ("Positive", "Negative")
    )
    pairs = [{"prompt": "", "chosen": good, "rejected": bad} for good, bad in zip(liked, disliked, strict=False)]
    prompts = [{"prompt": " ".join(text[:PROMPT_WORDS])} for _, text in words]
    write(output / "pairs" / f"{split}.jsonl", pairs)
    write(output / "prompts" / f"{split}.jsonl", prompts[:HELD_OUT_PROMPTS] if split == "test" else prompts)
