"""Every family, full, LoRA and QLoRA, against transformers, PEFT and bitsandbytes, on tiny random models."""

import json
import os
import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoTokenizer

from common.bounds import Verdict
from common.json_lines import write_rows
from common.paths import SAMPLES
from common.program import burnish
from parity._job import compare_job
from peers import reference, tiny_models

# The settings of Qwen3-MoE that its golden model leaves off.
SPARSE_STEP = {"num_hidden_layers": 4, "decoder_sparse_step": 2, "norm_topk_prob": True, "attention_bias": True}
WINDOW = {"use_sliding_window": True, "sliding_window": 9}
# Those of BART. Its padding row, which no lookup trains, is here the one that the decoder starts with.
UNSCALED = {"scale_embedding": False, "activation_function": "gelu_new", "pad_token_id": 2, "encoder_layers": 4}
# Those of Gemma 4's largest dense model.
KEYS_AS_VALUES = {
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "num_kv_shared_layers": 0,
    "hidden_size_per_layer_input": 0,
}
CASES = tiny_models.ALL_CASES | {
    "qwen3_moe step": tiny_models.Case("qwen3_moe", tiny_models.QWEN3_MOE | SPARSE_STEP | WINDOW),
    "bart unscaled": tiny_models.Case("bart", tiny_models.BART | UNSCALED, scales=tiny_models.BART_SCALES),
    "gemma4 keys as values": tiny_models.Case(
        "gemma4",
        {"text_config": tiny_models.GEMMA4 | KEYS_AS_VALUES},
        scales=tiny_models.GEMMA4_SCALES,
    ),
    "mistral3": tiny_models.Case(
        "mistral3",
        {
            "text_config": tiny_models.MINISTRAL3 | {"model_type": "ministral3"},
            "vision_config": tiny_models.VISION | {"head_dim": 4},
            "tie_word_embeddings": False,
        },
        lora={"target_modules": ["q_proj", "v_proj", "up_proj"]},
    ),
}
MIXTURE_ADAPTERS: dict[str, dict[str, Any]] = {
    "attention only": {"lora_target_modules": r".*self_attn\.[a-z_]*proj[a-z_]*"},
    "whole routers": {"lora_modules_to_save": "gate"},
    "a pattern": {"lora_target_modules": r".*[01]\.[a-z_]+\.(q_proj|experts\.\d+\.(w2|down_proj))"},
}
STACK_ADAPTERS: dict[str, dict[str, Any]] = {
    "whole routers": {"lora_modules_to_save": "router"},
    "the experts' downs": {"lora_target_parameters": "experts.down_proj"},
}

BART_EMBEDDINGS = ["model.shared", "model.encoder.embed_tokens", "model.decoder.embed_tokens"]
# The modules that hold the embedding, whether names begin with "model.", and whether final_logits_bias is there.
BART_CHECKPOINTS = {
    "bare": (["model.shared"], False, False),
    "bare, decoder's table": (["model.decoder.embed_tokens"], False, False),
    "bare, all tables": (BART_EMBEDDINGS, False, False),
    "decoder's table": (["model.decoder.embed_tokens"], True, True),
    "all tables": ([*BART_EMBEDDINGS, "lm_head"], True, True),
    "no logits bias": (["model.shared"], True, False),
}
# Its long source crosses the attention kernel's tiles, as the long completion does.
BART_ROWS = [
    *tiny_models.ROWS,
    {"prompt": tiny_models.ROWS[2]["completion"], "completion": tiny_models.LONG_PROMPTS[-1]},
]


def write_bart_checkpoint(base: Path, folder: Path, tables: list[str], prefixed: bool, logits_bias: bool) -> None:
    """The same model under the names that published ones have."""
    shutil.copytree(base, folder, ignore=shutil.ignore_patterns("*.safetensors*"), dirs_exist_ok=True)
    weights = {name: value for file in base.glob("*.safetensors") for name, value in load_file(file).items()}
    table = weights.pop("model.shared.weight")
    weights |= {f"{module}.weight": table.clone() for module in tables}
    if not logits_bias:
        del weights["final_logits_bias"]
    if not prefixed:
        weights = {name.removeprefix("model."): value for name, value in weights.items()}
        config = json.loads((folder / "config.json").read_text()) | {"architectures": ["BartModel"]}
        (folder / "config.json").write_text(json.dumps(config))
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def compare_bart_rows(scratch: Path, verdict: Verdict) -> None:
    """With the published config and a tokenizer that puts special tokens at both ends."""
    config, tokenizer = SAMPLES / "configs/bart-base", SAMPLES / "tokenizers/roberta-for-bart"
    if not config.exists():
        print(f"skipped BART's rows: {config} is missing")
        return
    folder, file = scratch / "published", scratch / "rows.jsonl"
    for part in (config, tokenizer):
        shutil.copytree(part, folder, dirs_exist_ok=True)
    rows = [
        *BART_ROWS,
        {"prompt": " Größe:  東京 🙂\n", "completion": "  Ends in a space "},
        {"prompt": "", "completion": "<s>Its own ends.</s>"},
        {"prompt": "Nothing follows.", "completion": ""},
    ]
    write_rows(file, rows)
    peer = AutoTokenizer.from_pretrained(folder)
    start = json.loads((config / "config.json").read_text())["decoder_start_token_id"]
    ours = map(
        reference.inspected_example, burnish("inspect sft", {"model_name_or_path": folder, "dataset_name": file})
    )
    # A text that has its special tokens already gets no second ones; see docs/data.md.
    bare = [row | {"completion": row["completion"].removeprefix("<s>").removesuffix("</s>")} for row in rows]
    theirs = [reference.source_example(peer, row, start) for row in bare]
    verdict.add("bart-base rows", {"ids": sum(a != b for a, b in zip(ours, theirs, strict=True))})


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
    write_rows(rows, BART_ROWS if case.model_type == "bart" else tiny_models.ROWS)

    def compare(title: str, start: Path | None, options: dict[str, Any] | None = None, model: Path = base) -> None:
        job = tiny_models.JOB | case.job | (options or {})
        verdict.add(f"{name} {title}", compare_job(model, start, rows, job, scratch))

    compare("full", None)
    compare("PEFT's adapter", adapter)
    everything = {"lora_target_modules": "all-linear", "use_rslora": True, "lora_modules_to_save": "lm_head"}
    compare("our adapter", our_adapter(base, rows, other, everything))
    compare("nf4", adapter, {"load_in_4bit": True})
    compare("fp4 nested", adapter, {"load_in_4bit": True, "bnb_4bit_quant_type": "fp4", "use_bnb_nested_quant": True})
    if "text_config" in case.config:
        tiny_models.write_model(case, fused, save_original_format=False)
        tiny_models.write_tokenizer(fused)
        compare("with version 5's names", None, model=fused)
        compare("with version 5's names, LoRA", adapter, model=fused)
    if name == "bart":
        compare("default targets", our_adapter(base, rows, other, {}))
        compare("all linear", our_adapter(base, rows, other, {"lora_target_modules": "all-linear"}))
        compare("weight decay", None, {"weight_decay": 0.1})
        for title, form in BART_CHECKPOINTS.items():
            write_bart_checkpoint(base, scratch / "shipped", *form)
            compare(title, None, model=scratch / "shipped")
            compare(f"{title} LoRA", adapter, model=scratch / "shipped")
        compare_bart_rows(scratch, verdict)
    if not {"num_local_experts", "num_experts", "n_routed_experts"} & case.config.keys():
        return

    # transformers has no balance loss for DeepSeek's router.
    if "router_aux_loss_coef" in case.config:
        compare("one row a step", None, {"per_device_train_batch_size": 1, "router_aux_loss_coef": 0.7, "max_steps": 5})
        compare("no balance loss", None, {"router_aux_loss_coef": 0})
    if tiny_models.has_stacks(AutoConfig.from_pretrained(base)):
        for title, options in STACK_ADAPTERS.items():
            compare(title, our_adapter(base, rows, other, options))
        return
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
    only = os.environ.get("BURNISH_MODELS")
    for name, case in CASES.items():
        if only and name not in only.split(","):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            compare_family(name, case, Path(scratch), verdict)
    verdict.close()
