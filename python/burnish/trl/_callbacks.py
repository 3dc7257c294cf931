"""transformers' callbacks, on the events of the program's own loop."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from .._errors import InputError
from .._values import Json

# A step is one call of the program here, and so is an evaluation.
UNTOLD_EVENTS = ("on_substep_end", "on_pre_optimizer_step", "on_optimizer_step", "on_prediction_step")
FLAGS = ("should_log", "should_evaluate", "should_save", "should_training_stop")


@dataclass
class TrainerState:
    """The fields of transformers' that have a meaning here."""

    epoch: float = 0.0
    global_step: int = 0
    max_steps: int = 0
    num_train_epochs: float = 0
    num_input_tokens_seen: int = 0
    log_history: list[Json] = field(default_factory=list)
    best_metric: float | None = None
    best_global_step: int | None = None
    best_model_checkpoint: str | None = None
    is_local_process_zero: bool = True
    is_world_process_zero: bool = True


@dataclass
class TrainerControl:
    """What is to follow the present step. A callback may change it."""

    should_training_stop: bool = False
    should_epoch_stop: bool = False
    should_save: bool = False
    should_evaluate: bool = False
    should_log: bool = False


class TrainerCallback:
    """A base for callbacks, where transformers is not installed.

    Define any of `on_init_end`, `on_train_begin`, `on_epoch_begin`, `on_step_begin`, `on_step_end`, `on_epoch_end`,
    `on_log`, `on_evaluate`, `on_save` and `on_train_end`, each as `(self, args, state, control, **kwargs)`.
    """


class Callbacks:
    def __init__(self, given: Iterable[Any]) -> None:
        self.callbacks: list[Any] = []
        self.control = TrainerControl()
        for callback in given:
            self.add(callback)

    def add(self, callback: Any) -> None:
        callback = callback() if isinstance(callback, type) else callback
        for event in UNTOLD_EVENTS:
            owner = next((base for base in type(callback).__mro__ if event in vars(base)), TrainerCallback)
            if owner.__name__ != "TrainerCallback":
                raise InputError(
                    f"{type(callback).__name__} has {event}, which Burnish never calls. Use on_step_end or on_evaluate."
                )
        self.callbacks.append(callback)

    def pop(self, wanted: Any) -> Any:
        """Takes out that callback, or the first of that class."""
        for callback in self.callbacks:
            if callback is wanted or (isinstance(wanted, type) and isinstance(callback, wanted)):
                self.callbacks.remove(callback)
                return callback
        return None

    def call(self, event: str, args: Any, state: TrainerState, **keywords: Any) -> None:
        for callback in list(self.callbacks):
            if (handler := getattr(callback, event, None)) is not None:
                self.control = handler(args, state, self.control, **keywords) or self.control
        if self.control.should_epoch_stop:
            raise InputError("a callback set should_epoch_stop, but an epoch always ends. Set should_training_stop.")

    def flags(self) -> dict[str, bool]:
        return {name: bool(getattr(self.control, name)) for name in FLAGS}
