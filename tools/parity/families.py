"""Every family, full, LoRA and QLoRA, against transformers, PEFT and bitsandbytes, on tiny random models."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import tiny_models
from json_lines import write_rows
from parity._bounds import Verdict
from parity._job import compare_job
from program import burnish

# The settings of Qwen3-MoE that its golden model leaves off.
SPARSE_STEP = {"num_hidden_layers": 4, "decoder_sparse_step": 2, "norm_topk_prob": True, "attention_bias": True}
WINDOW = {"use_sliding_window": True, "sliding_window": 9}
CASES = tiny_models.CASES | {
    "qwen3_moe step": tiny_models.Case("qwen3_moe", tiny_models.QWEN3_MOE | SPARSE_STEP | WINDOW)
}
MIXTURE_ADAPTERS: dict[str, dict[str, Any]] = {
    "attention only": {"lora_target_modules": ["q_proj", "k_proj", "v_proj", "o_proj"]},
    "whole routers": {"lora_modules_to_save": "gate"},
    "a pattern": {"lora_target_modules": r".*[01]\.[a-z_]+\.(q_proj|experts\.\d+\.(w2|down_proj))"},
}


def our_adapter(base: Path, rows: Path, folder: Path, options: dict[str, Any]) -> Path:
    """One that Burnish made itself, so that PEFT reads a config of ours too."""
    usual = {"use_peft": True, "lora_r": 5, "learning_rate": 0.01, "output_dir": folder, "overwrite_output_dir": True}
    burnish("sft", {"model_name_or_path": base, "dataset_name": rows} | usual | options)
    return folder


def compare_family(name: str, case: tiny_models.Case, scratch: Path, verdict: Verdict) -> None:
    base, adapter, other, fused, rows = (scratch / part for part in ("base", "adapter", "other", "fused", "rows.jsonl"))
    tiny_models.write_model(case, base, max_shard_size="8KB")
    tiny_models.write_tokenizer(base)
    tiny_models.write_adapter(case, base, adapter)
    write_rows(rows, tiny_models.ROWS)

    def compare(title: str, start: Path | None, options: dict[str, Any] | None = None, model: Path = base) -> None:
        job = tiny_models.JOB | case.job | (options or {})
        verdict.add(f"{name} {title}", compare_job(model, start, rows, job, scratch))

    compare("full", None)
    compare("PEFT's adapter", adapter)
    everything = {"lora_target_modules": "all-linear", "use_rslora": True, "lora_modules_to_save": "lm_head"}
    compare("our adapter", our_adapter(base, rows, other, everything))
    compare("nf4", adapter, {"load_in_4bit": True})
    compare("fp4 nested", adapter, {"load_in_4bit": True, "bnb_4bit_quant_type": "fp4", "use_bnb_nested_quant": True})
    if "num_local_experts" not in case.config:
        return

    compare("one row a step", None, {"per_device_train_batch_size": 1, "router_aux_loss_coef": 0.7, "max_steps": 5})
    compare("no balance loss", None, {"router_aux_loss_coef": 0})
    for title, options in MIXTURE_ADAPTERS.items():
        compare(title, our_adapter(base, rows, other, options))
    tiny_models.write_adapter_by_expert(base, other)
    compare("adapter by expert", other)
    tiny_models.write_model(case, fused, max_shard_size="8KB", save_original_format=False)
    tiny_models.write_tokenizer(fused)
    compare("fused full", None, model=fused)
    compare("fused nf4", adapter, {"load_in_4bit": True}, model=fused)


def main() -> None:
    warnings.simplefilter("ignore")
    verdict = Verdict()
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            compare_family(name, case, Path(scratch), verdict)
    verdict.close()
