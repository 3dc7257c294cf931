"""The open loop: the program samples and learns, and the caller decides on what."""

import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, SupportsFloat

from ._commands import Model
from ._errors import InputError
from ._options import as_text
from ._process import Program
from ._rewards import as_rewards
from ._rollout import Rollout, Sampler, as_request
from ._server import Server
from ._values import Unusable, plain


class Trainer(Sampler):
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
        self._ask = self._program.ask
        self.steps: int = self._program.ask(None)["step"]
        """Those taken so far, a resumed checkpoint's included."""

    def serve(self, **options: Any) -> Server:
        """Answers OpenAI's requests with the live policy, and records them. Keywords are those of `burnish serve`."""
        settings = {name: as_text(value) for name, value in options.items()}
        return Server(self._program, self._ask({"serve": settings}))

    def score(self, rollouts: Iterable[Rollout]) -> list[float | None]:
        """The weighted sum of the rewards that the options name."""
        return self._program.ask({"score": [as_request(rollout) for rollout in rollouts]})

    def step(
        self,
        rollouts: Iterable[Rollout],
        rewards: Iterable[SupportsFloat | None] | None = None,
        *,
        advantages: Iterable[SupportsFloat | Iterable[SupportsFloat]] | None = None,
    ) -> dict[str, float]:
        """Learns from the rollouts, and returns the metrics. Without `rewards`, it takes those of the options.

        With `advantages`, rewards are only logged, and the rollouts need not form groups. GRPO takes one for each
        rollout, or one for each of its `completion_ids`.
        """
        given = [as_request(rollout) for rollout in rollouts]
        try:
            numbers = None if rewards is None else as_rewards(rewards, len(given))
        except Unusable as error:
            raise InputError(f"the caller {error}") from None
        own = None if advantages is None else plain(list(advantages))
        metrics: dict[str, float] = self._ask({"step": given, "rewards": numbers, "advantages": own})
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
