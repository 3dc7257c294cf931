"""Compares `burnish inspect sft` with the data set that TRL prepares: token ids, targets, truncation and packing."""

import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from pathlib import Path
from typing import Any

import datasets
import transformers
from trl import SFTConfig, SFTTrainer

from common.json_lines import read_rows, write_rows
from common.paths import SAMPLES
from common.program import burnish

Json = dict[str, Any]
# The token ids of a row, and 1 for each that is a target.
Tokens = tuple[list[int], list[int]]

# More than the 1,000 examples that TRL packs at a time.
ROWS = 1100


def read_lines(name: str) -> list[Json]:
    return read_rows(SAMPLES / "datasets" / name)[:ROWS]


def texts() -> list[Json]:
    return [{"text": f"{row['question']}\n{row['answer']}"} for row in read_lines("gsm8k/test.jsonl")]


def completions() -> list[Json]:
    """The prompts end in a space, which merges with the completion's first word."""
    return [{"prompt": f"{row['question']} ", "completion": row["answer"]} for row in read_lines("gsm8k/test.jsonl")]


def chats() -> list[Json]:
    return [{"messages": row["messages"]} for row in read_lines("mtbench101/messages.jsonl")]


def chat_completions() -> list[Json]:
    return [{"prompt": row["messages"][:-1], "completion": row["messages"][-1:]} for row in chats()]


def chats_with_tools() -> list[Json]:
    """Real tool schemas, as JSON text, over the first question of each of their chats.

    TRL writes a bare function as it stands, and Burnish as OpenAI wraps it; `tool_calls` checks that.
    """
    rows = json.loads((SAMPLES / "datasets/llamafactory/glaive_toolcall_en_demo.json").read_text(encoding="utf-8"))
    return [
        {
            "messages": [{"role": "user", "content": row["conversations"][0]["value"]}],
            "tools": json.dumps([{"type": "function", "function": tool} for tool in json.loads(row["tools"] or "[]")]),
            "chat_template_kwargs": {"enable_thinking": False},
        }
        for row in rows
    ]


@dataclass
class Case:
    tokenizer: str
    rows: Callable[[], list[Json]]
    options: Json = field(default_factory=dict)


def template(name: str) -> Json:
    return {"chat_template_path": str(SAMPLES / "templates" / f"{name}.jinja")}


CASES = [
    Case("gpt2", texts, {"max_length": 128}),
    Case("gpt2", completions, {"max_length": 64}),
    Case("gpt2", completions, {"max_length": 64, "truncation_mode": "keep_end", "completion_only_loss": False}),
    Case("gpt2", completions, {"max_length": 100, "packing": True}),
    Case("gpt2", completions, {"max_length": 100, "packing": True, "packing_strategy": "bfd_split"}),
    Case("gpt2", texts, {"max_length": 100, "packing": True, "packing_strategy": "wrapped"}),
    Case("llama2", completions),
    Case("mistral-32000", chats, {"max_length": None}),
    Case("mistral-v0.3", chat_completions),
    Case("qwen2.5", chats, {"assistant_only_loss": True, "packing": True, **template("qwen2_5")}),
    Case("qwen2.5", chat_completions, {"assistant_only_loss": True, "max_length": 256, **template("qwen2_5")}),
    Case("qwen2.5", texts, {"eos_token": "<|endoftext|>"}),
    Case("qwen3", chat_completions, template("qwen3")),
    Case("qwen3", chats, {"assistant_only_loss": True, **template("qwen3_instruct_2507")}),
    Case("qwen3", chats_with_tools, template("qwen3")),
]


def reference_tokenizer(folder: Path) -> Any:
    """The pipeline that tokenizer.json declares, which transformers' model classes would partly replace."""
    if (folder / "tokenizer.json").exists():
        return transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    return transformers.AutoTokenizer.from_pretrained(folder)


def smallest_config(tokenizer: Any) -> Any:
    """A trainer needs a model, even to prepare rows."""
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return transformers.LlamaConfig(vocab_size=len(tokenizer), num_labels=1, **sizes)


def prepared_by_trl(case: Case, folder: Path, rows: list[Json], scratch: Path) -> list[Tokens]:
    tokenizer = reference_tokenizer(folder)
    trainer = SFTTrainer(
        model=transformers.LlamaForCausalLM(smallest_config(tokenizer)),
        args=SFTConfig(output_dir=str(scratch), use_cpu=True, bf16=False, report_to="none", **case.options),
        train_dataset=datasets.Dataset.from_list(rows),
        processing_class=tokenizer,
    )
    scored = (scored_examples(row, case, tokenizer) for row in trainer.train_dataset)
    return [row for row in scored if row[0]]


def scored_examples(row: Json, case: Case, tokenizer: Any) -> Tokens:
    """A row of TRL's, with the differences applied that docs/data.md lists, and no example's first token a target."""
    ids, labels, eos = row["input_ids"], row["labels"], tokenizer.eos_token_id
    if case.options.get("assistant_only_loss"):
        for at in range(1, len(ids)):
            if ids[at - 1] == eos and tokenizer.decode(ids[at]) == "\n":
                labels[at] = -100
    ends = list(accumulate(row.get("seq_lengths", [len(ids)])))
    if case.options.get("packing_strategy") == "wrapped":
        ends = sorted({at + 1 for at, token in enumerate(ids) if token == eos} | {len(ids)})
    kept: Tokens = ([], [])
    for begin, end in zip([0, *ends], ends, strict=False):
        mask = [0] + [int(label != -100) for label in labels[begin + 1 : end]]
        if any(mask):
            kept[0].extend(ids[begin:end])
            kept[1].extend(mask)
    return kept


def prepared_by_burnish(case: Case, folder: Path, rows: list[Json], scratch: Path) -> list[Tokens]:
    file = scratch / "rows.jsonl"
    write_rows(file, rows)
    options = {"model_name_or_path": folder, "dataset_name": file, **case.options}
    return [(row["input_ids"], row["loss_mask"]) for row in burnish("inspect sft", options)]


def check(case: Case) -> bool:
    rows = case.rows()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        folder = SAMPLES / "tokenizers" / case.tokenizer
        expected = prepared_by_trl(case, folder, rows, scratch)
        found = prepared_by_burnish(case, folder, rows, scratch)

    differing = [(ours, theirs) for ours, theirs in zip_longest(found, expected) if ours != theirs]
    options = " ".join(f"{name}={Path(str(value)).name}" for name, value in case.options.items())
    print(
        f"{case.tokenizer} {case.rows.__name__} {options}: {len(differing)} of {len(expected)} rows differ", flush=True
    )
    if differing:
        ours, theirs = (list(zip(*(row or ([], [])), strict=True)) for row in differing[0])
        at = next(at for at, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b)
        print(f"  first from token {at} on, as (id, target): ours {ours[at : at + 8]}, TRL's {theirs[at : at + 8]}")
    return not differing


def main() -> None:
    if not SAMPLES.is_dir():
        print(f"skipped: there are no samples in {SAMPLES}")
        return
    datasets.disable_progress_bars()
    transformers.logging.set_verbosity_error()
    logging.getLogger("trl").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", FutureWarning)
    if not all([check(case) for case in CASES]):
        sys.exit("rows differ from TRL's")
