"""A model and rows that stand in for those which a recipe names."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from common.paths import SAMPLES

Keys = dict[str, Any]

# The sample config whose modules are named like those of a model. The first pattern that matches holds.
CONFIGS = {
    r"gemma-3-(4|12|27)b": "gemma-3-4b-it",
    r"gemma-3-": "gemma-3-1b-it",
    r"gemma-4-26b": "gemma-4-26B-A4B",
    r"gemma-4": "gemma-4-E2B-it",
    r"gpt-oss": "gpt-oss-20b",
    r"mixtral": "Mixtral-8x7B",
    r"qwen3-next": "Qwen3-Next-80B-A3B",
    r"qwen3\.5-.*-a\d": "Qwen3.5-35B-A3B",
    r"qwen3\.5": "Qwen3.5-0.8B",
    r"qwen.*-a\d": "Qwen3-30B-A3B",
    r"deepseek-v|glm-4\.7-flash": "DeepSeek-V3",
    r"phi-3": "Phi-3-mini-128k-instruct",
    r"": "Llama-3-8B",
}


def model_like(name: str, scratch: Path) -> str:
    """A folder without weights, which is all that a plan needs."""
    sample = next(config for pattern, config in CONFIGS.items() if re.search(pattern, name.lower()))
    folder = scratch / sample
    if not folder.exists():
        shutil.copytree(SAMPLES / "tokenizers" / "qwen3", folder)
        config = json.loads((SAMPLES / "configs" / sample / "config.json").read_text())
        text = config.get("text_config", config)
        text["vocab_size"] = max(text.get("vocab_size", 262_144), 151_936)
        config.pop("quantization_config", None)
        (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


def write_rows(scratch: Path, row: Keys, count: int = 400) -> str:
    """A folder whose two splits have this row many times, each with another number in place of #."""
    folder = scratch / f"rows-{len(list(scratch.glob('rows-*')))}"
    folder.mkdir()
    for split, first in (("train", 0), ("test", count)):
        lines = [json.dumps(row).replace("#", str(first + number)) + "\n" for number in range(count)]
        (folder / f"{split}.jsonl").write_text("".join(lines))
    return str(folder)


def chat(answer: str = "It is #.", role: str = "role", content: str = "content") -> list[Keys]:
    return [{role: "user", content: "What is #?"}, {role: "assistant", content: answer}]


def row_for(entry: Keys, job: Keys) -> Keys:
    """In the form that an entry of Axolotl's describes."""
    kind = str(entry.get("type") or "")
    names = entry.get("message_property_mappings") or {}
    role = entry.get("message_field_role") or names.get("role", "role")
    content = entry.get("message_field_content") or names.get("content", "content")
    question, answer = chat(role=role, content=content)
    if kind == "chat_template":
        return {entry.get("field_messages", "messages"): [question, answer]}
    if kind == "chat_template.default":
        rejected = answer | {content: "No idea."}
        return {entry.get("field_messages", "messages"): [question], "chosen": answer, "rejected": rejected}
    if job.get("rl") == "kto":
        return {"prompt": "What is #?", "completion": "It is #.", "label": True}
    if job.get("rl") or job.get("reward_model"):
        return {"prompt": "What is #?", "input": "What is #?", "system": "", "chosen": "It is #.", "rejected": "No."}
    if kind.startswith("alpaca"):
        return {"instruction": "What is this?", "input": "#", "output": "It is #."}
    return {entry.get("field") or entry.get("text_column") or "text": "The number # comes before the next."}
