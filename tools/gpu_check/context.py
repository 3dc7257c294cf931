"""What every check is given."""

import math
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from burnish import Trainer
from common.paths import BIN
from common.program import burnish, logged
from gpu_check.inputs import Shape, model_in

Figures = dict[str, Any]
LORA = {"use_peft": True, "lora_r": 16, "lora_target_modules": "all-linear", "lora_dropout": 0}


@dataclass(frozen=True)
class Context:
    device: str
    # Shared by all checks, with the programs and the models in it.
    scratch: Path
    # This check's own.
    folder: Path
    with_peer: bool
    with_profile: bool

    @property
    def rehearses(self) -> bool:
        return self.device == "sim"

    def sized(self, shape: Shape) -> Shape:
        return shape.shrunk() if self.rehearses else shape

    def model(self, shape: Shape) -> Path:
        return model_in(self.scratch, self.sized(shape))

    def on_device(self) -> dict[str, Any]:
        """With `kernels gpu`, sim has a GPU's 16-bit activations too."""
        return {"device": self.device, "kernels": "gpu", "dtype": "bfloat16"}

    def job(self, name: str, options: dict[str, Any]) -> dict[str, Any]:
        plain = {"logging_steps": 1, "save_strategy": "no", "train_sampling_strategy": "sequential"}
        return self.on_device() | plain | {"output_dir": self.folder / name} | options

    def train(self, name: str, options: dict[str, Any], method: str = "sft") -> list[dict[str, Any]]:
        """The metrics of each step. The result is in the subfolder `name`."""
        burnish(method, self.job(name, options))
        return logged(self.folder / name)

    def open_loop(self, options: dict[str, Any]) -> closing[Trainer]:
        place = {"output_dir": self.folder / "out", "overwrite_output_dir": True, "max_steps": 1}
        os.environ["BURNISH_PROGRAM"] = str(BIN / "burnish")
        return closing(Trainer("grpo", **self.on_device() | place | options))


def within(errors: dict[str, float], bounds: dict[str, float]) -> Figures:
    """The errors, and whether all are within their bounds."""
    return errors | {"passed": all(math.isfinite(error) and error <= bounds[key] for key, error in errors.items())}


def together(parts: dict[str, Figures]) -> Figures:
    return parts | {"passed": all(part["passed"] for part in parts.values())}
