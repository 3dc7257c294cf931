"""Runs the worker from sources that the program has built in, so that no package need be installed."""

import sys
from types import ModuleType


def start(sources: dict[str, str]) -> None:
    """Each module comes after those that it imports, and the worker last."""
    package = "burnish_worker"
    sys.modules[package] = ModuleType(package)
    for name, source in sources.items():
        module = sys.modules[f"{package}._{name}"] = ModuleType(f"{package}._{name}")
        module.__package__ = package
        exec(compile(source, module.__name__, "exec"), vars(module))
    module.serve(int(sys.argv[1]))
