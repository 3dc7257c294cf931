"""The bounds within which a training run must equal its reference."""

import math
import re
import sys
from collections.abc import Iterable
from typing import Any

BOUNDS = {"loss": 1e-4, "grad_norm": 1e-4, "weights": 1e-3, "reloaded": 1e-4, "merged": 1e-4}
# Counts, rates and the like.
OTHER_BOUND = 1e-4
# These are in nats or logits and pass through zero, so an error is a share of the value or of 1, whichever is more.
# tests/cli/methods/preference_golden_test.cpp has the same rule.
SIGNED = re.compile(r"(eval_)?(rewards/(chosen|rejected|margins)|logits/.*|.*_reward|margin|kl)")


def metric_error(key: str, ours: float, theirs: float) -> float:
    scale = max(abs(theirs), 1) if SIGNED.fullmatch(key) else abs(theirs) or 1
    error = abs(ours - theirs) / scale
    # max() would pass over a NaN.
    return math.inf if math.isnan(error) else error


def step_errors(ours: list[dict[str, Any]], theirs: list[dict[str, Any]], keys: Iterable[str]) -> dict[str, float]:
    """The largest relative difference of each metric over the steps."""
    pairs = list(zip(ours, theirs, strict=True))
    return {key: max(metric_error(key, a.get(key, math.inf), b[key]) for a, b in pairs if key in b) for key in keys}


def logged_errors(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> dict[str, float]:
    """The same for all that the peer logged."""
    return step_errors(ours, theirs, dict.fromkeys(key for line in theirs for key in line))


def weight_error(ours: dict[str, Any], theirs: dict[str, Any], before: dict[str, Any]) -> float:
    """The largest difference of any tensor, as a share of that tensor's update."""
    if ours.keys() != theirs.keys():
        sys.exit(f"different tensors are trained: {sorted(ours.keys() ^ theirs.keys())}")
    distances = [((ours[name] - value).norm(), (value - before[name]).norm()) for name, value in theirs.items()]
    shares = [(difference / update).nan_to_num(math.inf) for difference, update in distances if difference != 0]
    return float(max(shares, default=0))


def figures(errors: dict[str, float]) -> str:
    return "  ".join(f"{key} {error:.1e}" for key, error in errors.items())


class Verdict:
    """Prints each comparison, and fails at the end if any was out of bounds."""

    def __init__(self) -> None:
        self.failed: list[str] = []
        self.worst: dict[str, float] = {}

    def add(self, name: str, errors: dict[str, float]) -> None:
        passed = all(error <= BOUNDS.get(key, OTHER_BOUND) for key, error in errors.items())
        print(f"{'ok  ' if passed else 'FAIL'} {name:<34} {figures(errors)}", flush=True)
        self.failed += [] if passed else [name]
        self.worst |= {key: max(error, self.worst.get(key, 0)) for key, error in errors.items()}

    def end_group(self, name: str) -> None:
        """Prints the worst errors since the last group."""
        print(f"{'worst of ' + name:<39} {figures(self.worst)}\n", flush=True)
        self.worst = {}

    def close(self) -> None:
        if self.failed:
            sys.exit(f"out of bounds: {', '.join(self.failed)}")
