"""The open loop: the program samples and learns, and the caller decides on what."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, SupportsFloat, get_args

from ._commands import Model
from ._errors import InputError
from ._options import as_text
from ._process import Program
from ._rewards import as_rewards
from ._rollout import Rollout, Sampler, as_request
from ._scores import Loss, Scores, as_lists, finite, slopes_of
from ._server import Server
from ._values import Json, Row, Unusable, as_row, plain

Method = Literal["sft", "reward", "dpo", "kto", "ppo", "grpo", "rloo", "distill"]
# Rollouts for PPO, GRPO and RLOO, and rows for the other methods.
Batch = Iterable[Row] | Iterable[Rollout]


def as_batch(batch: Batch) -> Json:
    if isinstance(batch, (str, Mapping, Rollout)):
        raise InputError("a batch is a list of rows or of rollouts. From a datasets.Dataset, take one with select.")
    items: list[Any] = list(batch)
    if not items:
        raise InputError("there are no rows or rollouts.")
    if all(isinstance(item, Rollout) for item in items):
        return {"rollouts": [as_request(rollout) for rollout in items]}
    return {"rows": [as_row(row) for row in items]}


class LiveModel(Sampler):
    """The model as it is in the program now."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._ask = program.ask

    def forward(self, batch: Batch, *, reference: bool = False) -> Scores:
        """The log-probs of the targets, or a reward model's scores, with no gradient and no dropout."""
        return as_lists(self._ask({"forward": "reference" if reference else "policy"} | as_batch(batch)))

    def evaluate(self, rows: Iterable[Row]) -> dict[str, float]:
        """The method's metrics on these rows, each with "eval_" before its name."""
        return dict(self._ask({"evaluate": True} | as_batch(rows)))

    def log(self, metrics: Mapping[str, SupportsFloat]) -> None:
        """Adds a line with these numbers to metrics.jsonl, at the present step. Any that is not finite is left out."""
        self._ask({"log": finite(metrics)})

    def save(self, path: str | os.PathLike[str] | None = None) -> Path:
        """Writes the model as it is now, by default into `output_dir`."""
        return Path(self._ask({"save": None if path is None else os.path.abspath(path)}))


class Trainer(LiveModel):
    """Any method, a call at a time. Keywords are the command's options.

    Leaving a `with` block saves the result in `output_dir`; after an exception, it saves a checkpoint instead.
    A call that raises InputError has changed nothing, and the trainer goes on.
    """

    def __init__(self, method: Method, model: Model = None, **options: Any) -> None:
        if method not in get_args(Method):
            raise InputError(f"{method!r} is no method. Choose from: {', '.join(get_args(Method))}.")
        if hasattr(model, "save_pretrained") or "peft_config" in options:
            raise InputError(
                "Trainer takes a model's name or folder, and options such as use_peft and lora_r. "
                "Save a loaded model first."
            )
        given = options if model is None else {"model_name_or_path": model} | options
        super().__init__(Program(method, given, role="leads"))
        opening = self._program.ask(None)
        self._has_reference: bool = opening["has_reference"]
        self.steps: int = opening["step"]
        """Those taken so far, a resumed checkpoint's included."""

    def forward_backward(self, batch: Batch, loss: Loss | None = None) -> dict[str, float]:
        """Adds the gradient of the method's loss, or of your own, for the next `step`. Returns the metrics.

        Your own is a function of the `Scores`, written with torch. It costs one more forward pass.
        """
        request = as_batch(batch)
        if loss is not None:
            policy = as_lists(self._ask({"forward": "loss"} | request))
            reference = as_lists(self._ask({"forward": "reference"} | request)) if self._has_reference else None
            request |= slopes_of(loss, policy, reference)
        return dict(self._ask({"forward_backward": True} | request))

    def serve(self, **options: Any) -> Server:
        """Answers OpenAI's requests with the live policy, and records them. Keywords are those of `burnish serve`."""
        settings = {name: as_text(value) for name, value in options.items()}
        return Server(self._program, self._ask({"serve": settings}))

    def score(self, rollouts: Iterable[Rollout]) -> list[float | None]:
        """The weighted sum of the rewards that the options name."""
        return self._program.ask({"score": [as_request(rollout) for rollout in rollouts]})

    def step(
        self,
        rollouts: Batch | None = None,
        rewards: Iterable[SupportsFloat | None] | None = None,
        *,
        advantages: Iterable[SupportsFloat | Iterable[SupportsFloat]] | None = None,
    ) -> dict[str, float]:
        """Updates the weights, and returns the metrics.

        Given nothing, it takes the gradients that `forward_backward` has added. Given rows or rollouts, it learns from
        them by the method's own loss. Without `rewards`, rollouts get those of the options.

        With `advantages`, rewards are only logged, and the rollouts need not form groups. GRPO takes one for each
        rollout, or one for each of its `completion_ids`.
        """
        batch = {} if rollouts is None else as_batch(rollouts)
        if "rollouts" in batch:
            try:
                numbers = None if rewards is None else as_rewards(rewards, len(batch["rollouts"]))
            except Unusable as error:
                raise InputError(f"the caller {error}") from None
            own = None if advantages is None else plain(list(advantages))
            request = {"step": batch["rollouts"], "rewards": numbers, "advantages": own}
        elif rewards is not None or advantages is not None:
            raise InputError("rewards and advantages go with rollouts, such as those that generate returns.")
        else:
            if batch:
                self._ask({"forward_backward": True} | batch)
            request = {"update": True}
        metrics: dict[str, float] = self._ask(request)
        self.steps = int(metrics["step"])
        return metrics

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
