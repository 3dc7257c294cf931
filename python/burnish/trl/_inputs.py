"""From the data sets and the other arguments of a trainer to the program's options."""

import os
from collections.abc import Callable, Iterable, Mapping, Sized
from pathlib import Path
from typing import Any

from .._errors import InputError
from .._options import write_rows
from .._values import Json, Row

Format = Callable[[Any], str] | None

# The arguments that would put Python inside a step, with the way to do that here.
OWN_LOSS = "Write the loss as a function of the log-probs, for burnish.Trainer.forward_backward."
OWN_METRIC = "Logits never leave the program. Name a task in eval_reward_funcs, or call model.forward in a callback."
OWN_OPTIMIZER = "Set optim, lr_scheduler_type and loraplus_lr_ratio in the config."
REFUSED = {
    "data_collator": "Nothing is padded. Choose targets with completion_only_loss, assistant_only_loss or labels.",
    "compute_loss_func": OWN_LOSS,
    "compute_metrics": OWN_METRIC,
    "preprocess_logits_for_metrics": OWN_METRIC,
    "optimizers": OWN_OPTIMIZER,
    "optimizer_cls_and_kwargs": OWN_OPTIMIZER,
}


def refuse(**arguments: Any) -> None:
    for name, value in arguments.items():
        if value is not None and not (isinstance(value, tuple) and value == (None, None)):
            raise InputError(f"Burnish cannot run {name}. {REFUSED[name]}")


def rows_of(dataset: Any, name: str, formatting: Format, column: str) -> Iterable[Row]:
    if isinstance(dataset, Mapping):
        raise InputError(f"{name} has the splits {', '.join(map(str, dataset))}. Pass one of them.")
    if not isinstance(dataset, Sized) or not isinstance(dataset, Iterable):
        raise InputError(
            f"{name} has no length, but a job is planned from all its rows. Pass list(dataset.take(N)), or its files."
        )
    for number, row in enumerate(dataset):
        if formatting is None:
            yield row
        elif isinstance(text := formatting(row), str):
            yield {column: text}
        else:
            raise InputError(f"formatting_func gave a {type(text).__name__} for row {number} of {name}. Return a text.")


def file_of(dataset: Any, path: Path, formatting: Format, column: str) -> str:
    if not isinstance(dataset, (str, os.PathLike)):
        return str(write_rows(rows_of(dataset, path.stem, formatting, column), path))
    if formatting is not None:
        raise InputError(f"formatting_func needs rows, but {path.stem} is a name. Load it with datasets.load_dataset.")
    return os.fspath(dataset)


def of_evaluation(dataset: Any, scratch: Path, formatting: Format, column: str) -> Json:
    if dataset is None:
        return {}
    if not isinstance(dataset, Mapping):
        return {"eval_dataset_name": file_of(dataset, scratch / "eval_dataset.jsonl", formatting, column)}
    files = [
        file_of(part, scratch / f"eval_dataset_{number}.jsonl", formatting, column)
        for number, part in enumerate(dataset.values(), 1)
    ]
    return {"eval_datasets": files, "eval_names": [str(name) for name in dataset]}
