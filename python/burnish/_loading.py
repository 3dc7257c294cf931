"""Finds what a job names as FILE.py:NAME or package.module.NAME."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ._values import Unusable


def load_file(path: str, files: dict[str, ModuleType]) -> ModuleType:
    path = os.path.abspath(path)
    if path not in files:
        name = os.path.splitext(os.path.basename(path))[0]
        spec = importlib.util.spec_from_file_location(name if name not in sys.modules else f"{name}_{len(files)}", path)
        if spec is None or spec.loader is None or not os.path.isfile(path):
            raise Unusable(f"cannot be loaded: {path} is no Python file.")
        sys.path.insert(0, os.path.dirname(path))
        files[path] = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(files[path])
    return files[path]


def load(spec: str, files: dict[str, ModuleType], containers: tuple[type, ...] = ()) -> Any:
    """A function or a class, or else several in one of the `containers`."""
    place, _, name = spec.rpartition(":" if ".py:" in spec else ".")
    module = load_file(place, files) if ".py:" in spec else importlib.import_module(place)
    function = getattr(module, name, None)
    if not callable(function) and not isinstance(function, containers):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise Unusable(f"cannot be loaded: {place} has no function {name}. It has: {', '.join(own) or 'none'}.")
    return function


def load_source(name: str, source: str) -> Callable[..., Any]:
    """A function that the program brings along, in a module of its own."""
    module = sys.modules[f"burnish_{name}"] = ModuleType(f"burnish_{name}")
    try:
        exec(compile(source, module.__name__, "exec"), vars(module))
    except ImportError as error:
        raise Unusable(f"needs a package that {sys.executable} cannot import: {error}.") from None
    return getattr(module, name)
