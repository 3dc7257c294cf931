"""A loss of the user's own: the scores go out to torch's autograd, and their gradients come back."""

import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, SupportsFloat

from ._errors import InputError
from ._values import Json


@dataclass(frozen=True)
class Scores:
    """What a model says of each sequence. A pair is two sequences, the chosen one first.

    The numbers are lists from `forward`, and fp64 tensors of torch in a loss.
    """

    tokens: Sequence[Any]
    """For each sequence, the log-prob of each of its targets; or a reward model's one score."""
    sums: Any
    """For each sequence, their sum."""
    rows: list[int]
    """For each sequence, the index of its row among those that were given."""
    reference: "Scores | None" = None
    """In a loss, the same from the job's reference model, if it has one."""

    @property
    def chosen(self) -> Any:
        """Of pairs, the sums of the chosen sequences."""
        if self.rows[0::2] != self.rows[1::2]:
            raise InputError("these sequences are no pairs. Use sums, or the method dpo or reward.")
        return self.sums[0::2]

    @property
    def rejected(self) -> Any:
        """And those of the rejected ones."""
        return self.sums[1::2]


# It returns a tensor with one number, and perhaps a mapping of metrics beside that.
Loss = Callable[[Scores], Any]


def as_lists(answer: list[Json]) -> Scores:
    tokens = [[math.nan if score is None else score for score in one["scores"]] for one in answer]
    return Scores(tokens, [math.fsum(scores) for scores in tokens], [one["row"] for one in answer])


def slopes_of(loss: Loss, policy: Scores, reference: Scores | None) -> Json:
    """The fields of a request that follows the gradient of the loss at these scores."""
    torch = importlib.import_module("torch")

    def as_tensors(scores: Scores, flat: Any, of_reference: Scores | None = None) -> Scores:
        tokens = flat.split([len(one) for one in scores.tokens])
        return Scores(tokens, torch.stack([one.sum() for one in tokens]), scores.rows, of_reference)

    def flattened(scores: Scores) -> Any:
        return torch.tensor([score for one in scores.tokens for score in one], dtype=torch.float64)

    with torch.enable_grad():
        flat = flattened(policy).requires_grad_()
        result = loss(as_tensors(policy, flat, reference and as_tensors(reference, flattened(reference))))
        value, metrics = result if isinstance(result, tuple) else (result, {})
        if not torch.is_tensor(value) or value.numel() != 1 or not isinstance(metrics, Mapping):
            raise InputError("the loss must return a tensor with one number, or that and a dictionary of metrics.")
        if value.requires_grad:
            # Parameters of the user's own get their gradients too.
            value.backward()
    if flat.grad is None:
        raise InputError("the loss does not depend on the scores. Compute it from them with torch's operations.")
    if not (value.isfinite().all() and flat.grad.isfinite().all()):
        raise InputError(f"the loss is {value.item()}, and it or its gradient is not finite. No gradient was added.")
    if "loss" in metrics or "step" in metrics:
        raise InputError('the metrics "loss" and "step" are the trainer\'s own. Give yours other names.')
    if several := [name for name, number in metrics.items() if torch.is_tensor(number) and number.numel() != 1]:
        raise InputError(f"the metric {several[0]!r} has several numbers. Return one, such as their mean.")
    own = {name: number.item() if torch.is_tensor(number) else number for name, number in metrics.items()}
    return {"loss": value.item(), "slopes": flat.grad.tolist(), "metrics": finite(own)}


def finite(metrics: Mapping[str, SupportsFloat]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if math.isfinite(value)}
