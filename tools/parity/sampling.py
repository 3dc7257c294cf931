"""What `generate` says for every family, greedy and drawn, against transformers' own, on tiny random models."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedTokenizerFast

from common.bounds import Verdict
from common.json_lines import write_rows
from common.program import burnish
from peers import reference, tiny_models

PROMPTS = [*(row["prompt"] for row in tiny_models.ROWS[:2]), *tiny_models.LONG_PROMPTS]
# A completion is longer than a page of the cache, and than every sliding window.
NEW_TOKENS = 100
# The seats free up at different times, so that later prompts join a running batch on used pages.
FEW_SEATS = {"max_num_seqs": 3}
DRAWS = 3000
FILTERS: list[dict[str, Any]] = [
    {"temperature": 1.0, "top_k": 5},
    {"temperature": 0.7, "top_p": 0.8},
    {"temperature": 1.5, "min_p": 0.3},
    # Each of these depends on the order in which the rules apply.
    {"temperature": 2.0, "top_k": 12, "top_p": 0.7, "min_p": 0.2},
    {"temperature": 1.3, "top_p": 0.6, "repetition_penalty": 3.0, "min_new_tokens": 1},
]


class Pair:
    """One model in Burnish and in transformers."""

    def __init__(self, base: Path, adapter: Path | None, rows: Path) -> None:
        self.rows = rows
        self.source = {"model_name_or_path": base} | ({"adapter_name_or_path": adapter} if adapter else {})
        self.model = reference.load(base, adapter)
        self.tokenizer = PreTrainedTokenizerFast.from_pretrained(base)
        self.stop = self.tokenizer.convert_tokens_to_ids(tiny_models.STOPS)

    def ours(self, prompts: list[str], options: dict[str, Any]) -> list[list[int]]:
        write_rows(self.rows, [{"prompt": prompt} for prompt in prompts])
        lines = burnish("generate", self.source | {"dataset_name": self.rows} | options)
        return [line["completion_ids"] for line in lines]

    def their_greedy(self, rules: dict[str, Any]) -> list[list[int]]:
        return [
            reference.greedy(self.model, ids, NEW_TOKENS, self.stop, tokenizer=self.tokenizer, **rules)
            for ids in self.tokenizer(PROMPTS).input_ids
        ]

    def their_chances(self, prompt: str, rules: dict[str, Any]) -> Any:
        """Of the first token, after all of transformers' logits processors."""
        settings = {"do_sample": True, "top_k": 0, "max_new_tokens": 1, "eos_token_id": self.stop, "pad_token_id": 0}
        ids = torch.tensor([self.tokenizer(prompt).input_ids])
        settings |= {"attention_mask": torch.ones_like(ids), "output_scores": True, "return_dict_in_generate": True}
        return self.model.generate(input_ids=ids, **settings | rules).scores[0][0].softmax(-1)


def greedy_errors(pair: Pair) -> dict[str, float]:
    """How many completions differ under each rule."""
    errors: dict[str, float] = {}

    def compare(title: str, rules: dict[str, Any]) -> list[list[int]]:
        theirs = pair.their_greedy(rules)
        options = {"temperature": 0, "max_new_tokens": NEW_TOKENS} | rules
        runs = [pair.ours(PROMPTS, options | seats) for seats in ({}, FEW_SEATS)]
        errors[title] = sum(a != b for ours in runs for a, b in zip(ours, theirs, strict=True))
        return theirs

    compare("greedy", {})
    compare("min_new_tokens", {"min_new_tokens": 70})
    penalised = {"repetition_penalty": 1.7, "min_new_tokens": 9}
    # Pieces of what the model says, so that they do occur: some before min_new_tokens, and some after. An id beyond
    # the tokenizer's has no text, but transformers finds no string across it.
    runs = [ids[3 * index + 2 : 3 * index + 5] for index, ids in enumerate(compare("penalty", penalised))]
    pieces = [pair.tokenizer.decode(run) for run in runs if len(run) == 3 and max(run) < len(pair.tokenizer)]
    compare("stop_strings", penalised | {"stop_strings": pieces})
    return errors


def draw_errors(pair: Pair) -> dict[str, float]:
    """How many tokens only one side can draw, and how many are drawn more than five deviations off their chance."""
    prompt = tiny_models.ROWS[1]["prompt"]
    errors = {"support": 0.0, "frequencies": 0.0}
    for rules in FILTERS:
        expected = DRAWS * pair.their_chances(prompt, rules)
        drawn = torch.tensor(pair.ours([prompt] * DRAWS, rules | {"max_new_tokens": 1}))
        counts = drawn.flatten().bincount(minlength=len(expected))
        errors["support"] += ((counts > 0) != (expected > 0)).sum().item()
        errors["frequencies"] += (
            ((counts - expected).abs() > 5 * (expected * (1 - expected / DRAWS)).sqrt()).sum().item()
        )
    return errors


def main() -> None:
    warnings.simplefilter("ignore")
    verdict = Verdict()
    for name, case in tiny_models.ALL_CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            base, adapter, rows = (Path(scratch) / part for part in ("base", "adapter", "rows.jsonl"))
            tiny_models.write_model(case, base)
            tiny_models.write_tokenizer(base)
            tiny_models.write_adapter(case, base, adapter)
            plain = Pair(base, None, rows)
            verdict.add(name, greedy_errors(plain))
            verdict.add(f"{name} with an adapter", greedy_errors(Pair(base, adapter, rows)))
            if name in ("llama3", "bart"):
                verdict.add(f"{name} draws", draw_errors(plain))
    verdict.close()
