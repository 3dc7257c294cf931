"""GRPO with tools and environments against TRL, which replays our turns, and tools' schemas against transformers."""

import contextlib
import enum
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any, Literal
from unittest import mock

from transformers import AutoTokenizer
from transformers.utils import get_json_schema

import burnish
from burnish._schemas import tool_schema
from common.bounds import Verdict, weight_error
from common.paths import ROOT
from common.program import logged
from parity.online import metric_errors
from parity.preferences import worst_of
from peers import reference, trl_trainers
from peers.online import peer
from peers.online.cases import JOB
from peers.preference.cases import MODELS
from peers.preference.peer import saved_weights

STEPS, PROMPTS, GROUP = 3, 3, 4
ROWS = [{"prompt": [{"role": "user", "content": f"say {i}"}]} for i in range(STEPS * PROMPTS)]
# TRL also runs the calls of a turn that was cut off, and so counts more of them. The open loop has no such metrics.
NOT_COMPARED = (*peer.NOT_COMPARED, "tools/")


class Unit(enum.Enum):
    METRE = "m"
    FOOT = 3


def convert(
    length: float, unit: Unit, way: Literal["up", "down"] | None = None, names: dict[str, list[int]] | None = None
) -> tuple[int, str]:
    """Converts a length.

    It has a second paragraph.

    Args:
        length (float): How long,
            note: on two lines.
        unit: Which.

        way: Where to round.
        names: Anything.

    Returns:
        The length: and its unit.

    Raises:
        ValueError: Never.
    """
    raise NotImplementedError


def order(drink: str, size: int | str, extra: Any = None) -> None:
    """Orders. Args are below.

    Args:
        drink: Which (choices: ["tea", " coffee"])
        size: How much.
        extra: More.
    """


def echo(text: str) -> str:
    """Says the end of a text back.

    Args:
        text: What to say.
    """
    return text[-3:]


class Counter:
    def reset(self, **_: Any) -> str:
        self.count = 0
        return " and count"

    async def echo(self, text: str) -> int:
        """Counts.

        Args:
            text: Anything.
        """
        self.count += 1
        return self.count


def of_tokens(completion_ids: list[list[int]], **_: Any) -> list[float]:
    return [sum(ids) % 5 for ids in completion_ids]


def of_messages(completions: list[list[dict[str, Any]]], **_: Any) -> list[float]:
    """It differs unless both tools find the same calls, and give the same results."""
    return [
        sum(
            len(one["content"]) + len(json.dumps(one.get("tool_calls", 0))) + len(one.get("name", ""))
            for one in messages
        )
        / 100
        for messages in completions
    ]


CASES: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "tools": ({}, {"tools": [echo]}),
    "tools_one_round": ({"max_tool_calling_iterations": 1, "loss_type": "grpo", "beta": 0.1}, {"tools": [echo]}),
    "tools_truncated": ({"mask_truncated_completions": True, "entropy_coef": 0.05}, {"tools": [echo]}),
    "environment": ({"importance_sampling_level": "sequence"}, {"environment_factory": Counter}),
}


def write_tokenizer(folder: Path) -> Path:
    """Both tools stop only at the end of a turn."""
    shutil.copytree(MODELS / "tokenizer", folder)
    shutil.copy(ROOT / "tests/agents/chat_template.jinja", folder)
    config = json.loads((ROOT / "tests/agents/tokenizer_config.json").read_text()) | {"eos_token": "<|end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def replayer(rollouts: list[burnish.Rollout]) -> Any:
    """Stands in for TRL's sampler. It finds no turn if TRL has put other tokens before it than we did."""
    turns: dict[tuple[int, ...], list[list[int]]] = {}
    for one in rollouts:
        mask, ids = one.env_mask or [1] * len(one.completion_ids), one.completion_ids
        for start in (i for i, bit in enumerate(mask) if bit and (i == 0 or not mask[i - 1])):
            turns.setdefault((*(one.prompt_ids or []), *ids[:start]), []).append(
                ids[start : [*mask, 0].index(0, start)]
            )
    return lambda prompt_ids, *_, **__: ([turns[tuple(ids)].pop(0) for ids in prompt_ids], None, None)


def compare(name: str, scratch: Path, tokenizer: Path) -> dict[str, float]:
    settings, code = CASES[name]
    settings = JOB | {"max_steps": STEPS, "num_generations": GROUP, "max_completion_length": 70} | settings
    # The model's own EOS is not drawn, and the end of a turn often is.
    settings["generation_kwargs"] = {"suppress_tokens": [0, 1, 2, 3, 4, 49, 50, 51, 52], "sequence_bias": [[[5], 1.5]]}
    settings["chat_template_kwargs"] = {"keeps_thoughts": True}
    base, output, rewards = MODELS / "qwen3/model", scratch / name, [of_tokens, of_messages]
    job = settings | code | {"tokenizer_name_or_path": tokenizer, "output_dir": output, "reward_funcs": rewards}
    rollouts = []
    with contextlib.redirect_stderr(io.StringIO()), burnish.Trainer("grpo", base, **job) as ours:
        for step in range(STEPS):
            rollouts += ours.generate(ROWS[step * PROMPTS :][:PROMPTS])
            ours.step(rollouts[-PROMPTS * GROUP :])
    if sum(one.env_mask is not None for one in rollouts) < len(rollouts) / 4:
        sys.exit(f"{name} would not test tools, since few rollouts call one")

    model = reference.load(base, None)
    arguments = {
        "processing_class": AutoTokenizer.from_pretrained(tokenizer, pad_token="<unk>"),
        "reward_funcs": rewards,
    }
    theirs = trl_trainers.make_trainer(
        "grpo", model, settings | {"shuffle_dataset": False}, scratch / "trl", ROWS, **arguments | code
    )
    with mock.patch.object(theirs, "_generate_single_turn", replayer(rollouts)):
        theirs.train()
    model.save_pretrained(scratch / "trl")
    lines = [
        {key: line[key] for key in line if not key.startswith(NOT_COMPARED)} for line in trl_trainers.history(theirs)
    ]
    errors = metric_errors("grpo", logged(output), lines)
    weights = weight_error(saved_weights(output), saved_weights(scratch / "trl"), saved_weights(base))
    return {"loss": errors.pop("loss"), "grad_norm": errors.pop("grad_norm"), "weights": weights} | worst_of(
        "metrics", errors
    )


def main() -> None:
    trl_trainers.silence()
    for tool in (convert, order, echo, Counter().echo):
        if (ours := json.dumps(tool_schema(tool))) != (theirs := json.dumps(get_json_schema(tool))):
            sys.exit(f"the schemas differ:\n{ours}\n{theirs}")
    print("ok   schemas")
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as scratch:
        tokenizer = write_tokenizer(Path(scratch, "tokenizer"))
        for name in CASES:
            verdict.add(name, compare(name, Path(scratch), tokenizer))
    verdict.close()
