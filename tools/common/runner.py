"""Runs the modules of a package by name: `./dev parity text` calls `parity.text.main()`."""

import importlib
import pkgutil
import sys
from pathlib import Path


def run_modules(package: str) -> None:
    """Calls `main()` of the modules named on the command line, or of every module that has one."""
    folder = Path(__file__).parents[1] / package
    names = [module.name for module in pkgutil.iter_modules([str(folder)]) if not module.name.startswith("_")]
    chosen = sys.argv[1:] or names
    if unknown := sorted(set(chosen) - set(names)):
        sys.exit(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(names)}")
    for name in chosen:
        print(f"== {package} {name}", flush=True)
        importlib.import_module(f"{package}.{name}").main()
