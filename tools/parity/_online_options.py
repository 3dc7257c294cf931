"""Every field of TRL's online configs must be known to the matching command, if only to be refused with a remedy."""

import re
import subprocess
import sys
from dataclasses import fields
from typing import Any

import transformers
import trl

from parity._bounds import Verdict
from program import command_line

# What PPOConfig added to TrainingArguments in TRL 1.12, the last release that had it.
PPO_FIELDS = """
    batch_size cliprange cliprange_value dataset_num_proc ds3_gather_for_generation gamma kl_coef kl_estimator lam
    local_batch_size local_mini_batch_size local_rollout_forward_batch_size micro_batch_size mini_batch_size
    missing_eos_penalty model_adapter_name num_mini_batches num_ppo_epochs num_sample_generations num_total_batches
    ref_adapter_name response_length reward_model_path sft_model_path stop_token stop_token_id temperature
    total_episodes vf_coef whiten_rewards world_size
"""
# The program names the first option that it does not know, so this one shows that it knew all before.
LAST = "end_of_the_fields"


def names_of(config: Any) -> list[str]:
    return [field.name for field in fields(config) if field.init]


def unknown_to(command: str, names: list[str]) -> list[str]:
    unknown: list[str] = []
    while LAST not in unknown:
        options = {name: None for name in [*names, LAST] if name not in unknown}
        message = subprocess.run(command_line(command, options), capture_output=True, text=True).stderr
        if not (found := re.search(r"unknown option \W*(\w+)", message)):
            sys.exit(f"{command} stops before it has read all of TRL's fields:\n{message}")
        unknown.append(found[1])
    return unknown[:-1]


def compare(verdict: Verdict) -> None:
    ppo = names_of(transformers.TrainingArguments) + PPO_FIELDS.split()
    for command, names in {"grpo": names_of(trl.GRPOConfig), "rloo": names_of(trl.RLOOConfig), "ppo": ppo}.items():
        unknown = unknown_to(command, names)
        verdict.add(f"{len(names)} fields of {command}", {"unknown": float(len(unknown))} | dict.fromkeys(unknown, 1.0))
