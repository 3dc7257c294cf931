"""Stand-ins for TRL's and PEFT's configs, which need neither library."""

import functools
import json
import os
import subprocess
from dataclasses import dataclass
from typing import Any, ClassVar

from .._bundled import library_variables
from .._finding import find_program
from .._values import Json


def as_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text or None


@functools.cache
def defaults_of(method: str) -> Json:
    words = [find_program(), "--defaults", method]
    listing = subprocess.run(words, capture_output=True, check=True, env=os.environ | library_variables()).stdout
    return {name: as_value(text) for name, text in json.loads(listing).items()}


class Config:
    """Takes TRL's fields, and any other option of the method's command. The trainer checks them."""

    method: ClassVar[str]

    def __init__(self, output_dir: str | os.PathLike[str] | None = None, **options: Any) -> None:
        self.output_dir = "trainer_output" if output_dir is None else output_dir
        vars(self).update(options)
        # Callbacks read these, as transformers fills them in.
        if options.get("load_best_model_at_end") and not options.get("metric_for_best_model"):
            self.metric_for_best_model = "loss"
        if (metric := vars(self).get("metric_for_best_model")) and options.get("greater_is_better") is None:
            self.greater_is_better = not metric.endswith("loss")

    def __getattr__(self, name: str) -> Any:
        """An option that was not set has the command's default."""
        if name.startswith("_") or name not in defaults_of(self.method):
            raise AttributeError(f"{type(self).__name__} was not given {name}, and Burnish has no default for it.")
        return defaults_of(self.method)[name]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.to_dict().items())})"

    def to_dict(self) -> Json:
        """The options that were set, less any token."""
        return {name: value for name, value in vars(self).items() if not name.endswith("hub_token")}


class SFTConfig(Config):
    """The options of `burnish sft`."""

    method = "sft"


class DPOConfig(Config):
    """The options of `burnish dpo`."""

    method = "dpo"


class KTOConfig(Config):
    """The options of `burnish kto`."""

    method = "kto"


class RewardConfig(Config):
    """The options of `burnish reward`."""

    method = "reward"


class GRPOConfig(Config):
    """The options of `burnish grpo`."""

    method = "grpo"


class RLOOConfig(Config):
    """The options of `burnish rloo`."""

    method = "rloo"


class DistillationConfig(Config):
    """The options of `burnish distill`."""

    method = "distill"


@dataclass
class LoraConfig:
    """The fields of PEFT's that Burnish honours, with PEFT's defaults."""

    task_type: str | None = None
    r: int = 8
    target_modules: list[str] | str | None = None
    lora_alpha: float = 8
    lora_dropout: float = 0.0
    bias: str = "none"
    use_rslora: bool = False
    use_dora: bool = False
    init_lora_weights: bool | str = True
    modules_to_save: list[str] | None = None
    trainable_token_indices: list[int] | None = None
    target_parameters: list[str] | None = None
