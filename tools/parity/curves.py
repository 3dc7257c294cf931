"""Loss curves and held-out accuracy of a reward model and of DPO beside TRL's, on a published model and public pairs.

TRL's side is slow. If $BURNISH_CURVES names a folder, its results are kept there for the next run of the same job.
"""

import hashlib
import json
import os
import random
import statistics
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from common.bounds import Verdict, step_errors
from common.json_lines import read_rows, write_rows
from common.paths import ROOT, SAMPLES
from common.program import burnish, logged
from parity._plot import line_charts
from peers import reference, trl_trainers
from peers.new_adapter import write_new_adapter

Json = dict[str, Any]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RANK = 16
TRAINING, HELD_OUT = 40, 50
# One pair at a time, TRL pads the least.
JOB: Json = {
    "learning_rate": 1e-4,
    "num_train_epochs": 2,
    "per_device_train_batch_size": 1,
    "gradient_accumulation_steps": 4,
    "per_device_eval_batch_size": 1,
    "train_sampling_strategy": "sequential",
    "logging_steps": 1,
}
ACCURACY = {"reward": "eval_accuracy", "dpo": "eval_rewards/accuracies"}
TITLES = {"reward": "Reward model", "dpo": "DPO"}


def characters(pair: Json) -> int:
    return sum(len(turn["content"]) for turn in pair["prompt"] + pair["chosen"] + pair["prompt"] + pair["rejected"])


def chosen_pairs() -> tuple[list[Json], list[Json]]:
    """The shortest pairs, no two with the same prompt, split at random."""
    pairs = [pair for file in sorted((SAMPLES / "datasets/llmbar").glob("*.jsonl")) for pair in read_rows(file)]
    by_prompt: dict[str, Json] = {}
    for pair in sorted(pairs, key=characters):
        by_prompt.setdefault(json.dumps(pair["prompt"]), pair)
    shortest = list(by_prompt.values())[: TRAINING + HELD_OUT]
    random.Random(0).shuffle(shortest)
    return shortest[:TRAINING], shortest[TRAINING:]


def theirs(method: str, rows: list[Json], held_out: list[Json], work: Path) -> tuple[Path, Json]:
    """The adapter that TRL started from, and what it logged."""
    inputs = json.dumps([MODEL, RANK, JOB, rows, held_out, version("trl")])
    folder = work / f"{method}-{hashlib.sha256(inputs.encode()).hexdigest()[:12]}"
    adapter, result = folder / "adapter", folder / "logged.json"
    if not result.exists():
        write_new_adapter(MODEL, adapter, RANK, method == "reward")
        model = reference.load(MODEL, adapter, reward=method == "reward")
        trainer = trl_trainers.make_trainer(method, model, JOB, folder / "output", rows, held_out)
        trainer.train()
        result.write_text(json.dumps({"steps": trl_trainers.history(trainer), "held_out": trainer.evaluate()}))
    return adapter, json.loads(result.read_text())


def ours(method: str, adapter: Path, rows: list[Json], held_out: list[Json], scratch: Path) -> Json:
    training, test, output = scratch / "train.jsonl", scratch / "test.jsonl", scratch / f"{method}-output"
    write_rows(training, rows)
    write_rows(test, held_out)
    # transformers drops this tokenizer's splitting of digits, which Burnish keeps. Both get the one that TRL runs.
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(scratch / "tokenizer")
    files = {"model_name_or_path": MODEL, "adapter_name_or_path": adapter, "output_dir": output}
    files |= {"dataset_name": training, "eval_dataset_name": test, "tokenizer_name_or_path": scratch / "tokenizer"}
    steps = len(rows) * JOB["num_train_epochs"] // JOB["gradient_accumulation_steps"]
    burnish(method, JOB | files | {"save_strategy": "no", "eval_strategy": "steps", "eval_steps": steps})
    return {"steps": logged(output), "held_out": logged(output, "eval_loss")[-1]}


def summary(method: str, tool: str, run: Json) -> str:
    losses = [step["loss"] for step in run["steps"]]
    first, second = statistics.mean(losses[: len(losses) // 2]), statistics.mean(losses[len(losses) // 2 :])
    accuracy = run["held_out"][ACCURACY[method]]
    standard_error = (accuracy * (1 - accuracy) / HELD_OUT) ** 0.5
    held_out = f"{run['held_out']['eval_loss']:.6f} | {accuracy:.0%} ± {standard_error:.0%}"
    return f"| {TITLES[method]} | {tool} | {first:.6f} | {second:.6f} | {held_out} |"


def main() -> None:
    if not SAMPLES.is_dir():
        print(f"skipped: there are no samples in {SAMPLES}")
        return
    trl_trainers.silence()
    rows, held_out = chosen_pairs()
    verdict = Verdict()
    table = ["| Method | Tool | Loss, epoch 1 | Loss, epoch 2 | Held-out loss | Held-out accuracy |", "|---" * 6 + "|"]
    charts = {}
    with tempfile.TemporaryDirectory() as scratch:
        for method, title in TITLES.items():
            adapter, peer = theirs(method, rows, held_out, Path(os.environ.get("BURNISH_CURVES", scratch)))
            mine = ours(method, adapter, rows, held_out, Path(scratch))
            errors = step_errors(mine["steps"], peer["steps"], ["loss", "grad_norm", "learning_rate", "num_tokens"])
            errors |= step_errors([mine["held_out"]], [peer["held_out"]], ["eval_loss", ACCURACY[method]])
            verdict.add(title, errors)
            runs = {"TRL": peer, "Burnish": mine}
            table += [summary(method, tool, run) for tool, run in runs.items()]
            losses = {tool: [step["loss"] for step in run["steps"]] for tool, run in runs.items()}
            charts[f"{title}: loss"] = {tool: dict(enumerate(each, 1)) for tool, each in losses.items()}
    print("", *table, sep="\n")
    (ROOT / "docs/curves.svg").write_text(line_charts(charts))
    verdict.close()
