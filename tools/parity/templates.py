"""Compares chat templates with transformers: the sample files, the sample tokenizers' own, and those that TRL ships."""

import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from common.paths import BIN, SAMPLES
from parity._chats import Chat, dataset_chats, written_chats
from peers.template_reference import SPECIAL_TOKENS, generation_spans, render

Span = tuple[int, int]

# The tokens on which the sample templates' models stop.
STOPS = (
    *("<|im_end|>", "<|eot_id|>", "<end_of_turn>", "<|END_OF_TURN_TOKEN|>", "<｜end▁of▁sentence｜>", "<|end|>"),
    *("<|return|>", "<|call|>", "<|user|>", "<|observation|>", "<|system|>", SPECIAL_TOKENS["eos_token"]),
)


@dataclass(frozen=True)
class Template:
    name: str
    source: str
    is_sample: bool
    # Where Burnish reads it from, when it is a tokenizer's own.
    folder: Path | None = None

    @property
    def has_markers(self) -> bool:
        return re.search(r"\{%-?\s*generation\s*-?%\}", self.source) is not None


def all_templates() -> Iterator[Template]:
    for file in sorted((SAMPLES / "templates").glob("*.jinja")):
        yield Template(file.name, file.read_text(), is_sample=True)
    for file in sorted(SAMPLES.glob("tokenizers/*/tokenizer_config.json")):
        if source := json.loads(file.read_bytes()).get("chat_template"):
            yield Template(f"tokenizers/{file.parent.name}", source, is_sample=True, folder=file.parent)
    trl = next(folder for entry in sys.path if (folder := Path(entry, "trl", "chat_templates")).is_dir())
    for file in sorted(trl.glob("*.jinja")):
        yield Template(f"trl/{file.name}", file.read_text(), is_sample=False)


def reference(template: Template, chat: Chat) -> str | None:
    return render(template.source, chat.messages, chat.tools, chat.variables, chat.add_generation_prompt)


def ask_burnish(template: Template, chats: list[Chat]) -> list[dict[str, Any]]:
    choice = {"folder": str(template.folder)} if template.folder else {"template": template.source}
    requests = [{**choice, "special_tokens": SPECIAL_TOKENS}, *map(asdict, chats)]
    lines = "".join(json.dumps(request) + "\n" for request in requests).encode()
    output = subprocess.run([BIN / "render_probe"], input=lines, stdout=subprocess.PIPE, check=True).stdout
    loaded, *replies = map(json.loads, output.splitlines())
    return [loaded] * len(chats) if "error" in loaded else replies


def in_characters(text: str, spans: list[Span]) -> list[Span]:
    data = text.encode()
    return [(len(data[:begin].decode()), len(data[:end].decode())) for begin, end in spans]


def label_faults(text: str, spans: list[Span]) -> Iterator[str]:
    for label in re.finditer(r"@(assistant|user|system|tool|document)\w*@", text):
        if any(begin <= label.start() < end for begin, end in spans) != (label[1] == "assistant"):
            yield f"{label[0]} is on the wrong side"


def boundary_faults(template: Template, chat: Chat, text: str, spans: list[Span]) -> Iterator[str]:
    """Wherever transformers' rendering of the start of a chat is also the start of its text, that fixes a boundary."""
    turns = [index for index, message in enumerate(chat.messages) if message["role"] == "assistant"]
    if len(spans) != len(turns):
        if chat.name != "assistant twice":
            yield f"{len(spans)} spans for {len(turns)} turns"
        return
    for index, (begin, end) in zip(turns, spans, strict=True):
        prompt = reference(template, replace(chat, messages=chat.messages[:index], add_generation_prompt=True))
        if prompt and text.startswith(prompt) and begin != len(prompt):
            yield f"starts at {text[begin:][:30]!r}, but the prompt ends before {text[len(prompt) :][:30]!r}"
        whole = reference(template, replace(chat, messages=chat.messages[: index + 1], add_generation_prompt=False))
        if whole and text.startswith(whole):
            gap = text[min(end, len(whole)) : max(end, len(whole))].strip()
            # Some templates write the generation prompt whether or not they are asked to.
            is_prompt = end < len(whole) and prompt is not None and prompt.rstrip().endswith(gap)
            if gap and gap not in STOPS and not is_prompt:
                yield f"ends {gap[:60]!r} away from the end of the turn"
        # These two end a turn only when something follows it.
        may_be_open = template.name in ("glm4moe.jinja", "qwen1.5.jinja") and index + 1 in (len(chat.messages), *turns)
        if template.is_sample and not text[begin:end].endswith(STOPS) and not may_be_open:
            yield f"ends with {text[begin:end][-30:]!r}"


def span_faults(template: Template, chat: Chat, reply: dict[str, Any]) -> list[str]:
    spans = in_characters(reply["text"], reply["spans"])
    if not template.has_markers:
        return [*label_faults(reply["text"], spans), *boundary_faults(template, chat, reply["text"], spans)]
    marked = generation_spans(template.source, chat.messages, chat.tools, chat.variables, chat.add_generation_prompt)
    return [] if spans == marked else [f"spans {spans}, but the markers give {marked}"]


def main() -> None:
    if not SAMPLES.is_dir():
        print(f"skipped: {SAMPLES} is absent")
        return
    written, rows = written_chats(), dataset_chats()
    counts: Counter[str] = Counter()
    seconds: dict[str, list[float]] = {"transformers": [], "Burnish": [], "Burnish with spans": []}
    for template in all_templates():
        counts["templates"] += 1
        chats = written + rows if template.is_sample else written
        for chat, reply in zip(chats, ask_burnish(template, chats), strict=True):
            start = time.perf_counter()
            expected = reference(template, chat)
            if chat.name == "mtbench101" and "spans" in reply:
                seconds["transformers"].append(time.perf_counter() - start)
                seconds["Burnish"].append(reply["seconds"])
                seconds["Burnish with spans"].append(reply["span_seconds"])
            faults = []
            if reply.get("text") != expected:
                faults = [f"gives {reply.get('text', reply.get('error'))!r}, not {expected!r}"]
            elif "span_error" in reply:
                print(f"{template.name}, {chat.name}: {reply['span_error']}")
                counts["spans refused"] += 1
            elif expected is not None:
                faults = span_faults(template, chat, reply)
                counts["spans checked"] += len(reply["spans"])
            counts["chats"] += 1
            counts["refused by both"] += expected is None and not faults
            counts["mismatches"] += bool(faults)
            for fault in faults:
                print(f"MISMATCH {template.name}, {chat.name}: {fault}")
    print(", ".join(f"{name}: {count:,}" for name, count in counts.items()))
    print("µs per mtbench101 chat:", ", ".join(f"{k} {sum(v) / len(v) * 1e6:.1f}" for k, v in seconds.items()))
    if counts["mismatches"]:
        sys.exit("chat templates differ from transformers")
