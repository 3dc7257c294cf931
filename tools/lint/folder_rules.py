"""The dependency rules between the folders of src/, checked on their #include lines."""

import re
from pathlib import Path

# What each folder may use, besides itself and core.
MAY_USE: dict[str, set[str]] = {
    "core": set(),
    "io": set(),
    "text": {"io"},
    "data": {"io", "text"},
    "tables": {"io"},
    "ops": set(),
    "comm": set(),
    "model": {"ops", "io"},
    "objective": {"ops"},
    "store": {"io", "ops", "comm"},
    "engine": {"model", "store", "ops", "comm"},
    "sampler": {"engine", "store", "ops"},
    "plan": {"sampler", "engine", "store", "ops", "comm"},
    "report": {"io"},
    "train": {"plan", "sampler", "engine", "data", "text", "report", "io", "comm"},
    "compat": {"data", "text", "ops", "io"},
}
MAY_USE["serve"] = MAY_USE["train"] | {"train", "objective"}
MAY_USE["export"] = MAY_USE["train"] | {"train", "model", "store", "ops"}
MAY_USE["method"] = MAY_USE["serve"] | {"serve"}
MAY_USE["cli"] = set(MAY_USE)

# These compile and fuzz quickly because they know no tensors.
WITHOUT_TORCH = {"core", "io", "text", "data", "tables", "report"}

OWN_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^/"]+)/', re.MULTILINE)
TORCH_INCLUDE = re.compile(r"^\s*#\s*include\s+<((?:ATen|c10|torch)/[^>]*)>", re.MULTILINE)
C10D_INCLUDE = re.compile(r"^\s*#\s*include\s+<[^>]*c10d/", re.MULTILINE)
LINUX_ONLY = re.compile(r'"/(?:proc|sys)/|\b(?:sched_\w+|prctl|madvise|renameat2|sync_file_range|memfd_create)\(')


def violations(source: Path) -> list[str]:
    """One message for each #include or call under `source` that breaks a rule."""
    found = []
    for file in sorted([*source.rglob("*.h"), *source.rglob("*.cpp"), *source.rglob("*.cu")]):
        folder = file.relative_to(source).parts[0]
        if folder not in MAY_USE:
            found.append(f"{file}: the folder {folder} has no rule in {Path(__file__).name}")
            continue
        text = file.read_text()
        for used in sorted(set(OWN_INCLUDE.findall(text)) - MAY_USE[folder] - {folder, "core"}):
            found.append(f"{file}: {folder} may not use {used}")
        if folder in WITHOUT_TORCH:
            found += [f"{file}: {folder} may not include <{header}>" for header in TORCH_INCLUDE.findall(text)]
        if folder != "comm" and C10D_INCLUDE.search(text):
            found.append(f"{file}: only comm may include c10d")
        if file.parent != source / "core/os" and (call := LINUX_ONLY.search(text)):
            found.append(f"{file}: what is particular to Linux belongs in core/os: {call[0]}")
    return found
