"""The first steps of SFT and of DPO with SmolLM2-135M-Instruct, which it downloads, on the demo sets."""

import json
import tempfile
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

from common.bounds import Verdict, step_errors
from common.paths import SAMPLES
from factory._peer import Keys, our_steps, their_steps

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMMON: Keys = {
    "template": "chatml",
    "dataset_dir": str(SAMPLES / "datasets" / "llamafactory"),
    "cutoff_len": 256,
    "per_device_train_batch_size": 2,
    "disable_shuffling": True,
    "max_samples": 4,
    "logging_steps": 1,
    "save_strategy": "no",
}
# A first DPO loss is always log 2, so that job takes a second step.
JOBS: dict[str, Keys] = {
    "sft, lora": {"dataset": "glaive_toolcall_en_demo", "max_steps": 1},
    "dpo, full": {"stage": "dpo", "dataset": "dpo_en_demo", "finetuning_type": "full", "max_steps": 2}
    | {"optim": "sgd", "learning_rate": 0.05},
}


def main() -> None:
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        # LLaMA-Factory computes in the type that the weights are stored in, and bf16 would hide a small fault.
        AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32").save_pretrained(scratch / "model")
        AutoTokenizer.from_pretrained(MODEL).save_pretrained(scratch / "model")
        for name, job in JOBS.items():
            keys = COMMON | {"model_name_or_path": str(scratch / "model")} | job
            ours, theirs = our_steps(keys, scratch), their_steps(keys, scratch)
            # New adapters start from other random values, which show in the norm but not in the first loss.
            is_full = "finetuning_type" in job
            errors = step_errors(ours, theirs, ["loss", "learning_rate", *["grad_norm"] * is_full])
            if not is_full:
                a, b = (json.loads((scratch / side / "adapter_config.json").read_text()) for side in ("ours", "theirs"))
                same = all(a[key] == b[key] for key in ("r", "lora_alpha", "lora_dropout"))
                errors["adapter"] = float(not same or set(a["target_modules"]) != set(b["target_modules"]))
            verdict.add(f"{name}: {theirs[-1]['loss']:.5f}", errors)
    verdict.close()
