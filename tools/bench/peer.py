"""One run of TRL, in a process of its own so that its peak memory can be read. Prints its time and loss as JSON."""

import json
import sys
import time
from typing import Any

import datasets
import torch
import transformers
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer


class Timer(transformers.TrainerCallback):
    """The training loop alone: no imports, loading, tokenising or saving."""

    seconds = 0.0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.seconds -= time.perf_counter()

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.seconds += time.perf_counter()


def main() -> None:
    job = json.loads(sys.argv[1])
    torch.set_num_threads(job["threads"])
    with open(job["rows"], encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    settings = SFTConfig(
        output_dir=job["output"],
        per_device_train_batch_size=job["batch"],
        gradient_accumulation_steps=len(rows) // job["batch"],
        max_steps=1,
        max_length=job["max_length"],
        logging_steps=1,
        save_strategy="no",
        gradient_checkpointing=False,
        bf16=False,
        use_cpu=True,
        disable_tqdm=True,
    )
    lora = LoraConfig(task_type="CAUSAL_LM", r=job["lora_r"], lora_alpha=32, target_modules="all-linear")
    loading: dict[str, Any] = {"dtype": torch.float32}
    if job["four_bits"]:
        loading["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=torch.float32
        )
    timer = Timer()
    trainer = SFTTrainer(
        transformers.AutoModelForCausalLM.from_pretrained(job["model"], **loading),
        args=settings,
        train_dataset=datasets.Dataset.from_list(rows),
        peft_config=lora if job["lora_r"] else None,
        callbacks=[timer],
    )
    trainer.train()
    print(json.dumps(trainer.state.log_history[0] | {"seconds": timer.seconds}))


if __name__ == "__main__":
    main()
