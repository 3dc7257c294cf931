"""What makes every rollout of `tools-lora` three turns of one length, though its model knows no tools."""

import json
from pathlib import Path

TURNS = 3
# ChatML, with a line for each tool.
CHAT_TEMPLATE = """\
{%- for tool in tools or [] %}{{ "<|im_start|>system\\n" ~ tool | tojson ~ "<|im_end|>\\n" }}{% endfor %}
{%- for message in messages %}
  {{- "<|im_start|>" ~ message.role ~ "\\n" ~ message.content }}
  {%- for call in message.tool_calls or [] %}
    {{- call.function.name ~ " " ~ call.function.arguments | tojson }}
  {%- endfor %}
  {{- "<|im_end|>\\n" }}
{%- endfor %}
{%- if add_generation_prompt %}{{ "<|im_start|>assistant\\n" }}{% endif %}"""
# Any reply is a call.
CALL = {"type": "function", "function": {"name": "look_up", "arguments": {"query": "{content}"}}}
RESPONSE_TEMPLATE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<|im_start|>assistant\n",
    "fields": {"tool_calls": {"close": "<|im_end|>", "repeats": True, "transform": CALL}},
}


def look_up(query: str) -> str:
    """Finds a note.

    Args:
        query: What it should be about.
    """
    return "No note says more about that than the question does."


def write_model(model: Path, folder: Path) -> Path:
    folder.mkdir()
    for file in model.iterdir():
        if file.name not in ("tokenizer_config.json", "chat_template.jinja"):
            (folder / file.name).symlink_to(file)
    config = json.loads((model / "tokenizer_config.json").read_text())
    config |= {"chat_template": CHAT_TEMPLATE, "response_template": RESPONSE_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def settings(model: Path, tokens: int) -> dict[str, object]:
    """For rollouts that draw so many tokens. A turn ends as soon as it may."""
    end = json.loads((model / "config.json").read_text())["eos_token_id"]
    return {
        "max_tool_calling_iterations": TURNS - 1,
        "max_completion_length": tokens + 24 * TURNS,
        "generation_kwargs": {"min_new_tokens": tokens // TURNS - 1, "sequence_bias": [[[end], 100.0]]},
    }
