"""The bounds within which a training run must equal its reference."""

import sys
from collections.abc import Iterable
from typing import Any

BOUNDS = {"loss": 1e-4, "grad_norm": 1e-4, "weights": 1e-3, "reloaded": 1e-4, "merged": 1e-4}
# Counts, rates and the like.
OTHER_BOUND = 1e-4


def step_errors(ours: list[dict[str, Any]], theirs: list[dict[str, Any]], keys: Iterable[str]) -> dict[str, float]:
    """The largest relative difference of each metric over the steps."""
    pairs = list(zip(ours, theirs, strict=True))
    return {key: max(abs(a[key] - b[key]) / (abs(b[key]) or 1) for a, b in pairs) for key in keys}


def weight_error(ours: dict[str, Any], theirs: dict[str, Any], before: dict[str, Any]) -> float:
    """The largest difference of any tensor, as a share of that tensor's update."""
    if ours.keys() != theirs.keys():
        sys.exit(f"different tensors are trained: {sorted(ours.keys() ^ theirs.keys())}")
    distances = [((ours[name] - value).norm(), (value - before[name]).norm()) for name, value in theirs.items()]
    return max(float(difference / update) for difference, update in distances if difference != 0)


class Verdict:
    """Prints each comparison, and fails at the end if any was out of bounds."""

    def __init__(self) -> None:
        self.failed: list[str] = []

    def add(self, name: str, errors: dict[str, float]) -> None:
        passed = all(error <= BOUNDS.get(key, OTHER_BOUND) for key, error in errors.items())
        figures = "  ".join(f"{key} {error:.1e}" for key, error in errors.items())
        print(f"{'ok  ' if passed else 'FAIL'} {name:<34} {figures}", flush=True)
        self.failed += [] if passed else [name]

    def close(self) -> None:
        if self.failed:
            sys.exit(f"out of bounds: {', '.join(self.failed)}")
