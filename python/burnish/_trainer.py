"""The open loop: the program samples and learns, and the caller decides on what."""

import math
import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, SupportsFloat

from ._commands import Model
from ._errors import InputError
from ._options import Row, as_row
from ._process import Json, Program
from ._worker import BadRewards, as_rewards


@dataclass(frozen=True)
class Rollout:
    """One completion. `step` reads only `row` and `completion_ids`, so one from elsewhere needs no more."""

    row: Row
    """The prompt's row, with all its columns."""
    completion_ids: list[int]
    """With the stop token, if there is one."""
    completion: str = ""
    prompt: str | list[dict[str, Any]] = ""
    ended: bool = False
    """Whether it stopped by itself, and not at a limit on its length."""


def as_request(rollouts: Iterable[Rollout]) -> list[Json]:
    return [
        {"row": as_row(rollout.row), "completion_ids": [token_id(token) for token in rollout.completion_ids]}
        for rollout in rollouts
    ]


def token_id(token: Any) -> int:
    number = operator.index(token)
    if not 0 <= number < 2**31:
        raise InputError(f"completion_ids has {number}, which is no token's id.")
    return number


class Trainer:
    """PPO, GRPO or RLOO, a call at a time. Keywords are the command's options.

    Leaving a `with` block saves the result in `output_dir`; after an exception, it saves a checkpoint instead.
    A call that raises InputError has changed nothing, and the trainer goes on.
    """

    def __init__(self, method: Literal["ppo", "grpo", "rloo"], model: Model = None, **options: Any) -> None:
        if method not in ("ppo", "grpo", "rloo"):
            raise InputError(f"{method!r} has no open loop. Choose from: ppo, grpo, rloo.")
        self._program = Program(
            method, options if model is None else {"model_name_or_path": model} | options, open_loop=True
        )
        self.steps: int = self._program.ask(None)["step"]
        """Those taken so far, a resumed checkpoint's included."""

    def generate(self, prompts: Iterable[Row | str | list[Any]], num_generations: int | None = None) -> list[Rollout]:
        """The completions of each prompt in turn: one for PPO, and a group for the others, unless a number is given.

        A prompt is a text, a list of messages, or a row.
        """
        if isinstance(prompts, (str, Mapping)):
            raise InputError("prompts must be a list of texts, chats or rows. Put a single one in a list.")
        rows = [prompt if isinstance(prompt, Mapping) else {"prompt": prompt} for prompt in prompts]
        found = self._program.ask({"generate": [as_row(row) for row in rows], "samples": num_generations})
        return [Rollout(row=rows[i * len(rows) // len(found)], **fields) for i, fields in enumerate(found)]

    def score(self, rollouts: Iterable[Rollout]) -> list[float | None]:
        """The weighted sum of the rewards that the options name."""
        return self._program.ask({"score": as_request(rollouts)})

    def step(
        self, rollouts: Iterable[Rollout], rewards: Iterable[SupportsFloat | None] | None = None
    ) -> dict[str, float]:
        """Learns from the rollouts, and returns the metrics. Without `rewards`, it takes those of the options."""
        given = as_request(rollouts)
        try:
            numbers = None if rewards is None else as_rewards(rewards, len(given))
        except BadRewards as error:
            raise InputError(f"the caller {error}") from None
        metrics: dict[str, float] = self._program.ask({"step": given, "rewards": numbers})
        self.steps = int(metrics["step"])
        return metrics

    def log(self, metrics: Mapping[str, SupportsFloat]) -> None:
        """Adds a line with these numbers to metrics.jsonl, at the present step. Any that is not finite is left out."""
        self._program.ask({"log": {name: float(value) for name, value in metrics.items() if math.isfinite(value)}})

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Writes the model as it is now, by default into `output_dir`."""
        return Path(self._program.ask({"save": None if path is None else os.path.abspath(path)}))

    def close(self) -> None:
        """Saves the result in `output_dir`, and ends the program."""
        if self._program.is_running:
            self._program.finish({"close": True})

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._program.stop()
