"""Calls reward functions with TRL's signature."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from ._values import Json, Unusable, accepted_by, plain


def as_rewards(values: Iterable[Any], count: int) -> list[float | None]:
    """Numbers of any kind, such as the elements of a tensor. None and NaN mean that the reward does not apply."""
    if isinstance(values, (str, bytes, dict)) or not hasattr(values, "__iter__"):
        raise Unusable(f"gave {values!r:.80}, but must give a list with a reward for each completion.")
    rewards: list[float | None] = []
    for value in values:
        if value is not None and (isinstance(value, str) or not hasattr(value, "__float__") or math.isinf(value)):
            raise Unusable(
                f"gave {value!r:.80} as reward {len(rewards) + 1}, which is neither a finite number nor None."
            )
        rewards.append(None if value is None or math.isnan(value) else float(value))
    if len(rewards) != count:
        raise Unusable(f"gave {len(rewards)} rewards for {count} completions.")
    return rewards


def call_reward(function: Callable[..., Any], request: Json, wait: Callable[[Any], Any]) -> Json:
    """The answer to a request. `wait` runs a coroutine to its end."""
    arguments = request["arguments"]
    count = len(arguments["completions"])
    metrics: dict[str, list[float]] = {}
    columns: dict[str, list[Any]] = {}
    extras = {
        "trainer_state": SimpleNamespace(**request["state"]),
        "log_metric": lambda name, value: metrics.setdefault(str(name), []).append(float(value)),
        "log_extra": lambda name, values: columns.setdefault(str(name), []).extend(values),
    }
    result = function(**accepted_by(function, {**arguments, **extras}))
    rewards = as_rewards(wait(result) if inspect.isawaitable(result) else result, count)
    means = {name: sum(values) / len(values) for name, values in metrics.items()}
    return {
        "rewards": rewards,
        "metrics": {name: mean for name, mean in means.items() if math.isfinite(mean)},
        "columns": {name: plain((values + [None] * count)[:count]) for name, values in columns.items()},
    }
