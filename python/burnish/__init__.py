"""Burnish from Python. The package drives the native program, and needs nothing but the standard library."""

from ._commands import (
    chat,
    compare,
    distill,
    doctor,
    dpo,
    evaluate,
    export,
    generate,
    grpo,
    inspect,
    kto,
    merge,
    plan,
    ppo,
    report,
    reward,
    rloo,
    score,
    sft,
    train,
    upload,
)
from ._errors import BurnishError, InputError
from ._rollout import Rollout
from ._scores import Scores
from ._server import Server
from ._trainer import Trainer
from ._version import __version__

__all__ = [
    "BurnishError",
    "InputError",
    "Rollout",
    "Scores",
    "Server",
    "Trainer",
    "__version__",
    "chat",
    "compare",
    "distill",
    "doctor",
    "dpo",
    "evaluate",
    "export",
    "generate",
    "grpo",
    "inspect",
    "kto",
    "merge",
    "plan",
    "ppo",
    "report",
    "reward",
    "rloo",
    "score",
    "sft",
    "train",
    "upload",
]
