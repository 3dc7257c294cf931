"""The reward models that Burnish saves, loaded as a user of transformers or PEFT would, against `burnish score`."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import AutoPeftModelForSequenceClassification
from transformers import AutoModelForSequenceClassification, PreTrainedTokenizerFast

from common.bounds import Verdict, metric_error
from common.json_lines import write_rows
from common.program import burnish
from peers import tiny_models
from peers.preference.cases import CLASSIFIERS
from peers.preference.rows import CHATS, TEXTS

# The pad token of a model and of its tokenizer. Transformers reads a reward off the last token that is no padding.
PADS = {"llama3": "</s>", "gpt2": "</s>", "qwen3": "<unk>"}
LOADING = {"dtype": torch.float32, "experts_implementation": "eager", "attn_implementation": "eager"}
SINGLES = [{"prompt": pair["prompt"], "completion": pair["chosen"]} for pair in TEXTS]


def texts_of(tokenizer: Any, rows: list[dict[str, Any]]) -> list[str]:
    joined = [row["prompt"] + row[side] for row in rows for side in row if side != "prompt"]
    if isinstance(joined[0], str):
        return [text + tokenizer.eos_token for text in joined]
    return tokenizer.apply_chat_template(joined, tokenize=False)


def load(folder: Path) -> Any:
    if (folder / "adapter_config.json").exists():
        return AutoPeftModelForSequenceClassification.from_pretrained(folder, num_labels=1, **LOADING).eval()
    model, report = AutoModelForSequenceClassification.from_pretrained(folder, output_loading_info=True, **LOADING)
    if any(report.values()):
        raise ValueError(f"{folder} does not load cleanly: {report}")
    return model


def score_error(ours: list[float], theirs: Any) -> float:
    return max(metric_error("mean_reward", *both) for both in zip(ours, theirs.flatten().tolist(), strict=True))


@torch.no_grad()
def score_errors(folder: Path, scored: Path, scratch: Path) -> dict[str, float]:
    """The peer's scores with `folder` against ours with `scored`: each row alone, and in a padded batch."""
    model, tokenizer = load(folder), PreTrainedTokenizerFast.from_pretrained(folder)
    errors: dict[str, float] = {}
    for form, rows in {"singles": SINGLES, "chats": CHATS, "texts": TEXTS}.items():
        write_rows(scratch / "scored.jsonl", rows)
        lines = burnish("score", {"model_name_or_path": scored, "dataset_name": scratch / "scored.jsonl"})
        ours = [line[key] for line in lines for key in ("score", "chosen_score", "rejected_score") if key in line]
        texts = texts_of(tokenizer, rows)
        alone = torch.cat([model(**tokenizer(text, return_tensors="pt")).logits for text in texts])
        errors[form] = score_error(ours, alone)

    if model.config.pad_token_id is None:
        tokenizer.pad_token = "<unk>"
        model.config.pad_token_id = tokenizer.pad_token_id
    tokenizer.pad_token = tokenizer.convert_ids_to_tokens(model.config.pad_token_id)
    return errors | {"padded": score_error(ours, model(**tokenizer(texts, padding=True, return_tensors="pt")).logits)}


def compare_family(family: str, scratch: Path, verdict: Verdict) -> None:
    case, base, tuned, rows = tiny_models.CASES[family], scratch / "base", scratch / "tuned", scratch / "rows.jsonl"
    tiny_models.write_tokenizer(base)
    if pad := PADS.get(family):
        PreTrainedTokenizerFast.from_pretrained(base, pad_token=pad).save_pretrained(base)
        case = replace(case, config=case.config | {"pad_token_id": tiny_models.SPECIALS.index(pad)})
    tiny_models.write_model(case, base)
    tiny_models.write_adapter(case, base, tuned)
    write_rows(rows, TEXTS)

    # One that transformers saved, whose config keeps its pad token.
    foreign = scratch / "foreign"
    tiny_models.write_reward_model(base, foreign)
    PreTrainedTokenizerFast.from_pretrained(base).save_pretrained(foreign)
    verdict.add(f"{family} from transformers", score_errors(foreign, foreign, scratch))

    lora = {"use_peft": True, "lora_r": 3, "lora_target_modules": "all-linear"}
    starts: dict[str, dict[str, Any]] = {"full": {}, "adapter": lora, "from_sft": {"model_name_or_path": tuned}}
    for name, start in starts.items():
        output, merged = scratch / name, scratch / f"{name}-merged"
        files = {"model_name_or_path": base, "dataset_name": rows, "output_dir": output, "save_strategy": "no"}
        burnish("reward", tiny_models.JOB | files | start)
        verdict.add(f"saved {family} {name}", score_errors(output, output, scratch))
        if (output / "adapter_config.json").exists():
            burnish("merge", {"adapter_name_or_path": output, "output_dir": merged, "dtype": "float32"})
            verdict.add(f"saved {family} {name}, merged", score_errors(merged, output, scratch))


def compare(verdict: Verdict) -> None:
    for family in CLASSIFIERS:
        with tempfile.TemporaryDirectory() as scratch:
            compare_family(family, Path(scratch), verdict)
    verdict.end_group("saved reward models")
