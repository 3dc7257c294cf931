"""`burnish inspect reward|dpo|kto` against the rows that TRL prepares and collates, on public data sets."""

import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import Any

import transformers

from common.bounds import Verdict
from common.json_lines import write_rows
from common.paths import SAMPLES
from common.program import burnish
from parity.rows import Case, Json, read_lines, reference_tokenizer, smallest_config, template
from peers import trl_trainers
from peers.preference.rows import implicit, turn

SIDES = ("chosen", "rejected")


def chats() -> list[Json]:
    return read_lines("llmbar/mtbench_preference.jsonl") + read_lines("llmbar/natural_preference.jsonl")


def texts() -> list[Json]:
    """The prompts end in a space, which merges with an answer's first word."""
    return [{name: turns[0]["content"] + " " * (name == "prompt") for name, turns in row.items()} for row in chats()]


def implicit_chats() -> list[Json]:
    return implicit(chats())


def implicit_texts() -> list[Json]:
    return implicit(texts())


def margins() -> list[Json]:
    return [row | {"margin": at / 4 - 9.125} for at, row in enumerate(chats())]


def solutions() -> list[Json]:
    return read_lines("gsm8k/kto_model_solutions.jsonl")


def chat_solutions() -> list[Json]:
    return [
        row | {"prompt": turn("user", row["prompt"]), "completion": turn("assistant", row["completion"])}
        for row in solutions()
    ]


CASES = {
    "reward": [
        Case("qwen2.5", margins, template("qwen2_5")),
        Case("mistral-v0.3", implicit_chats, {"max_length": 300}),
        Case("llama2", texts),
    ],
    "dpo": [
        Case("qwen3", chats, template("qwen3")),
        Case("qwen2.5", chats, {"max_length": 128, **template("qwen2_5")}),
        Case("mistral-v0.3", implicit_chats, {"max_length": 200, "truncation_mode": "keep_end"}),
        Case("gpt2", texts),
        Case("llama2", implicit_texts),
    ],
    "kto": [
        Case("gpt2", solutions, {"max_length": 64}),
        Case("llama2", solutions),
        Case("qwen2.5", chat_solutions, template("qwen2_5")),
    ],
}


def sequences(batch: dict[str, Any]) -> list[Json]:
    found = [
        {"input_ids": ids[real].tolist()}
        for ids, real in zip(batch["input_ids"], batch["attention_mask"].bool(), strict=True)
    ]
    # A reward has no targets, and a first token never is one.
    for sequence, mask in zip(found, batch.get("completion_mask", []), strict=False):
        sequence["loss_mask"] = [0, *mask[1 : len(sequence["input_ids"])].tolist()]
    return found


def prepared_by_trl(method: str, case: Case, folder: Path, rows: list[Json], scratch: Path) -> list[Json]:
    tokenizer, options = reference_tokenizer(folder), dict(case.options)
    if file := options.pop("chat_template_path", None):
        tokenizer.chat_template = Path(file).read_text()
    config, arguments = smallest_config(tokenizer), {"processing_class": tokenizer}
    if method == "reward":
        model = transformers.LlamaForSequenceClassification(config)
    else:
        model, arguments["ref_model"] = transformers.LlamaForCausalLM(config), transformers.LlamaForCausalLM(config)
    # As rows for evaluation, which KTOTrainer does not shuffle.
    trainer = trl_trainers.make_trainer(method, model, options, scratch, rows[:40], rows, **arguments)
    prepared = []
    for row in trainer.eval_dataset:
        found = sequences(trainer.data_collator([row]))
        line = found[0] if method == "kto" else dict(zip(SIDES, found, strict=True))
        prepared.append(line | {key: row[key] for key in ("label", "margin") if key in row})
    return prepared


def prepared_by_burnish(method: str, case: Case, folder: Path, rows: list[Json], scratch: Path) -> list[Json]:
    write_rows(scratch / "rows.jsonl", rows)
    options = {"model_name_or_path": folder, "dataset_name": scratch / "rows.jsonl", **case.options}
    lines = burnish(f"inspect {method}", options)
    if method == "reward":
        return [line | {side: {"input_ids": line[side]["input_ids"]} for side in SIDES} for line in lines]
    return lines


def compare(verdict: Verdict) -> None:
    if not SAMPLES.is_dir():
        print(f"skipped: there are no samples in {SAMPLES}")
        return
    for method, cases in CASES.items():
        for case in cases:
            with tempfile.TemporaryDirectory() as scratch:
                inputs = (method, case, SAMPLES / "tokenizers" / case.tokenizer, case.rows(), Path(scratch))
                expected, found = prepared_by_trl(*inputs), prepared_by_burnish(*inputs)
            differing = sum(ours != theirs for ours, theirs in zip_longest(found, expected))
            verdict.add(f"{method} {case.tokenizer} {len(expected)} {case.rows.__name__}", {"differing": differing})
    verdict.end_group("rows")
