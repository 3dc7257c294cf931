"""TRL's trainers and configs, under their own names. `from burnish.trl import SFTTrainer, SFTConfig` runs a TRL script.

It needs transformers and PEFT only for objects of theirs that the script passes, or asks for as `trainer.model`.
"""

from ._callbacks import TrainerCallback, TrainerControl, TrainerState
from ._configs import (
    DistillationConfig,
    DPOConfig,
    GRPOConfig,
    KTOConfig,
    LoraConfig,
    RewardConfig,
    RLOOConfig,
    SFTConfig,
)
from ._methods import (
    DistillationTrainer,
    DPOTrainer,
    GRPOTrainer,
    KTOTrainer,
    RewardTrainer,
    RLOOTrainer,
    SFTTrainer,
)

__all__ = [
    "DPOConfig",
    "DPOTrainer",
    "DistillationConfig",
    "DistillationTrainer",
    "GRPOConfig",
    "GRPOTrainer",
    "KTOConfig",
    "KTOTrainer",
    "LoraConfig",
    "RLOOConfig",
    "RLOOTrainer",
    "RewardConfig",
    "RewardTrainer",
    "SFTConfig",
    "SFTTrainer",
    "TrainerCallback",
    "TrainerControl",
    "TrainerState",
]
