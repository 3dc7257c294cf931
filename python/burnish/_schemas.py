"""Describes a function to a model, from its type hints and its docstring, as transformers does."""

from __future__ import annotations

import enum
import inspect
import json
import re
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

from ._values import Json, Unusable

SCALARS: dict[Any, str] = {int: "integer", float: "number", str: "string", bool: "boolean", type(None): "null"}
CONTAINERS: dict[Any, str] = {list: "array", tuple: "array", dict: "object"}


def one_of(values: Iterable[Any]) -> Json:
    choices = list(values)
    if not choices or any(type(value) not in SCALARS for value in choices):
        raise TypeError
    names = list(dict.fromkeys(SCALARS[type(value)] for value in choices))
    return {"type": names if len(names) > 1 else names[0], "enum": choices}


def union_of(hints: tuple[Any, ...]) -> Json:
    parts = [type_schema(hint) for hint in hints if hint is not type(None)]
    if len(parts) == 1:
        schema = parts[0]
    elif all(list(part) == ["type"] and isinstance(part["type"], str) for part in parts):
        names = sorted({part["type"] for part in parts})
        schema = {"type": names if len(names) > 1 else names[0]}
    else:
        schema = {"anyOf": parts}
    return schema | ({"nullable": True} if len(parts) < len(hints) else {})


def type_schema(hint: Any) -> Json:
    """Raises TypeError for a type that JSON does not have."""
    kind, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (typing.Union, types.UnionType):
        return union_of(parts)
    if kind is typing.Literal:
        return one_of(parts)
    if isinstance(kind, enum.EnumMeta):
        return one_of(member.value for member in hint)
    if kind is Any:
        return {}
    if kind not in SCALARS | CONTAINERS:
        raise TypeError
    schema: Json = {"type": (SCALARS | CONTAINERS)[kind]}
    if parts and kind is dict:
        schema["additionalProperties"] = type_schema(parts[-1])
    elif parts and (kind is list or parts[-1] is ...):
        schema["items"] = type_schema(parts[0])
    elif parts:
        schema["prefixItems"] = [type_schema(part) for part in parts]
    return schema


def described_arguments(section: str) -> dict[str, str]:
    """A line goes on with the argument before it if it is indented further, or names none."""
    found: dict[str, str] = {}
    name, depth = "", len(section)
    for line in filter(str.strip, section.splitlines()):
        start = re.match(r"(\s*)(\w+)\s*(?:\([^()]*\))?:(.*)", line)
        if start and len(start[1]) <= depth:
            name, depth = start[2], len(start[1])
            found[name] = start[3].strip()
        elif name:
            found[name] = f"{found[name]} {line.strip()}".strip()
    return found


def name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def argument_schema(tool: str, name: str, hints: Json, descriptions: dict[str, str]) -> Json:
    if name not in hints or name not in descriptions:
        lack = "type hint" if name not in hints else 'line under "Args:" in its docstring'
        raise Unusable(f"cannot be described to the model: the argument {name} of {tool} has no {lack}.")
    words, *choices = re.split(r"\(choices:\s*(.*)\)$", descriptions[name], flags=re.IGNORECASE)
    try:
        schema = type_schema(hints[name])
        if choices:
            schema["enum"] = [one.strip() if isinstance(one, str) else one for one in json.loads(choices[0])]
    except (TypeError, ValueError):
        raise Unusable(
            f"cannot be described to the model: the argument {name} of {tool} has a type or choices that JSON lacks."
        ) from None
    return schema | {"description": words.strip()}


def tool_schema(function: Callable[..., Any]) -> Json:
    name, written = name_of(function), getattr(function, "func", function)
    if not (docstring := inspect.getdoc(written)):
        hint = " If it is an environment, name it as environment_factory." if inspect.isclass(written) else ""
        raise Unusable(f"cannot be described to the model: {name} has no docstring.{hint}")
    summary, *rest = re.split(r"\b(Args|Returns|Raises):", docstring)
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    hints = typing.get_type_hints(written if inspect.isroutine(written) else type(written).__call__)
    descriptions = described_arguments(sections.get("Args", ""))
    # What a partial function has been given is not for the model to choose.
    given = getattr(function, "keywords", {})
    arguments = [one for one in inspect.signature(function).parameters.values() if one.name not in given]
    parameters: Json = {
        "type": "object",
        "properties": {one.name: argument_schema(name, one.name, hints, descriptions) for one in arguments},
    }
    if required := [one.name for one in arguments if one.default is one.empty]:
        parameters["required"] = required
    described = {"name": name, "description": summary.strip(), "parameters": parameters}
    try:
        result = {"description": sections["Returns"].strip()} if sections.get("Returns", "").startswith("\n") else {}
        described["return"] = type_schema(hints["return"]) | result
    except (KeyError, TypeError):
        pass
    return {"type": "function", "function": described}
