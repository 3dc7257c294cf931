"""Every family, full, LoRA and QLoRA, against transformers, PEFT and bitsandbytes, on tiny random models."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import tiny_models
from parity._bounds import Verdict
from parity._job import compare_job
from program import burnish


def main() -> None:
    warnings.simplefilter("ignore")
    verdict = Verdict()
    for name, case in tiny_models.CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            base, adapter, fresh, rows = (Path(scratch) / part for part in ("base", "adapter", "fresh", "rows.jsonl"))
            tiny_models.write_model(case, base, max_shard_size="8KB")
            tiny_models.write_tokenizer(base)
            tiny_models.write_adapter(case, base, adapter)
            tiny_models.write_rows(rows, tiny_models.ROWS)
            # An adapter that Burnish made itself, so that PEFT reads a config of ours too.
            options: dict[str, Any] = {"use_peft": True, "lora_r": 5, "lora_target_modules": "all-linear"}
            options |= {
                "use_rslora": True,
                "lora_modules_to_save": "lm_head",
                "learning_rate": 0.01,
                "output_dir": fresh,
            }
            burnish("sft", {"model_name_or_path": base, "dataset_name": rows} | options)

            for tuning, start in {"full": None, "PEFT's adapter": adapter, "our adapter": fresh}.items():
                errors = compare_job(base, start, rows, tiny_models.JOB | case.job, Path(scratch))
                verdict.add(f"{name} {tuning}", errors)
            for kind, nested in [("nf4", False), ("fp4", True)]:
                bits = {"load_in_4bit": True, "bnb_4bit_quant_type": kind, "use_bnb_nested_quant": nested}
                errors = compare_job(base, adapter, rows, tiny_models.JOB | case.job | bits, Path(scratch))
                verdict.add(f"{name} {kind}{' nested' * nested}", errors)
    verdict.close()
