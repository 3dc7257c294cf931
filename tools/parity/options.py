"""Every field of TRL's configs must be known to the matching command, if only to be refused with a remedy."""

import transformers
import trl
from trl.scripts.grpo import GRPOScriptArguments
from trl.scripts.rloo import RLOOScriptArguments

from common.bounds import Verdict
from common.known_options import names_of, unknown_to

# What PPOConfig added to TrainingArguments in TRL 1.12, the last release that had it.
PPO_FIELDS = """
    batch_size cliprange cliprange_value dataset_num_proc ds3_gather_for_generation gamma kl_coef kl_estimator lam
    local_batch_size local_mini_batch_size local_rollout_forward_batch_size micro_batch_size mini_batch_size
    missing_eos_penalty model_adapter_name num_mini_batches num_ppo_epochs num_sample_generations num_total_batches
    ref_adapter_name response_length reward_model_path sft_model_path stop_token stop_token_id temperature
    total_episodes vf_coef whiten_rewards world_size
"""
CONFIGS = {
    "sft": [trl.SFTConfig],
    "reward": [trl.RewardConfig],
    "dpo": [trl.DPOConfig],
    "kto": [trl.KTOConfig],
    "grpo": [trl.GRPOConfig, GRPOScriptArguments],
    "rloo": [trl.RLOOConfig, RLOOScriptArguments],
    "distill": [trl.DistillationConfig],
    "ppo": [transformers.TrainingArguments],
}


def main() -> None:
    verdict = Verdict()
    for command, own in CONFIGS.items():
        configs = [*own, trl.ScriptArguments, trl.ModelConfig, trl.DatasetMixtureConfig]
        names = [name for config in configs for name in names_of(config)] + PPO_FIELDS.split() * (command == "ppo")
        names = list(dict.fromkeys(names))
        unknown = unknown_to(command, names)
        verdict.add(f"{len(names)} fields of {command}", {"unknown": float(len(unknown))} | dict.fromkeys(unknown, 1.0))
    verdict.close()
