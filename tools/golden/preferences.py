"""What TRL logs in short jobs of the preference methods, and digests of its weights' updates.

The jobs start from the set `models`. `./dev parity preferences` runs these and more, and compares whole tensors.
"""

import shutil
from pathlib import Path
from typing import Any

import torch

from common.json_lines import write_rows
from common.paths import GOLDEN
from peers import trl_trainers
from peers.preference import peer
from peers.preference.cases import GROUPS, Case, write_inputs

# A reward model starts from files of its own, so only these families are kept.
REWARD_FAMILIES = ("qwen3", "mistral", "gpt2", "mixtral")
PROBES = (1, 2)


def kept_cases() -> list[Case]:
    """Each job once, with full weights and with LoRA by turns."""
    cases = [case for group in GROUPS.values() for case in group]
    once = [case for at, case in enumerate(cases) if case.lora == (at // 2 % 2 == 1)]
    return [case for case in once if case.method != "reward" or case.family in REWARD_FAMILIES]


def digest(update: Any) -> list[float]:
    """Its norm, and its products with chirps of unit variance, which an error moves by about that error's norm."""
    values = update.flatten().double()
    index = torch.arange(len(values), dtype=torch.float64)
    return [values.norm().item(), *((values @ (probe * index**2).cos()).item() * 2**0.5 for probe in PROBES)]


def compact(value: Any) -> Any:
    """Seven digits of each number, and paths from tests/golden."""
    match value:
        case dict():
            return {name: compact(item) for name, item in value.items()}
        case list():
            return [compact(item) for item in value]
        case float():
            return float(f"{value:.7g}")
        case Path():
            return str(value.relative_to(GOLDEN))
    return value


def main() -> None:
    trl_trainers.silence()
    root = GOLDEN / "preferences"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir()
    lines = []
    for case in kept_cases():
        job = write_inputs(case, root)
        run = peer.run(case.method, job)
        updates = [digest(run.after[name] - run.before[name]) for name in sorted(run.after)]
        logged = {"steps": run.steps, "evaluations": run.evaluations}
        lines.append(compact({"name": case.name, "method": case.method, "options": job, **logged, "updates": updates}))
    write_rows(root / "expected.jsonl", lines)
