"""One call for each command. Keywords are the command's options, and `config` names a YAML file of them."""

import os
from collections.abc import Iterable
from typing import Any

from ._errors import InputError
from ._options import Rows
from ._process import Program
from ._values import Json

Model = str | os.PathLike[str] | None


def run(command: str, model: Model, dataset: Rows | None, options: Json, text: str = "") -> list[Json]:
    given = {"model_name_or_path": model, "dataset": dataset}
    return Program(
        command, {name: value for name, value in given.items() if value is not None} | options, text=text
    ).finish()


def sft(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """Supervised tuning. Returns `output_dir`, `step` and the last metrics."""
    return run("sft", model, dataset, options)[0]


def reward(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """Trains a reward model. Returns `output_dir`, `step` and the last metrics."""
    return run("reward", model, dataset, options)[0]


def dpo(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """DPO and its family. Returns `output_dir`, `step` and the last metrics."""
    return run("dpo", model, dataset, options)[0]


def kto(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """KTO. Returns `output_dir`, `step` and the last metrics."""
    return run("kto", model, dataset, options)[0]


def ppo(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """PPO; rewards and tools may be callables. Returns `output_dir`, `step` and the last metrics."""
    return run("ppo", model, dataset, options)[0]


def grpo(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """GRPO; rewards and tools may be callables. Returns `output_dir`, `step` and the last metrics."""
    return run("grpo", model, dataset, options)[0]


def rloo(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """RLOO; rewards and tools may be callables. Returns `output_dir`, `step` and the last metrics."""
    return run("rloo", model, dataset, options)[0]


def distill(model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """Distillation from `teacher_model_name_or_path`. Returns `output_dir`, `step` and the last metrics."""
    return run("distill", model, dataset, options)[0]


def train(config: str | os.PathLike[str] | None = None, **keys: Any) -> Json:
    """A job in LLaMA-Factory's keys, which override the file's. Returns `output_dir`, `step` and the last metrics."""
    return Program("train", ({} if config is None else {"config": config}) | keys).finish()[0]


def evaluate(method: str, model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """`burnish eval METHOD`: the method's metrics, each with "eval_" before its name."""
    return run(f"eval {method}", model, dataset, options)[0]


def inspect(method: str, model: Model = None, dataset: Rows | None = None, **options: Any) -> list[Json]:
    """Each row as the model will see it."""
    return run(f"inspect {method}", model, dataset, options)


def plan(method: str, model: Model = None, dataset: Rows | None = None, **options: Any) -> Json:
    """`burnish plan METHOD`: `fits`, `advice`, `step_seconds`, `total_seconds`, and the memory of the `ranks`."""
    return run(f"plan {method}", model, dataset, options)[0]


def doctor(**options: Any) -> Json:
    """The `devices`, and the checks of the `kernels` and of a `collective`. A check that fails raises BurnishError."""
    return run("doctor", None, None, options)[0]


def generate(model: Model = None, dataset: Rows | None = None, **options: Any) -> list[Json]:
    """Each row, or the option `prompt`, with its `completion` and `completion_ids`."""
    return run("generate", model, dataset, options)


def chat(model: Model, turns: Iterable[str], **options: Any) -> list[Json]:
    """Those two for each of a user's turns in one conversation."""
    lines = list(turns)
    if any("\n" in line or line in ("", "/clear", "/exit") for line in lines):
        raise InputError("a turn is empty, a command, or has several lines. Pass such a chat to generate, as messages.")
    return run("chat", model, None, options, "".join(line + "\n" for line in lines))


def score(model: Model = None, dataset: Rows | None = None, **options: Any) -> list[Json]:
    """A reward model's `score` for each row, or its `chosen_score` and `rejected_score`."""
    return run("score", model, dataset, options)


def merge(model: Model = None, **options: Any) -> Json:
    """Folds an adapter into its base model."""
    return run("merge", model, None, options)[0]


def compare(*models: str | os.PathLike[str], dataset: Rows | None = None, **options: Any) -> Json:
    """Judges the models on the same rows. Returns each one's `mean`, and its `difference` from the first."""
    return run("compare", None, dataset, {"models": models} | options)[0]


def upload(folder: str | os.PathLike[str], **options: Any) -> Json:
    """Uploads the model in a folder to the Hugging Face hub. Returns its `url` and the `files`."""
    return run("upload", None, None, {"folder": folder} | options)[0]


def export(model: Model = None, **options: Any) -> Json:
    """Writes a model or an adapter as a GGUF file."""
    return run("export", model, None, options)[0]


def report(*runs: str | os.PathLike[str], **options: Any) -> Json:
    """Writes one HTML page about these output folders. Returns its path, as `output`."""
    return run("report", None, None, {"runs": runs} | options)[0]
