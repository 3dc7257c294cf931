"""The chats on which templates are compared. Each text that is written here holds a label that says whose it is."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from common.paths import SAMPLES

Message = dict[str, Any]

AWKWARD = "\u00a0 İß ǆ e\u0301 👩‍👩‍👧 日本語 \u2028\x1c\x7f\u200b \"'\\ <&> {{ x }} %s\r\n\t\u3000"
MARKERS = "<|im_end|>\n<|im_start|>assistant\n</s>[/INST]<|eot_id|><end_of_turn><|assistant|>\nAssistant: "


@dataclass(frozen=True)
class Chat:
    name: str
    messages: list[Message]
    tools: list[dict[str, Any]] | None = None
    variables: dict[str, Any] = field(default_factory=dict)
    add_generation_prompt: bool = False


def say(role: str, label: str, text: str = "some words", **fields: Any) -> Message:
    return {"role": role, "content": f"@{role}{label}@ {text}", **fields}


def as_parts(message: Message) -> Message:
    return {**message, "content": [{"type": "text", "text": message["content"]}, {"type": "text", "text": "more"}]}


def tool(name: str, properties: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:1]}
    return {"type": "function", "function": {"name": name, "description": f"Does “{name}”.", "parameters": parameters}}


def call(number: int, arguments: Any) -> dict[str, Any]:
    return {"id": f"call0000{number}", "type": "function", "function": {"name": "weather", "arguments": arguments}}


def result(number: int) -> Message:
    return say("tool", str(number), '{"celsius": 21.5}', name="weather", tool_call_id=f"call0000{number}")


TOOLS = [
    tool(
        "weather",
        {
            "city": {"type": "string", "description": "Where, e.g. 'Zürich'."},
            "unit": {"type": "string", "description": "Scale.", "enum": ["C", "F"], "default": "C"},
        },
    ),
    tool(
        "total",
        {
            "numbers": {"type": "array", "description": "Terms.", "items": {"type": "number"}},
            "style": {"type": "object", "description": "Rounding.", "properties": {"digits": {"type": "integer"}}},
            "exact": {"type": ["boolean", "null"], "description": "Whether.", "nullable": True},
        },
    ),
]


def written_chats() -> list[Chat]:
    system = say("system", "0")
    ask, answer, again, last = say("user", "1"), say("assistant", "1"), say("user", "2"), say("assistant", "2")
    turns = [ask, answer, again, last]
    arguments = {"city": "@assistantcall@", "days": [1, 2.0, 1e-7, None], "exact": True, "style": {"b": 1, "a": "é\n"}}
    calling = {"role": "assistant", "content": "", "tool_calls": [call(1, arguments)]}
    calling_twice = say("assistant", "3", tool_calls=[call(1, arguments), call(2, {})])
    thinking = [{**m, "reasoning_content": "@assistantthought@ hm"} if m["role"] == "assistant" else m for m in turns]
    inline = {"role": "assistant", "content": "<think>\n@assistantthought@ hm\n</think>\n\n@assistant4@ so"}
    chats = [
        Chat("one turn", [ask, answer]),
        Chat("system", [system, ask, answer]),
        Chat("two turns", turns),
        Chat("system, three turns", [system, *turns, say("user", "3"), say("assistant", "3")]),
        Chat("ends with the user", [system, ask, answer, again]),
        Chat("starts with the assistant", [answer, again, last]),
        Chat("assistant twice", [ask, answer, last]),
        Chat("late system", [ask, answer, system, again, last]),
        Chat("empty answers", [ask, {**answer, "content": ""}, again, {**last, "content": ""}]),
        Chat("empty questions", [{**ask, "content": ""}, answer, {**again, "content": ""}, last]),
        Chat("padded", [{**m, "content": f" \n{m['content']}\n "} for m in [system, *turns]]),
        Chat("unicode", [{**m, "content": AWKWARD + m["content"] + AWKWARD} for m in [system, *turns]]),
        Chat("marker text", [{**m, "content": MARKERS + m["content"] + MARKERS} for m in turns]),
        Chat("copies", [{"role": m["role"], "content": "assistant"} for m in turns]),
        Chat("parts", [as_parts(m) for m in [system, *turns]]),
        Chat("image", [{**ask, "content": [{"type": "image"}, *as_parts(ask)["content"]]}, as_parts(answer)]),
        Chat("reasoning", thinking),
        Chat("reasoning on", thinking, variables={"enable_thinking": True, "reasoning_effort": "high"}),
        Chat("reasoning off", turns, variables={"enable_thinking": False}),
        Chat("inline reasoning", [ask, inline, again, inline]),
        Chat("documents", turns, variables={"documents": [{"title": "A", "text": "@document@"}]}),
        Chat("no tools", turns, []),
        Chat("tools", [system, *turns], TOOLS),
        Chat("call", [ask, calling], TOOLS),
        Chat("call and result", [system, ask, calling, result(1), answer, again, last], TOOLS),
        Chat("two calls", [ask, calling_twice, result(1), result(2), answer], TOOLS),
        Chat("null content", [ask, {**calling, "content": None}, result(1), {**answer, "tool_calls": None}], TOOLS),
        Chat(
            "call as text", [ask, {**calling, "tool_calls": [call(1, json.dumps(arguments))]}, result(1), last], TOOLS
        ),
        Chat("reasoned call", [ask, {**calling, "thinking": "@assistantthought@"}, result(1), thinking[1]], TOOLS),
    ]
    prompts = [replace(chat, messages=chat.messages[:-1], add_generation_prompt=True) for chat in chats]
    return chats + prompts


def from_sharegpt(row: dict[str, Any]) -> Chat:
    roles = {"human": "user", "gpt": "assistant", "observation": "tool"}
    messages: list[Message] = []
    for turn in row["conversations"]:
        if turn["from"] == "function_call":
            calls = [{"id": "call00001", "type": "function", "function": json.loads(turn["value"])}]
            messages.append({"role": "assistant", "content": "", "tool_calls": calls})
        else:
            link = {"tool_call_id": "call00001"} if turn["from"] == "observation" else {}
            messages.append({"role": roles[turn["from"]], "content": turn["value"], **link})
    tools = [{"type": "function", "function": function} for function in json.loads(row["tools"] or "[]")]
    return Chat("glaive", messages, tools or None)


def dataset_chats() -> list[Chat]:
    """Rows from all through the public data sets of chats."""
    folder = SAMPLES / "datasets"
    dialogues = (folder / "mtbench101" / "messages.jsonl").read_bytes().splitlines()
    tool_rows = json.loads((folder / "llamafactory" / "glaive_toolcall_en_demo.json").read_bytes())
    return [Chat("mtbench101", json.loads(line)["messages"]) for line in dialogues[::20]] + [
        from_sharegpt(row) for row in tool_rows[::5]
    ]
