"""From Python values to the program's options."""

import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ._errors import InputError
from ._schemas import name_of
from ._values import Row, as_row, plain

Rows = str | os.PathLike[str] | Iterable[Row | str] | Mapping[str, Iterable[Row]]

# TRL's trainers' names for rows, and the options that take their files.
ROW_OPTIONS = {"dataset": "dataset_name", "train_dataset": "dataset_name", "eval_dataset": "eval_dataset_name"}
# Like a function in a file, these run in a worker, which should have the packages of this interpreter.
MATH_VERIFY_REWARDS = ("accuracy_reward", "reasoning_accuracy_reward")
CODE_OPTIONS = ("reward_funcs", "eval_reward_funcs", "tools", "eval_tools", "environment_factory", "rollout_func")


def write_rows(rows: Iterable[Any], path: Path) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for row in rows:
            file.write(json.dumps(as_row(row)) + "\n")
    return path


def as_file(rows: Rows, path: Path) -> Path | str:
    """A file or a folder of splits with these rows. The line of a row in an error is its number."""
    if isinstance(rows, (str, os.PathLike)):
        return os.fspath(rows)
    if not isinstance(rows, Mapping):
        return write_rows(rows, path.with_suffix(".jsonl"))
    path.mkdir()
    for number, (split, part) in enumerate(rows.items()):
        if not str(split).replace("_", "").replace("-", "").isalnum():
            raise InputError(f"split {number + 1} is named {split!r}. Use letters, digits, - and _.")
        write_rows(part, path / f"{split}.jsonl")
    return path


def name_functions(given: Any, functions: dict[str, Any]) -> list[str]:
    """The items of an option that names code, with each object under a name of its own in `functions`."""
    specs = []
    for item in (
        [given] if callable(given) or isinstance(given, (str, dict)) or not isinstance(given, Iterable) else given
    ):
        if isinstance(item, (str, os.PathLike)):
            specs.append(os.fspath(item))
            continue
        spec = first = "caller:" + "".join(letter for letter in name_of(item) if letter.isalnum() or letter == "_")
        while spec in functions:
            spec = f"{first}_{len(specs) + 1}" if spec == first else spec + "_"
        functions[spec] = item
        specs.append(spec)
    return specs


def as_text(value: Any) -> str:
    if isinstance(value, Mapping):
        return json.dumps(plain(dict(value)))
    return "None" if value is None else os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def as_arguments(command: str, options: Mapping[str, Any], scratch: Path, functions: dict[str, Any]) -> list[str]:
    """The command line for these options. Rows go into files in `scratch`, and callables into `functions`."""
    settings: dict[str, Any] = {}
    for name, value in options.items():
        if name in ROW_OPTIONS and command.endswith("train"):
            # LLaMA-Factory's jobs name entries of dataset_info.json.
            settings[name] = value
        elif name in ROW_OPTIONS or name in ROW_OPTIONS.values():
            if value is not None:
                settings[ROW_OPTIONS.get(name, name)] = as_file(value, scratch / name)
        elif name in CODE_OPTIONS and value is not None:
            settings[name] = name_functions(value, functions)
            needs_worker = any("." in spec or spec in MATH_VERIFY_REWARDS for spec in settings[name])
            if needs_worker and "eval_reward_python" not in options:
                settings["reward_python"] = options.get("reward_python", sys.executable)
        else:
            settings[name] = value
    if any("wandb" in str(settings.get(name)) for name in ("report_to", "log_with")):
        settings.setdefault("report_python", sys.executable)
    arguments = command.split()
    for name, value in settings.items():
        items = [as_text(item) for item in value] if isinstance(value, (list, tuple, set)) else [as_text(value)]
        # Only the first item can be bound to its option, where nothing in it is taken for another.
        items.sort(key=lambda item: not item.startswith("--"))
        if any(item.startswith("--") for item in items[1:]):
            raise InputError(f"{name} has several items that start with --. Put the list in a YAML file, as config.")
        # An empty list must still replace a file's. It is None, as it would be in that file.
        first, *others = items or ["None"]
        arguments += [f"--{name}={first}", *others]
    return arguments
