"""The learning rates of transformers' schedulers."""

import json
from typing import Any

import torch
from transformers import get_scheduler

from common.paths import GOLDEN

PEAK = 0.01
STEPS = 13
SCHEDULES: list[tuple[str, int, dict[str, Any]]] = [
    ("linear", 0, {}),
    ("linear", 3, {}),
    ("cosine", 3, {}),
    ("cosine", 0, {"num_cycles": 1.5}),
    ("cosine_with_restarts", 2, {"num_cycles": 3}),
    ("cosine_with_min_lr", 2, {"min_lr": 0.002}),
    ("cosine_with_min_lr", 2, {"min_lr_rate": 0.1}),
    ("polynomial", 2, {"power": 2.0, "lr_end": 0.001}),
    ("polynomial", 0, {}),
    ("inverse_sqrt", 4, {}),
    ("inverse_sqrt", 0, {}),
    ("warmup_stable_decay", 2, {"num_decay_steps": 5}),
    ("warmup_stable_decay", 4, {"num_decay_steps": 6, "warmup_type": "cosine", "decay_type": "1-sqrt"}),
    ("warmup_stable_decay", 3, {"num_decay_steps": 12, "warmup_type": "1-sqrt", "min_lr_ratio": 0.1}),
    (
        "warmup_stable_decay",
        0,
        {"num_decay_steps": 4, "num_stable_steps": 5, "decay_type": "linear", "min_lr_ratio": 0.2},
    ),
    ("constant", 2, {}),
    ("constant_with_warmup", 4, {}),
]


def rates(kind: str, warmup: int, arguments: dict[str, Any]) -> list[float]:
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=PEAK)
    scheduler = get_scheduler(kind, optimizer, warmup, STEPS, arguments)
    result = []
    for _ in range(STEPS):
        result.append(scheduler.get_last_lr()[0])
        optimizer.step()
        scheduler.step()
    return result


def main() -> None:
    lines = [
        json.dumps({"type": kind, "peak": PEAK, "warmup": warmup, "kwargs": more, "rates": rates(kind, warmup, more)})
        for kind, warmup, more in SCHEDULES
    ]
    (GOLDEN / "schedules.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
