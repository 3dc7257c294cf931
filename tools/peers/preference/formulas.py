"""The losses that TRL's DPOTrainer lacks, written out. Each takes one pair's log-probabilities, token by token."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import logsigmoid

from peers import reference

Pair = tuple[Any, Any]
Formula = Callable[[Pair, Pair, dict[str, Any]], Any]


def conservative(policy: Pair, start: Pair, job: dict[str, Any]) -> Any:
    """Mitchell (2023), "A note on DPO with noisy preferences"."""
    chosen, rejected = (now.sum() - then.sum() for now, then in zip(policy, start, strict=True))
    logit, flipped = job["beta"] * (chosen - rejected), job["label_smoothing"]
    return -(1 - flipped) * logsigmoid(logit) - flipped * logsigmoid(-logit)


def orpo(policy: Pair, _: Pair, job: dict[str, Any]) -> Any:
    """Hong et al. (2024)."""
    chosen, rejected = (side.mean().exp() for side in policy)
    odds_ratio = (chosen / (1 - chosen)) / (rejected / (1 - rejected))
    return -chosen.log() - job["beta"] * logsigmoid(odds_ratio.log())


def simpo(policy: Pair, _: Pair, job: dict[str, Any]) -> Any:
    """Meng et al. (2024)."""
    chosen, rejected = (side.mean() for side in policy)
    return -logsigmoid(job["beta"] * (chosen - rejected) - job["simpo_gamma"])


def formula_for(job: dict[str, Any]) -> Formula | None:
    match job.get("loss_type"):
        case ["orpo"]:
            return orpo
        case ["simpo"]:
            return simpo
        case ["sigmoid"] if job.get("label_smoothing"):
            return conservative
    return None


def pairs_of(model: Any, batch: dict[str, Any]) -> list[Pair]:
    """A batch of TRL's holds the chosen sides and then the rejected. Each goes through the model alone, unpadded."""
    sides = [
        reference.target_log_probs(model, reference.Example(ids[real].tolist(), mask[real].tolist())).double()
        for ids, mask, real in zip(
            batch["input_ids"], batch["completion_mask"], batch["attention_mask"].bool(), strict=True
        )
    ]
    return list(zip(sides[: len(sides) // 2], sides[len(sides) // 2 :], strict=True))


def mean_loss(formula: Formula, job: dict[str, Any], start: Any, model: Any, batch: dict[str, Any], **_: Any) -> Any:
    """Takes the place of a trainer's `compute_loss`, once the first three are bound."""
    with torch.no_grad():
        at_start = pairs_of(start, batch)
    losses = [formula(now, then, job) for now, then in zip(pairs_of(model, batch), at_start, strict=True)]
    return torch.stack(losses).mean().float()
