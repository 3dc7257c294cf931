"""One greedy run of transformers' `generate`, in a process of its own. Prints its time and completions as JSON."""

import json
import sys
import time
from os.path import commonprefix
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

from bench.workloads import METHODS
from common.json_lines import read_rows


def asked(row: dict[str, Any]) -> list[dict[str, str]]:
    return [{"role": "user", "content": row["question"]}]


def tokenizer_of(folder: Path | str) -> Any:
    """As tokenizer.json has it. `AutoTokenizer` would drop SmolLM2's splitting of digits, and so give other ids."""
    return PreTrainedTokenizerFast.from_pretrained(folder)


def load(folder: Path, rows: Path) -> tuple[Any, list[list[int]]]:
    """The model, and the ids of each prompt."""
    chats = [asked(row) for row in read_rows(rows)]
    prompts = tokenizer_of(folder).apply_chat_template(chats, add_generation_prompt=True).input_ids
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), prompts


@torch.inference_mode()
def gaps_at_partings(folder: Path, rows: Path, ours: list[list[int]], theirs: list[list[int]]) -> list[float]:
    """For each row whose two completions differ, the distance between the logits of their first unequal tokens."""
    model, prompts = load(folder, rows)
    gaps = []
    for prompt, one, other in zip(prompts, ours, theirs, strict=True):
        if one != other:
            at = len(commonprefix([one, other]))
            logits = model(torch.tensor([prompt + one[:at]])).logits[0, -1]
            gaps.append(abs(logits[one[at]] - logits[other[at]]).item())
    return gaps


@torch.inference_mode()
def complete(model: Any, prompts: list[list[int]], count: int) -> list[list[int]]:
    width = max(map(len, prompts))
    padded = torch.tensor([[-1] * (width - len(prompt)) + prompt for prompt in prompts])
    settings = {"do_sample": False, "min_new_tokens": count, "max_new_tokens": count, "pad_token_id": 0}
    return model.generate(padded.clamp(min=0), attention_mask=(padded >= 0).long(), **settings)[:, width:].tolist()


def main() -> None:
    job = json.loads(sys.argv[1])
    torch.set_num_threads(job["threads"])
    model, prompts = load(Path(job["model"]), Path(job["rows"]))
    batches = [prompts[first : first + job["batch"]] for first in range(0, len(prompts), job["batch"])]
    start = time.perf_counter()
    completions = [ids for batch in batches for ids in complete(model, batch, METHODS["generate"].new_tokens)]
    print(json.dumps({"seconds": time.perf_counter() - start, "completions": completions}))


if __name__ == "__main__":
    main()
