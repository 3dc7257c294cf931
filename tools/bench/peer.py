"""One run of TRL, in a process of its own so that its peak memory can be read. Prints its report as JSON."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel

from bench import agent
from bench.reward_function import even_tokens
from bench.workloads import METHODS, REPEATS
from common.json_lines import read_rows
from peers.trl_trainers import make_trainer


class Timer(transformers.TrainerCallback):
    """Each step's seconds. It gives up after a warm step that is clearly slower than those of another batch size."""

    def __init__(self, to_beat: float) -> None:
        self.to_beat, self.start = to_beat, 0.0
        self.steps: list[float] = []

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.start = time.perf_counter()

    def on_step_end(self, _arguments: Any, _state: Any, control: Any, **__: Any) -> None:
        self.steps.append(round(time.perf_counter() - self.start, 3))
        if len(self.steps) > 1 and min(self.steps) > 1.1 * self.to_beat:
            control.should_training_stop = True


def load(job: dict[str, Any]) -> tuple[Any, Any]:
    """The model, and the config of the adapter that the trainer is to add."""
    loading: dict[str, Any] = {"dtype": torch.bfloat16 if job["bf16"] and job["lora_r"] else torch.float32}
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
        "max_steps": REPEATS,
        "bf16": job["bf16"],
        "logging_steps": 1,
    }
    model, lora = load(job)
    timer = Timer(job["to_beat"])
    # `AutoTokenizer` would drop SmolLM2's splitting of digits, and so give other ids.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(job["model"])
    arguments = {"peft_config": lora, "callbacks": [timer], "processing_class": tokenizer}
    if method.samples:
        # TRL samples all of a step's completions at once, whatever the batch of its passes.
        settings["max_completion_length"] = method.new_tokens
        settings["generation_kwargs"] = {"min_new_tokens": method.new_tokens}
        rows = [{"prompt": [{"role": "user", "content": row["question"]}]} for row in rows]
    else:
        settings["max_length"] = job["max_length"]
    if job["method"] == "tools":
        settings |= agent.settings(Path(job["model"]), method.new_tokens)
        job["method"], arguments["tools"] = "grpo", [agent.look_up]
    if job["method"] == "grpo":
        settings["num_generations"], arguments["reward_funcs"] = method.samples, even_tokens
    if job["teacher"]:
        dtype = torch.bfloat16 if job["bf16"] else torch.float32
        arguments["teacher_model"] = transformers.AutoModelForCausalLM.from_pretrained(job["teacher"], dtype=dtype)
    trainer = make_trainer(job["method"], model, settings, Path(job["output"]), rows, **arguments)
    trainer.train()
    print(json.dumps(trainer.state.log_history[0] | {"steps": timer.steps}))


if __name__ == "__main__":
    main()
