"""A job's keys, given to LLaMA-Factory and to Burnish."""

import contextlib
import io
import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import transformers
from llamafactory.data import get_dataset, get_template_and_fix_tokenizer
from llamafactory.hparams import get_train_args
from llamafactory.model import load_tokenizer
from llamafactory.train.tuner import run_exp

from common.program import burnish, logged

Keys = dict[str, Any]
Row = dict[str, Any]
UNSCORED = -100


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    datasets.disable_progress_bars()
    transformers.logging.disable_progress_bar()
    with contextlib.redirect_stdout(io.StringIO()):
        yield


def complete(keys: Keys, scratch: Path) -> Keys:
    usual = {"do_train": True, "overwrite_output_dir": True, "overwrite_cache": True, "disable_tqdm": True}
    return usual | {"output_dir": str(scratch / "theirs"), "cache_dir": str(scratch / "cache")} | keys


def example(ids: list[int], labels: list[int]) -> Row:
    return {"input_ids": ids, "loss_mask": [int(at > 0 and label != UNSCORED) for at, label in enumerate(labels)]}


def unpacked(row: Row) -> Row:
    """A packed row without its padding. No example's first token is a target."""
    ids, numbers = row["input_ids"], row["attention_mask"]
    lengths = [numbers.count(number) for number in range(1, max(numbers) + 1)]
    labels = [
        UNSCORED if place == 0 else label for place, label in zip(row["position_ids"], row["labels"], strict=True)
    ]
    return example(ids[: sum(lengths)], labels[: sum(lengths)]) | ({"seq_lengths": lengths} if lengths[1:] else {})


def as_inspected(row: Row, keys: Keys) -> Row:
    stage = keys.get("stage", "sft")
    if stage in ("dpo", "rm"):
        sides = {side: (row[f"{side}_input_ids"], row[f"{side}_labels"]) for side in ("chosen", "rejected")}
        if stage == "rm":
            sides = {side: (ids, [UNSCORED] * (len(ids) - 1) + ids[-1:]) for side, (ids, _) in sides.items()}
        return {side: example(*parts) for side, parts in sides.items()}
    if stage == "ppo":
        return example(row["input_ids"], [UNSCORED] * len(row["input_ids"]))
    if keys.get("neat_packing"):
        return unpacked(row)
    label = {"label": row["kto_tags"]} if stage == "kto" else {}
    return example(row["input_ids"], row["labels" if "labels" in row else "input_ids"]) | label


def without_stray_eos(row: Row, stops: list[int]) -> Row:
    """Under efficient_eos, a later turn's first token is labelled as EOS. Burnish keeps that only for a stop word."""
    if "labels" not in row or len(row["labels"]) != len(row["input_ids"]):
        return row
    pairs = zip(row["input_ids"], row["labels"], strict=True)
    return row | {"labels": [label if label == token or token in stops else UNSCORED for token, label in pairs]}


def their_rows(keys: Keys, scratch: Path) -> list[Row]:
    """In the form of `burnish inspect`."""
    with quiet():
        model, data, training, tuning, _ = get_train_args(complete(keys, scratch))
        parts = load_tokenizer(model)
        template = get_template_and_fix_tokenizer(parts["tokenizer"], data)
        rows = get_dataset(template, model, data, training, "rm" if tuning.stage == "dpo" else tuning.stage, **parts)
    stops = template.get_stop_token_ids(parts["tokenizer"])
    return [as_inspected(without_stray_eos(row, stops), keys) for row in rows["train_dataset"]]


def their_steps(keys: Keys, scratch: Path) -> list[Row]:
    shutil.rmtree(scratch / "theirs", ignore_errors=True)
    with quiet():
        run_exp(complete(keys, scratch))
    history = json.loads((scratch / "theirs" / "trainer_state.json").read_text())["log_history"]
    return [{key: line[key] for key in ("loss", "grad_norm", "learning_rate")} for line in history if "loss" in line]


def run_ours(command: str, keys: Keys, scratch: Path) -> list[Row]:
    job = scratch / "job.yaml"
    job.write_text(json.dumps(complete(keys, scratch) | {"output_dir": str(scratch / "ours")}, indent=1))
    return burnish(command, {"config": job})


def our_steps(keys: Keys, scratch: Path) -> list[Row]:
    run_ours("train", keys, scratch)
    return logged(scratch / "ours")
