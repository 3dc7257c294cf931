"""Writes the example's rows into out/calculator."""

import json
import random
from pathlib import Path
from typing import Any

from calculator import calculate

EXPRESSION = {"type": "string", "description": "Such as 2 * 3."}
TOOL = {
    "name": "calculate",
    "description": "Works out an expression.",
    "parameters": {"type": "object", "properties": {"expression": EXPRESSION}, "required": ["expression"]},
    "return": {"type": "integer"},
}
PLAIN = {"What is {a} + {b}?": "{a} + {b}", "What is {a} - {b}?": "{a} - {b}", "What is {a} * {b}?": "{a} * {b}"}
IN_WORDS = {
    "A box holds {b} nails. How many nails are in {a} boxes?": "{a} * {b}",
    "A farm had {a} sheep and sold {b}. How many are left?": "{a} - {b}",
    "A town of {a} people gains {b} more. How many live there now?": "{a} + {b}",
    "Multiply {a} by {b}.": "{a} * {b}",
    "Take {b} away from {a}.": "{a} - {b}",
}
chance = random.Random(0)


def problem(forms: dict[str, str], least: int, most: int) -> tuple[str, str]:
    question, expression = chance.choice(list(forms.items()))
    b, a = sorted(chance.randint(least, most) for _ in range(2))
    return question.format(a=a, b=b), expression.format(a=a, b=b)


def demonstration() -> dict[str, Any]:
    """A small sum, which is worked out with the tool only half of the time."""
    question, expression = problem(PLAIN, 2, 99)
    call = {"type": "function", "function": {"name": "calculate", "arguments": {"expression": expression}}}
    result = str(calculate(expression))
    working = [{"role": "assistant", "content": "", "tool_calls": [call]}, {"role": "tool", "content": result}]
    messages = [
        {"role": "user", "content": question},
        *(working if chance.random() < 0.5 else []),
        {"role": "assistant", "content": f"The answer is {result}."},
    ]
    return {"messages": messages, "tools": [{"type": "function", "function": TOOL}]}


def task() -> dict[str, Any]:
    question, expression = problem(PLAIN | IN_WORDS, 1000, 9999)
    return {"prompt": question, "answer": calculate(expression)}


folder = Path("out/calculator")
folder.mkdir(parents=True, exist_ok=True)
for name, make, count in (("demonstrations", demonstration, 320), ("train", task, 400), ("test", task, 64)):
    (folder / f"{name}.jsonl").write_text("".join(json.dumps(make()) + "\n" for _ in range(count)))
