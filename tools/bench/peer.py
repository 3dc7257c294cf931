"""One run of TRL, in a process of its own so that its peak memory can be read. Prints its time and loss as JSON."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel

from bench.peer_decode import asked, tokenizer_of
from bench.reward_function import even_tokens
from bench.workloads import METHODS
from common.json_lines import read_rows
from peers.trl_trainers import make_trainer


class Timer(transformers.TrainerCallback):
    """The training loop alone: no imports, loading, tokenising or saving."""

    seconds = 0.0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.seconds -= time.perf_counter()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.seconds += time.perf_counter()


def load(job: dict[str, Any]) -> tuple[Any, Any]:
    """The model, and the config of the adapter that the trainer is to add."""
    loading: dict[str, Any] = {"dtype": torch.float32}
    if job["four_bits"]:
        loading["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.float32
        )
    if job["method"] == "reward":
        base = transformers.AutoModelForSequenceClassification.from_pretrained(job["model"], num_labels=1, **loading)
        return PeftModel.from_pretrained(base, job["adapter"], is_trainable=True), None
    lora = LoraConfig(task_type="CAUSAL_LM", r=job["lora_r"], lora_alpha=32, target_modules="all-linear")
    return transformers.AutoModelForCausalLM.from_pretrained(job["model"], **loading), lora if job["lora_r"] else None


def main() -> None:
    job = json.loads(sys.argv[1])
    torch.set_num_threads(job["threads"])
    method, rows = METHODS[job["method"]], read_rows(Path(job["rows"]))
    settings = {
        "per_device_train_batch_size": job["batch"],
        "gradient_accumulation_steps": method.batch // job["batch"],
        "max_steps": 1,
        "logging_steps": 1,
    }
    model, lora = load(job)
    timer = Timer()
    arguments = {"peft_config": lora, "callbacks": [timer], "processing_class": tokenizer_of(job["model"])}
    if method.samples:
        # TRL samples all of a step's completions at once, whatever the batch of its passes.
        settings |= {"num_generations": method.samples, "max_completion_length": method.new_tokens}
        settings["generation_kwargs"] = {"min_new_tokens": method.new_tokens}
        rows, arguments["reward_funcs"] = [{"prompt": asked(row)} for row in rows], even_tokens
    else:
        settings["max_length"] = job["max_length"]
    trainer = make_trainer(job["method"], model, settings, Path(job["output"]), rows, **arguments)
    trainer.train()
    print(json.dumps(trainer.state.log_history[0] | {"seconds": timer.seconds}))


if __name__ == "__main__":
    main()
