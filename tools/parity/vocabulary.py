"""Adapters that add or train tokens: ours train as PEFT's trainable tokens do and load there, and PEFT's load here."""

import tempfile
from pathlib import Path
from typing import Any

import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

from common.bounds import Verdict, metric_error, step_errors, weight_error
from common.json_lines import write_rows
from common.program import burnish, logged
from peers import reference, tiny_models

TAGS = ["<|a|>", "<|b|>", "<|c|>", "<|d|>", "<|u1|>", "<|shut|>", "<|a1|>", "<|s1|>"]
TEMPLATE = (
    "<|a|><|b|><|c|><|d|>{% for m in messages %}<|{{ m.role[0] }}1|>{{ m.content }}<|shut|>{% endfor %}"
    "{% if add_generation_prompt %}<|a1|>{% endif %}"
)
CHATS = [
    {"messages": [{"role": "user", "content": row["prompt"][:9]}, {"role": "assistant", "content": row["completion"]}]}
    for row in tiny_models.ROWS
    if "<" not in row["prompt"]
]


def examples_for(folder: Path) -> list[reference.Example]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    texts = [tokenizer.apply_chat_template(chat["messages"], chat_template=TEMPLATE, tokenize=False) for chat in CHATS]
    all_ids = [tokenizer(text, add_special_tokens=False).input_ids for text in texts]
    return [reference.Example(ids, [0] + [1] * (len(ids) - 1)) for ids in all_ids]


@torch.no_grad()
def loss_error(model: Any, folder: Path, job: dict[str, Any]) -> float:
    theirs = -torch.cat([reference.target_log_probs(model.eval(), example) for example in examples_for(folder)]).mean()
    [ours] = burnish("eval sft", job | {"model_name_or_path": folder})
    return metric_error("loss", ours["eval_loss"], theirs.item())


def compare_own(family: str, base: Path, job: dict[str, Any], verdict: Verdict) -> None:
    """A job without learning gives both tools the adapter to start from."""
    start, out, merged = (base.parent / name for name in ("start", "out", "merged"))
    lora = {"model_name_or_path": base, "use_peft": True, "lora_r": 3, "lora_dropout": 0, "disable_dropout": True}
    burnish("sft", tiny_models.JOB | job | lora | {"output_dir": start, "learning_rate": 0})
    burnish("sft", tiny_models.JOB | job | lora | {"output_dir": out})
    model = AutoPeftModelForCausalLM.from_pretrained(start, is_trainable=True, dtype=torch.float32).eval()
    before = reference.trained_weights(model)
    errors = step_errors(
        logged(out), reference.train(model, examples_for(start), tiny_models.JOB), ["loss", "grad_norm"]
    )
    ours = AutoPeftModelForCausalLM.from_pretrained(out, is_trainable=True, dtype=torch.float32)
    errors["weights"] = weight_error(reference.trained_weights(ours), reference.trained_weights(model), before)
    burnish("merge", {"model_name_or_path": out, "output_dir": merged, "dtype": "float32"})
    errors |= {"reloaded": loss_error(ours, out, job), "merged": loss_error(reference.load(merged), out, job)}
    verdict.add(f"{family}, new tokens", errors)


def compare_pefts(family: str, base: Path, job: dict[str, Any], verdict: Verdict) -> None:
    embedding = "wte" if family == "gpt2" else "embed_tokens"
    kinds: dict[str, dict[str, Any]] = {
        "resized": {},
        "trainable tokens": {"trainable_token_indices": [53, 5, 48, 49]},
        "saved tables": {"modules_to_save": [embedding, "lm_head"]},
    }
    for name, settings in kinds.items():
        tokenizer = AutoTokenizer.from_pretrained(base)
        tokenizer.add_tokens(TAGS, special_tokens=True)
        model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
        model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", r=3, init_lora_weights=False, **settings))
        for weight in model.parameters():
            weight.data += 0.1 * torch.randn_like(weight) * weight.requires_grad
        for part in (model, tokenizer):
            part.save_pretrained(base.parent / name)
        verdict.add(f"{family}, PEFT's {name}", {"reloaded": loss_error(model, base.parent / name, job)})


def main() -> None:
    verdict = Verdict()
    torch.manual_seed(0)
    for family in ("llama2", "qwen3", "gpt2"):
        with tempfile.TemporaryDirectory() as scratch:
            base, rows, template = (Path(scratch, name) for name in ("base", "rows.jsonl", "template.jinja"))
            tiny_models.write_tokenizer(base)
            tiny_models.write_model(tiny_models.CASES[family], base)
            write_rows(rows, CHATS)
            template.write_text(TEMPLATE)
            job = {"dataset_name": rows, "chat_template_path": template}
            compare_own(family, base, job, verdict)
            compare_pefts(family, base, job, verdict)
    verdict.close()
