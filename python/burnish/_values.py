"""What passes between the user's code and the program."""

from __future__ import annotations

import inspect
import math
import traceback
from collections.abc import Callable, Mapping
from typing import Any

Json = dict[str, Any]
Row = Mapping[str, Any]


class Unusable(ValueError):
    """Something of the user's cannot be used. The message continues a sentence that names it."""


def plain(value: Any) -> Any:
    """What JSON can hold of a value."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    if value is None or isinstance(value, (int, float)):
        return value
    return str(value).encode(errors="replace").decode()


def as_row(row: Any) -> Json:
    """A text, a list of messages or a list of token ids stands for a row with that prompt."""
    return plain(dict(row) if isinstance(row, Mapping) else {"prompt": row})


def accepted_by(function: Callable[..., Any], arguments: Json) -> Json:
    """TRL needs a function to take **kwargs. One that does not gets just what it names."""
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return arguments
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return arguments
    return {name: value for name, value in arguments.items() if name in parameters}


def trace_of(error: BaseException) -> str:
    """The traceback from the user's first frame on."""
    frames = error.__traceback__
    while frames is not None and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def failure(error: BaseException) -> Json:
    return {"error": plain(str(error) if isinstance(error, Unusable) else f"failed:\n{trace_of(error)}")}
