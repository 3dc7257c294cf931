"""Plans the peers' example jobs with only the model and the data swapped, and writes docs/recipes.md."""

import json
import re
import subprocess
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import yaml

from common.paths import BIN, ROOT, SAMPLES
from recipes._stand_ins import Keys, chat, model_like, row_for, write_rows

# A swap changes a job in place, and returns the command that plans it.
Swap = Callable[[Keys, Path, Path], str]
# So that recipes which are refused alike share a line.
SHORTER = {
    r'^(\w+) is ".*", which Burnish does not support': r"\1 is not supported",
    r'^(\w+ is "\w+"), (but must be|which is neither).*': r"\1, which is not supported",
    r'^lora_target_modules has ".*", which': "lora_target_modules has a name that",
}
MEDIA = re.compile(r"llava-instruct|mllm_|text-audio|text-vision|mossvl|ocr", re.IGNORECASE)


def swap_axolotl(job: Keys, _: Path, scratch: Path) -> str:
    job["base_model"] = model_like(job["base_model"], scratch)
    for key in ("revision_of_model", "tokenizer_config"):
        job.pop(key, None)
    for entry in [
        entry for key in ("datasets", "test_datasets", "pretraining_dataset") for entry in job.get(key) or []
    ]:
        for key in ("name", "data_files", "revision"):
            entry.pop(key, None)
        entry["path"] = write_rows(scratch, row_for(entry, job))
        entry["split"] = re.sub(r"^\w+", "train", entry.get("split") or "train")
    return "train"


def swap_factory(job: Keys, _: Path, scratch: Path) -> str:
    job["model_name_or_path"] = model_like(job["model_name_or_path"], scratch)
    job["dataset_dir"] = str(SAMPLES / "datasets" / "llamafactory")
    if job.get("stage") == "sft":
        job["dataset"] = "glaive_toolcall_en_demo"
    # The sample has the jobs alone, without the configs that they name.
    if stage := re.search(r"ds_z(\d)_config", job.get("deepspeed") or ""):
        config = scratch / job["deepspeed"]
        config.parent.mkdir(parents=True, exist_ok=True)
        config.write_text(json.dumps({"zero_optimization": {"stage": int(stage[1])}}))
    return "train"


def swap_trl(job: Keys, path: Path, scratch: Path) -> str:
    method = path.parent.name
    job["model_name_or_path"] = model_like(job["model_name_or_path"], scratch)
    rows: dict[str, Keys] = {
        "sft": {"messages": chat()},
        "dpo": {"chosen": chat(), "rejected": chat("No idea.")},
        "grpo": {job.get("dataset_prompt_column", "prompt"): "What is #?", "solution": "#"},
    }
    row = rows[method]
    for entry in job.get("dataset_mixture", {}).get("datasets", []):
        entry |= {
            "id": write_rows(scratch, dict.fromkeys(entry["columns"]) | row, 2500),
            "config": None,
            "split": "train",
        }
    if "dataset_name" in job:
        job["dataset_name"] = write_rows(scratch, row)
    for key in ("model_revision", "dataset_config"):
        job.pop(key, None)
    return method


TOOLS: dict[str, tuple[str, Swap]] = {
    "Axolotl": ("axolotl", swap_axolotl),
    "The alignment handbook": ("alignment-handbook", swap_trl),
    "open-r1": ("open-r1", swap_trl),
    "LLaMA-Factory": ("llamafactory", swap_factory),
}


def is_text(job: Keys) -> bool:
    return not MEDIA.search(json.dumps([job.get("datasets"), job.get("dataset")]))


def fault_of(job: Keys, command: str, scratch: Path) -> str:
    """The first sentence of the refusal, without its place; empty when the job is planned."""
    (scratch / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
    words = [str(BIN / "burnish"), "plan", command, "job.yaml", "--gpu", "H200", "--num_processes", "8"]
    run = subprocess.run(words, capture_output=True, text=True, cwd=scratch)
    if run.returncode == 0:
        return ""
    said = run.stderr.partition("error: ")[2].partition("\n")[0].replace(f"{scratch}/", "")
    if run.returncode != 2:
        raise RuntimeError(f"a plan has failed with status {run.returncode}:\n{run.stderr}")
    said = re.sub(r"^(job\.yaml:\d+: )+", "", said).partition(". ")[0].rstrip(".")
    for pattern, shorter in SHORTER.items():
        said = re.sub(pattern, shorter, said)
    return said


def paragraph(text: str) -> str:
    return textwrap.fill(text, 120, break_on_hyphens=False) + "\n\n"


def main() -> None:
    table = "| Tool | Text recipes | Planned | Share |\n|---|---|---|---|\n"
    reasons = ""
    totals: Counter[bool] = Counter()
    for tool, (folder, swap) in TOOLS.items():
        faults: Counter[str] = Counter()
        for path in sorted((SAMPLES / "recipes" / folder).rglob("*.y*ml")):
            job = yaml.safe_load(path.read_text())
            if not is_text(job):
                continue
            with tempfile.TemporaryDirectory() as scratch:
                fault = fault_of(job, swap(job, path, Path(scratch)), Path(scratch))
            print(f"{path.relative_to(SAMPLES / 'recipes')}: {fault or 'planned'}", flush=True)
            faults[fault] += 1
            totals[not fault] += 1
        table += f"| {tool} | {faults.total()} | {faults['']} | {faults[''] / faults.total():.0%} |\n"
        lines = [f"| {count} | `{fault}` |\n" for fault, count in faults.most_common() if fault]
        reasons += f"\n## {tool}\n\n| Recipes | Refused because |\n|---|---|\n{''.join(lines)}" if lines else ""
    table += f"| All | {totals.total()} | {totals[True]} | {totals[True] / totals.total():.0%} |\n"
    print(table)
    (ROOT / "docs" / "recipes.md").write_text(
        "# The peers' example jobs\n\n<!-- `./dev recipes shares` writes this page. -->\n\n"
        + paragraph(
            "This is how many of each tool's own example jobs `burnish plan` takes as they are written, for eight "
            "H200s. The jobs are a sample from each tool's repository, less those whose data has images or sound. Only "
            "the model and the data are swapped: for a config of the nearest family that Burnish loads, with Qwen3's "
            "tokenizer, and for a few rows in the form that the job describes. So a job that is planned may still name "
            "a [model that Burnish does not load](models.md). The tables give the first refusal of each other job."
        )
        + table
        + reasons
    )
