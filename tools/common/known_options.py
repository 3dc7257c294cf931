"""Finds the options of a peer that a command does not know."""

import re
import subprocess
import sys
from dataclasses import fields
from typing import Any

from common.program import command_line

# The program names the first option that it does not know, so this one shows that it knew all before.
LAST = "end_of_the_fields"


def names_of(config: Any) -> list[str]:
    return [field.name for field in fields(config) if field.init]


def unknown_to(command: str, names: list[str]) -> list[str]:
    unknown: list[str] = []
    while LAST not in unknown:
        options = {name: None for name in [*names, LAST] if name not in unknown}
        message = subprocess.run(command_line(command, options), capture_output=True, text=True).stderr
        if not (found := re.search(r"unknown option \W*(\w+)", message)):
            sys.exit(f"{command} stops before it has read all the fields:\n{message}")
        unknown.append(found[1])
    return unknown[:-1]
