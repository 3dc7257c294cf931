"""Rollouts, and the requests that draw them."""

from __future__ import annotations

import hashlib
import json
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._errors import InputError
from ._values import Json, Row, as_row, plain


@dataclass(frozen=True)
class Rollout:
    """What the policy made of one prompt. One from elsewhere needs only `row` and `completion_ids`."""

    row: Row
    """The prompt's row, with all its columns."""
    completion_ids: list[int]
    """With the stop token, if there is one, and with all that came between the policy's turns."""
    completion: str = ""
    """The text of its last turn."""
    prompt: str | list[dict[str, Any]] = ""
    ended: bool = False
    """Whether it stopped by itself, and not at a limit on its length."""
    prompt_ids: list[int] | None = field(default=None, compare=False)
    """None stands for the tokens of the row's prompt."""
    env_mask: list[int] | None = None
    """For each of `completion_ids`, 1 if the policy drew it, and 0 if it is only context. None stands for all 1."""
    logprobs: list[float] | None = field(default=None, compare=False)
    """For each of them too, under whichever policy drew it."""
    policy_version: int | None = field(default=None, compare=False)
    """The trainer's `steps` when it drew them all, at its own temperature."""
    messages: list[dict[str, Any]] | None = None
    """Those that followed the prompt, where tools were offered or a server was asked."""
    earlier_branches: Sequence[Mapping[str, Any]] = ()
    """Where a chat template has rewritten earlier turns: the ids, masks and log-probs with which those were drawn."""
    episode: str | None = None
    """The name in the address at which a server was asked for it."""
    _environment: int | None = field(default=None, compare=False, repr=False)
    _digests: Mapping[str, str] | None = field(default=None, compare=False, repr=False)


def digests_of(fields: Mapping[str, Any]) -> dict[str, str]:
    names = ("row", "completion_ids", "prompt_ids", "logprobs")
    return {name: hashlib.blake2s(json.dumps(plain(fields[name])).encode()).hexdigest() for name in names}


def from_answer(fields: Json, row: Row) -> Rollout:
    return Rollout(row=row, **fields, _digests=digests_of(fields | {"row": as_row(row)}))


def token_ids(tokens: Iterable[Any], name: str) -> list[int]:
    numbers = [operator.index(token) for token in tokens]
    if bad := [number for number in numbers if not 0 <= number < 2**31]:
        raise InputError(f"{name} has {bad[0]}, which is no token's id.")
    return numbers


def as_branch(fields: Mapping[str, Any]) -> Json:
    branch: Json = {}
    for name in ("prompt_ids", "completion_ids", "env_mask", "logprobs"):
        if (values := plain(fields.get(name))) is None:
            continue
        if name == "logprobs":
            branch[name] = [None if value is None or not math.isfinite(value) else float(value) for value in values]
        else:
            branch[name] = (
                [int(bool(value)) for value in values] if name == "env_mask" else token_ids(fields[name], name)
            )
    return branch


def as_request(rollout: Rollout) -> Json:
    given = as_branch(vars(rollout)) | {
        "row": as_row(rollout.row),
        "policy_version": rollout.policy_version,
        "messages": plain(rollout.messages),
        "environment": rollout._environment,
        "earlier_branches": [as_branch(branch) for branch in rollout.earlier_branches],
    }
    if rollout._digests is None:
        return given
    # After `dataclasses.replace`, what was drawn along with another prompt or completion no longer holds.
    now = digests_of(vars(rollout) | {"row": given["row"]})
    kept = {name for name, digest in rollout._digests.items() if now[name] == digest}
    if "logprobs" not in kept:
        given["policy_version"] = None
    elif "completion_ids" not in kept:
        given.pop("logprobs", None)
    if "row" not in kept and "prompt_ids" in kept and rollout.messages is None and rollout.env_mask is None:
        given.pop("prompt_ids", None)
    return given


class Sampler:
    """The live policy."""

    _ask: Callable[[Json], Any]

    def generate(
        self,
        prompts: Iterable[Row | str | list[Any]],
        num_generations: int | None = None,
        *,
        max_new_tokens: int | None = None,
    ) -> list[Rollout]:
        """The completions of each prompt in turn. A trainer of GRPO or RLOO draws a group, unless a number is given.

        A prompt is a text, a list of messages, a list of token ids, or a row.
        """
        if isinstance(prompts, (str, Mapping)):
            raise InputError("prompts must be a list of texts, chats or rows. Put a single one in a list.")
        rows = [prompt if isinstance(prompt, Mapping) else {"prompt": prompt} for prompt in prompts]
        request = {"generate": [as_row(row) for row in rows], "samples": num_generations, "longest": max_new_tokens}
        found = self._ask(request)
        return [from_answer(fields, rows[i * len(rows) // len(found)]) for i, fields in enumerate(found)]

    def encode(self, text: str) -> list[int]:
        """The tokens of a text, with nothing added. Control tokens count as such."""
        return list(self._ask({"encode": text}))
