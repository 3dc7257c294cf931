"""Jobs that span the methods and the layouts."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Job:
    method: str
    options: dict[str, Any] = field(default_factory=dict)
    model_type: str = "llama"

    @property
    def samples(self) -> bool:
        return self.method in ("ppo", "grpo", "rloo", "distill")

    @property
    def columns(self) -> list[str]:
        if self.method in ("dpo", "reward"):
            return ["prompt", "chosen", "rejected"]
        return ["prompt"] if self.samples else ["prompt", "completion"] + ["label"] * (self.method == "kto")

    @property
    def ranks(self) -> int:
        return self.options.get("num_processes", 1)

    @property
    def replicas(self) -> int:
        return self.ranks // self.options.get("pipeline_stages", 1) // self.options.get("context_parallel_size", 1)


def sharded(zero_stage: int) -> dict[str, Any]:
    return {"num_processes": 2, "zero_stage": zero_stage}


LORA = {"use_peft": True, "lora_r": 16, "lora_target_modules": "all-linear"}
QLORA = LORA | {"load_in_4bit": True}
RECOMPUTED = {"gradient_checkpointing": True}
OFFLOADED = {"offload_params": True, "offload_optimizer": True}
PIPELINE = {"num_processes": 2, "pipeline_stages": 2}
CONTEXT = {"num_processes": 2, "context_parallel_size": 2}

JOBS = {
    "sft": Job("sft"),
    "sft-lora": Job("sft", LORA),
    "sft-qlora": Job("sft", QLORA),
    "sft-bf16": Job("sft", {"dtype": "bfloat16"}),
    "sft-recomputed": Job("sft", RECOMPUTED),
    "sft-offloaded": Job("sft", OFFLOADED | {"activation_offloading": True}),
    "sft-adamw-8bit": Job("sft", {"optim": "adamw_8bit"}),
    "sft-adafactor": Job("sft", {"optim": "adafactor"}),
    "sft-zero-1": Job("sft", sharded(1)),
    "sft-zero-2": Job("sft", sharded(2)),
    "sft-zero-3": Job("sft", sharded(3)),
    "sft-pipeline": Job("sft", PIPELINE),
    "experts": Job("sft", model_type="mixtral"),
    "experts-qlora-zero-3": Job("sft", QLORA | sharded(3), model_type="mixtral"),
    "sft-context": Job("sft", CONTEXT | RECOMPUTED),
    "experts-divided": Job("sft", {"num_processes": 2, "expert_parallel_size": 2}, "mixtral"),
    "gemma-lora": Job("sft", LORA, "gemma2"),
    "phi": Job("sft", model_type="phi3"),
    "olmo-dpo-lora": Job("dpo", LORA, "olmo2"),
    "hybrid-lora": Job("sft", LORA, "qwen3_5_text"),
    "hybrid-grpo-lora": Job("grpo", LORA | {"num_generations": 4}, "qwen3_5_text"),
    "reward": Job("reward"),
    "reward-lora-recomputed": Job("reward", LORA | RECOMPUTED),
    "dpo-zero-3-offloaded": Job("dpo", sharded(3) | OFFLOADED),
    "dpo-qlora": Job("dpo", QLORA),
    "kto-lora-pipeline": Job("kto", LORA | PIPELINE),
    "grpo-lora": Job("grpo", LORA | {"num_generations": 4}),
    "rloo-zero-3": Job("rloo", sharded(3) | {"num_generations": 4}),
    "distill-lora": Job("distill", LORA),
    "distill-zero-3": Job("distill", sharded(3) | {"beta": 0.5}),
    "ppo": Job("ppo", {"num_ppo_epochs": 2}),
}
