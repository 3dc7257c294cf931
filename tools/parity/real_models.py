"""Published models from the hub, full, LoRA and QLoRA, against transformers, PEFT and bitsandbytes."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

from common.bounds import Verdict
from common.json_lines import read_rows, write_rows
from common.paths import ROOT
from common.program import burnish
from parity._job import compare_job
from peers import tiny_models

JOB = tiny_models.JOB | {"learning_rate": 0.5, "max_grad_norm": 0.5, "max_steps": 2}


def main() -> None:
    warnings.simplefilter("ignore")
    chats = read_rows(ROOT / "examples/lighthouse/test.jsonl")[:5]
    texts = [{"text": " ".join(message["content"] for message in chat["messages"])} for chat in chats]
    pairs = [
        {"prompt": chat["messages"][-2]["content"], "completion": chat["messages"][-1]["content"]} for chat in chats
    ]
    models = {"HuggingFaceTB/SmolLM2-135M-Instruct": chats, "openai-community/gpt2": texts, "facebook/bart-base": pairs}
    verdict = Verdict()
    for model, content in models.items():
        with tempfile.TemporaryDirectory() as scratch:
            adapter, rows = Path(scratch) / "adapter", Path(scratch) / "rows.jsonl"
            write_rows(rows, content)
            options: dict[str, Any] = {"use_peft": True, "lora_target_modules": "all-linear", "learning_rate": 1e-3}
            burnish("sft", {"model_name_or_path": model, "dataset_name": rows, "output_dir": adapter} | options)
            for tuning, start in {"full": None, "LoRA": adapter}.items():
                verdict.add(f"{model.split('/')[1][:12]} {tuning}", compare_job(model, start, rows, JOB, Path(scratch)))
            errors = compare_job(model, adapter, rows, JOB | {"load_in_4bit": True, "max_steps": 1}, Path(scratch))
            verdict.add(f"{model.split('/')[1][:12]} QLoRA", errors)
    verdict.close()
