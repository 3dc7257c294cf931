"""What a script does with a trained model and its metrics."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from .._errors import InputError
from .._values import Json

# The program's list of the files that it has written, and those of them that are no part of a model.
OWN_FILES = ".burnish_files"
LOGS = ("metrics.jsonl", "completions.jsonl", "trainer_state.json")


class TrainOutput(NamedTuple):
    global_step: int
    training_loss: float
    metrics: dict[str, float]


def history_in(folder: Path) -> list[Json]:
    path = folder / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()] if path.exists() else []


def mean_loss(history: list[Json]) -> float:
    """Each line has the mean of the steps since the one before."""
    lines = [line for line in history if "loss" in line]
    starts = [0, *(line["step"] for line in lines)]
    total = sum(line["loss"] * (line["step"] - start) for line, start in zip(lines, starts, strict=False))
    return total / starts[-1] if lines else float("nan")


def listed_in(folder: Path) -> set[str]:
    path = folder / OWN_FILES
    return set(path.read_text(encoding="utf-8").splitlines()) if path.exists() else set()


def model_files(folder: Path) -> set[str]:
    return {
        name
        for name in listed_in(folder)
        if (folder / name).is_file() and name not in LOGS and not name.startswith(("checkpoint-", "earlier-logs"))
    }


def copy_result(result: Path, target: Path, overwrites: bool) -> None:
    """Like the program, it replaces only a model that Burnish wrote, and only when it is told to."""
    names, earlier = model_files(result), model_files(target)
    there = {name for name in names if (target / name).exists()} | {path.name for path in target.glob("*.safetensors")}
    if foreign := sorted(there - earlier):
        raise InputError(f"{target} already holds {foreign[0]}, which Burnish did not write. Choose another folder.")
    if earlier and not overwrites:
        raise InputError(f"{target} already holds a model. Choose another folder, or set overwrite_output_dir=True.")
    target.mkdir(parents=True, exist_ok=True)
    (target / OWN_FILES).write_text(
        "".join(f"{name}\n" for name in sorted(names | listed_in(target))), encoding="utf-8"
    )
    for name in names:
        (target / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(result / name, target / f"{name}.partial")
    for name in earlier - names:
        (target / name).unlink()
    for name in names:
        (target / f"{name}.partial").replace(target / name)


def write_metrics(path: Path, metrics: Json, *, adds: bool = False) -> None:
    earlier = json.loads(path.read_text(encoding="utf-8")) if adds and path.exists() else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(earlier | metrics, indent=4, sort_keys=True) + "\n", encoding="utf-8")
