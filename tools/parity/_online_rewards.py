"""A reward model's scores of what `burnish grpo` really samples, against transformers' of the same text."""

import tempfile
from pathlib import Path

import torch
from transformers import AutoConfig, AutoTokenizer

from common.bounds import Verdict
from common.json_lines import read_rows, write_rows
from common.program import burnish
from parity._saved_rewards import score_error
from peers import reference, tiny_models
from peers.online.cases import JOB
from peers.online.rollouts import BATCH, GROUP
from peers.preference.cases import MODELS
from peers.preference.rows import CHATS, TEXTS, Rows, turn

STEPS = 2


@torch.no_grad()
def error_of(judge: Path, pairs: Rows, scratch: Path) -> float:
    rows, output = scratch / "prompts.jsonl", scratch / "output"
    write_rows(rows, [{"prompt": pair["prompt"]} for pair in [*pairs, *pairs]])
    files = {"model_name_or_path": MODELS / "qwen3/model", "tokenizer_name_or_path": MODELS / "tokenizer"}
    files |= {"dataset_name": rows, "reward_model_path": judge, "output_dir": output}
    burnish("grpo", JOB | files | {"num_generations": GROUP, "max_steps": STEPS, "log_completions": True})

    lines = read_rows(output / "completions.jsonl")
    if len(lines) != STEPS * BATCH:
        raise ValueError(f"{len(lines)} of {STEPS * BATCH} completions are logged")
    model, tokenizer = reference.load(judge, reward=True), AutoTokenizer.from_pretrained(judge)
    answers = tokenizer.batch_decode([line["completion_ids"] for line in lines], skip_special_tokens=True)
    answered = [
        {"prompt": line["prompt"], "answer": answer if isinstance(line["prompt"], str) else turn("assistant", answer)}
        for line, answer in zip(lines, answers, strict=True)
    ]
    # TRL's GRPO adds no special token to a text, not even the EOS.
    texts = [row["prompt"] + row["answer"] for row in answered]
    texts = texts if isinstance(texts[0], str) else tokenizer.apply_chat_template(texts, tokenize=False)
    scores = [model(**tokenizer(text, add_special_tokens=False, return_tensors="pt")).logits for text in texts]
    return score_error([line["reward"] for line in lines], torch.cat(scores))


def compare(verdict: Verdict) -> None:
    for family in ("llama2", "gpt2"):
        for form, pairs in {"texts": TEXTS, "chats": CHATS}.items():
            with tempfile.TemporaryDirectory() as scratch:
                judge = Path(scratch, "judge")
                tiny_models.write_reward_model(MODELS / family / "model", judge)
                tiny_models.write_tokenizer(judge)
                # This pad token ends every chat.
                pad = AutoTokenizer.from_pretrained(judge).convert_tokens_to_ids("\n")
                AutoConfig.from_pretrained(judge, pad_token_id=pad).save_pretrained(judge)
                verdict.add(f"{family} scores sampled {form}", {"scores": error_of(judge, pairs, Path(scratch))})
    verdict.end_group("reward models")
