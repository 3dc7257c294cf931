"""What a script may override or assign on a trainer of transformers, and Burnish would never use."""

from .._errors import InputError
from ._inputs import OWN_LOSS

IN_THE_LOOP = "Use a callback's on_evaluate or on_save."
REMEDIES = {
    "compute_loss _compute_loss compute_loss_func training_step _prepare_inputs": OWN_LOSS,
    "create_optimizer create_scheduler create_optimizer_and_scheduler optimizer lr_scheduler": (
        "Set optim, lr_scheduler_type or loraplus_lr_ratio in the config."
    ),
    "get_train_dataloader get_eval_dataloader _get_train_sampler _prepare_dataset data_collator": (
        "Prepare the rows beforehand. train_sampling_strategy='sequential' keeps their order."
    ),
    "_generate _generate_and_score_completions _calculate_rewards": "Use rollout_func and reward_funcs.",
    "prediction_step evaluation_loop compute_metrics _save_checkpoint": IN_THE_LOOP,
}
UNUSED = {name: remedy for names, remedy in REMEDIES.items() for name in names.split()}


def unused(trainer: object, name: str) -> InputError:
    return InputError(f"{type(trainer).__name__} has {name}, which Burnish never uses. {UNUSED[name]}")
