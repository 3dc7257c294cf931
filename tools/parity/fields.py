"""Puts a marker in every field of seeded rows, and finds it in the tokens or gets an error, under every stock template.

Each row is read by every method that takes its form. What the assistant says must also be among the targets.
"""

import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from common.json_lines import write_rows
from common.program import command_line

ROWS = 120
Row = dict[str, Any]


@dataclass
class Maker:
    """Makes one row, and notes where each of its markers must be."""

    dice: random.Random
    form: str
    # In the tokens; among the targets; and never among them.
    shown: list[str] = field(default_factory=list)
    trained: list[str] = field(default_factory=list)
    untrained: list[str] = field(default_factory=list)
    count: int = 0

    def maybe(self, chance: float = 0.3) -> bool:
        return self.dice.random() < chance

    def marker(self, *lists: list[str]) -> str:
        self.count += 1
        word = f"mk{self.count:03}q"
        for markers in lists:
            markers.append(word)
        return word

    def said(self, role: str, text: str) -> Row:
        if self.form == "sharegpt":
            speaker = {"user": "human", "assistant": "gpt", "tool": "observation", "developer": "system"}
            return {"from": speaker.get(role, role), "value": text}
        return {"role": role, "content": [{"type": "text", "text": text}] if self.maybe(0.2) else text}

    def answer(self, is_trained: bool, calls: bool) -> Row:
        place = [self.shown, self.trained if is_trained else self.untrained]
        # A template may drop the thought of an answer that is only context.
        thought = self.marker(*(place if is_trained else [self.untrained])) if self.maybe() else ""
        in_tags = thought and self.maybe(0.5)
        words = f"<think>\n{thought}\n</think>\n\n" if in_tags else ""
        message = self.said("assistant", words + ("" if calls and self.maybe(0.8) else self.marker(*place)))
        if thought and not in_tags:
            message[self.dice.choice(["reasoning_content", "reasoning", "thinking"])] = thought
        if calls:
            arguments = {"key": self.marker(*place), "more": {"inner": [self.marker(*place)]}}
            call = {"name": self.marker(*place), "arguments": json.dumps(arguments) if self.maybe() else arguments}
            older = self.maybe(0.2)
            message |= {"function_call": call} if older else {"tool_calls": [{"type": "function", "function": call}]}
        if self.maybe(0.03):
            message["remark"] = self.marker(self.shown)
        return message

    def row(self, method: str) -> Row:
        row: Row = {}
        messages = []
        if self.maybe():
            role, text = self.dice.choice(["column", "system", "developer"]), self.marker(self.shown, self.untrained)
            row |= {"system": text} if role == "column" else {}
            messages += [] if role == "column" else [self.said(role, text)]
        if has_tools := self.maybe():
            parameters = {"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}}
            tool = {"name": self.marker(self.shown), "description": "Looks.", "parameters": parameters}
            row["tools"] = [{"type": "function", "function": tool}] if self.maybe(0.5) else json.dumps([tool])
        turns = self.dice.randint(1, 3)
        for turn in range(turns):
            messages.append(self.said("user", self.marker(self.shown, self.untrained)))
            if turn + 1 == turns:
                break
            is_trained = method == "sft" and not self.maybe()
            weight = {} if is_trained or method != "sft" else {"weight": 0}
            if has_tools and self.maybe(0.6):
                messages.append(self.answer(is_trained, calls=True) | weight)
                messages.append(self.said("tool", self.marker(self.shown, self.untrained)))
            messages.append(self.answer(is_trained, calls=False) | weight)
        key = "conversations" if self.form == "sharegpt" else "messages"
        if method == "dpo":
            return row | {key: messages} | {side: self.answer(True, calls=False) for side in ("chosen", "rejected")}
        if method == "sft":
            messages.append(self.answer(True, calls=has_tools and self.maybe()))
        return row | {key: messages}


def write_tokenizer(folder: Path) -> Tokenizer:
    """A token for each byte, so that no marker shares one with its surroundings."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))
    return tokenizer


def make_row(method: str, seed: int) -> tuple[Row, Maker]:
    maker = Maker(random.Random(seed), "sharegpt" if seed % 3 == 0 else "openai", count=0)
    row = maker.row(method)
    # By this one, an inspected row is known.
    key = "conversations" if "conversations" in row else "messages"
    question = next(message for message in row[key] if message.get("role", message.get("from")) in ("user", "human"))
    row[key][row[key].index(question)] = json.loads(json.dumps(question).replace('q"', f'q row{seed:03}q"', 1))
    return row, maker


def faults_of(maker: Maker, examples: list[Row], tokenizer: Tokenizer) -> list[str]:
    text = "".join(tokenizer.decode(example["input_ids"]) for example in examples)
    pairs = (pair for example in examples for pair in zip(example["input_ids"], example["loss_mask"], strict=True))
    targets = tokenizer.decode([token for token, is_target in pairs if is_target])
    lost = [f"{marker} is lost" for marker in maker.shown if marker not in text]
    untrained = [f"{marker} is no target" for marker in maker.trained if marker not in targets]
    return lost + untrained + [f"{marker} is a target" for marker in maker.untrained if marker in targets]


def check(template: Path, method: str, folder: Path, tokenizer: Tokenizer, counts: Counter[str]) -> None:
    made = [make_row(method, seed) for seed in range(ROWS)]
    write_rows(folder / "rows.jsonl", [row for row, _ in made])
    (folder / "chat_template.jinja").write_text(template.read_text())
    options = {"model_name_or_path": folder, "dataset_name": folder / "rows.jsonl", "skip_bad_rows": True}
    options |= {"max_length": 100_000} | ({"assistant_only_loss": True} if method == "sft" else {})
    run = subprocess.run(command_line(f"inspect {method}", options), capture_output=True, text=True)
    if run.returncode not in (0, 2):
        sys.exit(f"{template.name}, {method}: {run.stderr}")
    lines = [json.loads(line) for line in run.stdout.splitlines()]
    skipped = re.search(r"Skipped (\d+) bad row", run.stderr)
    refused = ROWS if run.returncode == 2 else int(skipped[1]) if skipped else 0
    faults = [] if len(lines) + refused == ROWS else [f"{len(lines)} rows were read, and {refused} refused"]
    for line in lines:
        examples = [line["chosen"], line["rejected"]] if method == "dpo" else [line]
        found = re.search(r"row(\d{3})q", tokenizer.decode(examples[0]["input_ids"]))
        row, maker = made[int(found[1])] if found else ({}, None)
        wrong = faults_of(maker, examples, tokenizer) if maker else ["a question is lost"]
        faults += [f"{', '.join(wrong)} in {json.dumps(row)}"] if wrong else []
    counts.update(read=len(lines), refused=refused, faults=len(faults))
    if faults:
        print(f"FAIL {template.name}, {method}, {len(faults)} rows: {faults[0]}", flush=True)


def main() -> None:
    trl = find_spec("trl")
    templates = sorted(Path(str(trl and trl.origin)).parent.glob("chat_templates/*.jinja"))
    # The others are TRL's own rewrites, whose generation blocks decide the targets.
    templates = [template for template in templates if "_training" not in template.name]
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = write_tokenizer(Path(scratch))
        for template in templates:
            for method in ("sft", "dpo", "grpo"):
                check(template, method, Path(scratch), tokenizer, counts)
    print(f"{len(templates)} templates: {counts['read']} rows read whole, {counts['refused']} refused")
    if counts["faults"] or counts["read"] < counts["refused"]:
        sys.exit(f"{counts['faults']} rows lost a field, or most rows were refused")
