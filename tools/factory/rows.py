"""Token ids and masks of LLaMA-Factory's demo sets, under each named template."""

import re
import shutil
import tempfile
from pathlib import Path

from llamafactory.data.mm_plugin import get_mm_plugin
from llamafactory.data.template import TEMPLATES
from transformers import AutoTokenizer

from common.bounds import Verdict
from common.paths import SAMPLES
from factory._peer import Keys, run_ours, their_rows

# Each template's tokenizer. The samples have none of Llama 3, so Qwen's gets its control tokens.
TOKENIZERS = {
    "llama2": "llama2",
    "llama3": "qwen2.5",
    "mistral": "mistral-32000",
    "qwen": "qwen2.5",
    "qwen3": "qwen3",
    "qwen3_nothink": "qwen3",
    "chatml": "qwen2.5",
    "alpaca": "llama2",
    "default": "mistral-v0.3",
}
# These run on Qwen's tokenizer, with the control tokens that they write.
OTHERS = """deepseek deepseek3 deepseekr1 gemma gemma2 gemma3 gemma4 gemma4n glm4_7 glm4_moe gpt_oss granite3 lfm2
ministral ministral3 mistral_small moonlight olmo phi phi4 phi4_mini qwen3_5 qwen3_5_nothink qwen3_6 qwen3_vl
qwen3_vl_nothink smollm smollm2 yi zephyr""".split()  # noqa: SIM905
CONFIGS = {"llama2": "Llama-2-7B", "qwen2.5": "Qwen2.5-0.5B-Instruct", "qwen3": "Qwen3-0.6B"}
LLAMA3_TOKENS = ["<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"]

JOBS: dict[str, Keys] = {
    "tools": {"dataset": "glaive_toolcall_en_demo"},
    "tools, cut": {"dataset": "glaive_toolcall_en_demo", "cutoff_len": 200},
    "last turn": {"dataset": "glaive_toolcall_en_demo", "cutoff_len": 300, "mask_history": True},
    "pairs": {"stage": "dpo", "dataset": "dpo_en_demo", "cutoff_len": 512},
    "labels": {"stage": "kto", "dataset": "kto_en_demo", "cutoff_len": 512},
}


def control_tokens(template: str) -> list[str]:
    if template == "llama3":
        return LLAMA3_TOKENS
    return sorted(set(re.findall(r"<[|\uff5c]?[a-zA-Z_]+[|\uff5c]?>|\[/?[gA-Z_]+\]", repr(TEMPLATES[template]))))


def model_folder(template: str, scratch: Path) -> Path:
    name, folder = TOKENIZERS.get(template, "qwen2.5"), scratch / template
    shutil.copytree(SAMPLES / "tokenizers" / name, folder)
    shutil.copy(SAMPLES / "configs" / CONFIGS.get(name, "Mistral-7B-Instruct-v0.3") / "config.json", folder)
    if template == "llama3" or template in OTHERS:
        tokenizer = AutoTokenizer.from_pretrained(folder)
        tokens = control_tokens(template)
        tokenizer.add_special_tokens({"bos_token": "<|begin_of_text|>", "extra_special_tokens": tokens})
        tokenizer.save_pretrained(folder)
    return folder


def main() -> None:
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for template in (*TOKENIZERS, *OTHERS):
            # Only text is compared, and a plugin for images would ask for a processor.
            TEMPLATES[template].mm_plugin = get_mm_plugin("base")
            model = model_folder(template, scratch)
            for name, job in JOBS.items():
                data = str(SAMPLES / "datasets" / "llamafactory")
                keys: Keys = {"model_name_or_path": str(model), "template": template, "dataset_dir": data} | job
                if template in OTHERS:
                    keys["max_samples"] = 40
                if TEMPLATES[template].efficient_eos and "cutoff_len" in job and "stage" not in job:
                    print(f"     {template}: {name} is not compared, since only LLaMA-Factory ends a cut row with EOS")
                    continue
                ours, theirs = run_ours("inspect train", keys, scratch), their_rows(keys, scratch)
                unequal = [at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b]
                errors = {"unequal": float(len(unequal)), "missing": float(abs(len(ours) - len(theirs)))}
                verdict.add(f"{template}: {len(theirs)} of {name}", errors)
                if unequal:
                    print(f"the first is row {unequal[0] + 1}")
    verdict.close()
