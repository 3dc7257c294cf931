"""Tiny models of every family, and what transformers and PEFT make of a short job on each."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from safetensors.torch import save_file
from transformers import AutoTokenizer
from transformers.core_model_loading import revert_weight_conversion

from common.json_lines import write_rows
from common.paths import GOLDEN
from peers import reference, tiny_models

NEW_TOKENS = 12
# More than a page of the cache.
LONG_NEW_TOKENS = 70


def long_completions(folder: Path, tuning: str, tokenizer: Any) -> list[list[int]]:
    model = reference.load(folder / "model", folder / "adapter" if tuning == "lora" else None)
    stop = tokenizer.convert_tokens_to_ids(tiny_models.STOPS)
    prompts = tokenizer(tiny_models.LONG_PROMPTS).input_ids
    return [reference.greedy(model, ids, LONG_NEW_TOKENS, stop, min_new_tokens=LONG_NEW_TOKENS) for ids in prompts]


def write_expectations(folder: Path, tuning: str, tokenizer: Any, job: dict[str, Any]) -> dict[str, Any]:
    model = reference.load(folder / "model", folder / "adapter" if tuning == "lora" else None)
    stop = tokenizer.convert_tokens_to_ids(tiny_models.STOPS)
    prompts = [tokenizer(row["prompt"]).input_ids for row in tiny_models.ROWS]
    completions = [reference.greedy(model, prompt, NEW_TOKENS, stop) for prompt in prompts]
    if model.config.is_encoder_decoder:
        start = model.config.decoder_start_token_id
        examples = [reference.source_example(tokenizer, row, start) for row in tiny_models.ROWS]
    else:
        examples = [reference.completion_example(tokenizer, row) for row in tiny_models.ROWS]
    steps = reference.train(model, examples, job)
    weights = reference.trained_weights(model)
    if tuning == "full":
        # Experts are saved one by one.
        weights = {name: value.clone() for name, value in revert_weight_conversion(model, weights).items()}
    save_file(weights, folder / f"{tuning}.safetensors")
    return {"greedy": completions, "steps": steps}


def main() -> None:
    """BURNISH_MODELS may name the only ones to make anew, with commas between."""
    root = GOLDEN / "models"
    only = os.environ.get("BURNISH_MODELS")
    if not only:
        shutil.rmtree(root, ignore_errors=True)
    tiny_models.write_tokenizer(root / "tokenizer")
    write_rows(root / "rows.jsonl", tiny_models.ROWS)
    write_rows(root / "long_prompts.jsonl", [{"prompt": prompt} for prompt in tiny_models.LONG_PROMPTS])
    tokenizer = AutoTokenizer.from_pretrained(root / "tokenizer")

    for name, case in tiny_models.ALL_CASES.items():
        if only and name not in only.split(","):
            continue
        folder = root / name
        shutil.rmtree(folder, ignore_errors=True)
        tiny_models.write_model(case, folder / "model")
        tiny_models.write_adapter(case, folder / "model", folder / "adapter")
        tiny_models.make_portable(folder / "adapter")

        job = tiny_models.JOB | case.job
        expected = {tuning: write_expectations(folder, tuning, tokenizer, job) for tuning in ("full", "lora")}
        (folder / "job.yaml").write_text("".join(f"{option}: {value}\n" for option, value in job.items()))
        (folder / "expected.json").write_text(json.dumps({"max_new_tokens": NEW_TOKENS, **expected}) + "\n")
        long = {tuning: long_completions(folder, tuning, tokenizer) for tuning in ("full", "lora")}
        (folder / "long_greedy.json").write_text(json.dumps({"new_tokens": LONG_NEW_TOKENS, **long}) + "\n")
