"""Writes tests/golden/templates.jsonl: snippets of Jinja, each with what transformers makes of it (null: it fails)."""

from typing import Any

from common.json_lines import write_rows
from common.paths import GOLDEN
from golden._snippets import SNIPPETS
from peers.template_reference import render

CHAT: dict[str, Any] = {
    "messages": [
        {"role": "system", "content": " Be brief.\n"},
        {"role": "user", "content": "Grüße, 世界 🙂", "name": None},
        {"role": "assistant", "content": "Hello.", "reasoning": "A greeting."},
    ],
    "variables": {
        "nested": {"b": [1, 2.0, None, True], "a": {"é": "\"q\" 'r'\n\u0001\u200b🙂"}, "empty": [], "items": {}},
        "people": [
            {"name": "bo", "age": 30},
            {"name": "Al", "age": 41, "pet": {"kind": "cat"}},
            {"name": "cy", "age": 30},
        ],
        "wide": 2**64 - 1,
    },
}


def main() -> None:
    """The first line holds the chat that all snippets are rendered with."""
    lines = [CHAT]
    for topic, sources in SNIPPETS.items():
        for source in sources:
            text = render(source, CHAT["messages"], None, CHAT["variables"], False)
            if (text is None) != (topic == "failures"):
                raise ValueError(f"{source!r} is under {topic!r}, but gives {text!r}")
            lines.append({"topic": topic, "template": source, "text": text})
    GOLDEN.mkdir(exist_ok=True)
    write_rows(GOLDEN / "templates.jsonl", lines)
