"""Runs a job, given in Burnish's options, in TRL or by PPO's formulas."""

import re
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from safetensors.torch import load_file
from transformers import AutoTokenizer
from trl.trainer.utils import add_fused_lm_head

from peers import reference, trl_trainers
from peers.online import ppo
from peers.online.rollouts import GROUP, batches, reward_function
from peers.preference.peer import Run, saved_weights
from peers.preference.rows import Rows

# The user's loop has no epochs.
NOT_COMPARED = ("epoch", "step_time")
# Without rotary positions, the bias of BART's keys cancels in the softmax, and its update is only rounding.
# Its bias on the logits is a buffer of zeros, which Burnish does not save.
UNMOVED = re.compile(r"coder\..*k_proj\.bias|final_logits_bias")


def value_weights(folder: Path) -> dict[str, Any]:
    return {f"value_model/{name}": value for name, value in saved_weights(folder).items()}


def result_weights(output: Path) -> dict[str, Any]:
    """Those of the policy, and of its value head or value model."""
    head = output / "value_head.safetensors"
    weights = saved_weights(output) | (load_file(head) if head.exists() else {}) | value_weights(output / "value_model")
    return {name: value for name, value in weights.items() if not UNMOVED.search(name)}


def keep_padding_out(model: Any) -> None:
    """LFM2 zeroes its padding and then adds a bias, so the convolution of a padded row starts from other values."""
    for name, module in model.named_modules():
        if name.endswith(".conv.in_proj"):
            module.register_forward_hook(lambda _, inputs, output: output * inputs[0].any(-1, keepdim=True))


def train_in_trl(method: str, model: Any, tokenizer: Any, job: dict[str, Any], rollouts: Rows, output: Path) -> Rows:
    settings = {name: value for name, value in job.items() if not isinstance(value, Path)} | {"shuffle_dataset": False}
    rewards = [reward_function(name, rollouts) for name in settings.pop("reward_funcs", ["main"])]
    rows = [rollout["row"] for rollout in rollouts[::GROUP]]
    # TRL's own reference would not load at these odd widths, and it cannot copy every adapter of experts.
    has_experts = any(".experts." in name for name, _ in model.named_parameters())
    beta = settings.pop("beta", 0.0) if has_experts else 0.0
    trainer = trl_trainers.make_trainer(
        method, model, settings, output, rows, processing_class=tokenizer, reward_funcs=rewards
    )
    if beta:
        adapter = job.get("adapter_name_or_path")
        start = reference.load(job["model_name_or_path"], adapter)
        trainer.beta, trainer.ref_model = beta, start.get_base_model() if adapter else start
        add_fused_lm_head(trainer.ref_model, temperature=trainer.temperature)
    for each in filter(None, (model, trainer.ref_model)):
        keep_padding_out(each)
    completions = [[rollout["completion_ids"] for rollout in batch] for batch in batches(rollouts)]
    # GRPO's sampler would also return log-probs and a mask, if it were vLLM.
    drawn = [(ids, None, None) if method == "grpo" else ids for ids in completions]
    with (
        mock.patch.object(trainer, "_generate_single_turn", side_effect=drawn),
        # Burnish cuts a batch into its steps in order.
        mock.patch(f"trl.trainer.{method}_trainer.shuffle_sequence_dict", lambda batch: batch),
    ):
        trainer.train()
    left_out = NOT_COMPARED if "reward_funcs" in job else (*NOT_COMPARED, "rewards/")
    lines = trl_trainers.history(trainer)
    return [{key: value for key, value in line.items() if not key.startswith(left_out)} for line in lines]


def count_positions_from_the_start(model: Any) -> None:
    """TRL's distillation pads on the left and passes no positions, which shifts those that GPT-2 has learnt."""

    def with_positions(_: Any, words: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return words, keywords | {"position_ids": (keywords["attention_mask"].cumsum(1) - 1).clamp(min=0)}

    if model.config.model_type == "gpt2":
        model.base_model.register_forward_pre_hook(with_positions, with_kwargs=True)


def distill_in_trl(model: Any, tokenizer: Any, job: dict[str, Any], rollouts: Rows, output: Path) -> Rows:
    """The completions are TRL's samples, and Burnish's fixed answers, of whose lengths it logs nothing."""
    settings = {name: value for name, value in job.items() if not isinstance(value, Path)}
    settings |= {"shuffle_dataset": False, "disable_dropout": True}
    teacher = reference.load(job["teacher_model_name_or_path"], None)
    count_positions_from_the_start(model)
    rows = [rollout["row"] for rollout in rollouts]
    trainer = trl_trainers.make_trainer(
        "distill", model, settings, output, rows, processing_class=tokenizer, teacher_model=teacher
    )
    drawn = [[rollout["completion_ids"] for rollout in batch] for batch in batches(rollouts)]
    with mock.patch.object(trainer, "_generate_single_turn", side_effect=drawn):
        trainer.train()
    left_out = (*NOT_COMPARED, "completions/")
    lines = trl_trainers.history(trainer)
    return [{key: value for key, value in line.items() if not key.startswith(left_out)} for line in lines]


def run(method: str, job: dict[str, Any], rollouts: Rows) -> Run:
    torch.set_num_threads(1)
    base, adapter = job["model_name_or_path"], job.get("adapter_name_or_path")
    model, before = reference.load(base, adapter), saved_weights(adapter or base)
    tokenizer = AutoTokenizer.from_pretrained(job["tokenizer_name_or_path"], pad_token="<unk>")
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch)
        if method == "ppo":
            steps = ppo.train(model, tokenizer, job, rollouts, output)
        elif method == "distill":
            steps = distill_in_trl(model, tokenizer, job, rollouts, output)
        else:
            steps = train_in_trl(method, model, tokenizer, job, rollouts, output)
        model.save_pretrained(output)
        after = result_weights(output)
    if values := job.get("value_model_name_or_path"):
        before |= value_weights(values)
    before |= {name: torch.zeros_like(value) for name, value in after.items() if name.startswith(ppo.VALUE_HEAD)}
    return Run(steps, [], before, after)
