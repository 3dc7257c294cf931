"""The jobs, and the files that each starts from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from common.json_lines import write_rows
from peers import tiny_models
from peers.online import rollouts
from peers.preference.cases import MODELS, OTHER_REFERENCE

JOB = {
    "optim": "sgd",
    "learning_rate": 0.05,
    "lr_scheduler_type": "constant",
    "max_grad_norm": 0.8,
    "logging_steps": 1,
    "seed": 42,
    "per_device_train_batch_size": rollouts.BATCH,
    "max_completion_length": rollouts.LONGEST,
}


@dataclass(frozen=True)
class Case:
    method: str
    title: str
    options: dict[str, Any] = field(default_factory=dict)
    family: str = "qwen3"
    lora: bool = False
    chats: bool = False
    value_model: bool = False
    # Metrics that must be above 0 at some step, or the job would not test what it is for.
    reaches: tuple[str, ...] = ()
    # Whether `./dev test` replays it.
    golden: bool = False

    @property
    def name(self) -> str:
        return f"{self.method}_{self.title}{'_lora' * self.lora}"


def write_rollouts(case: Case, folder: Path) -> Path:
    file = folder / f"{'chats' if case.chats else 'texts'}.jsonl"
    write_rows(file, rollouts.draw(case.chats))
    return file


def write_inputs(case: Case, folder: Path) -> dict[str, Any]:
    """Writes what tests/golden/models lacks, unless it is there already. Returns all of the job's options.

    `reward_funcs` names rewards of the rollouts. A job without it is given `main` directly.
    """
    tiny, model = tiny_models.ALL_CASES[case.family], MODELS / case.family / "model"
    job: dict[str, Any] = {"model_name_or_path": model, "tokenizer_name_or_path": MODELS / "tokenizer"}
    if case.lora:
        job["adapter_name_or_path"] = MODELS / case.family / "adapter"
    if case.value_model:
        values = job["value_model_name_or_path"] = folder / f"{case.family}_value{'_adapter' * case.lora}"
        if not values.exists() and case.lora:
            tiny_models.write_adapter(tiny, model, values, reward=True)
        elif not values.exists():
            tiny_models.write_reward_model(model, values)
    if case.method in ("grpo", "rloo"):
        job["num_generations"] = rollouts.GROUP
    # TRL takes the balance loss over a batch, and Burnish over each row.
    has_balance = "router_aux_loss_coef" in tiny.config.get("text_config", tiny.config) and case.method != "distill"
    balance = {"router_aux_loss_coef": 0.0} if has_balance else {}
    steps = rollouts.BATCHES * case.options.get("num_iterations", 1) * case.options.get("steps_per_generation", 1)
    return job | JOB | balance | {"max_steps": steps} | case.options


def kept(case: Case) -> Case:
    return replace(case, golden=True)


def grpo(title: str, **options: Any) -> Case:
    return Case("grpo", title, options)


def rloo(title: str, **options: Any) -> Case:
    return Case("rloo", title, options)


def ppo(title: str, **options: Any) -> Case:
    return Case("ppo", title, {"num_ppo_epochs": 2} | options)


def distill(title: str, teacher: str = "mistral", **options: Any) -> Case:
    return Case("distill", title, {"teacher_model_name_or_path": MODELS / teacher / "model"} | options)


CLIPS = ("clip_ratio/low_mean", "clip_ratio/high_mean")
PPO_CLIPS = ("policy/clipfrac_avg", "val/clipfrac_avg")
TWICE: dict[str, Any] = {"num_iterations": 2, "learning_rate": 0.1}
PARTS: dict[str, Any] = {"steps_per_generation": 2, "per_device_train_batch_size": rollouts.BATCH // 2}
WEIGHTED: dict[str, Any] = {"reward_funcs": ["main", "rare", "wide"], "reward_weights": [1.0, 2.0, -0.3]}
# Some completions then have no reward at all.
GAPS: dict[str, Any] = {"reward_funcs": ["rare", "wide"], "reward_weights": [1.5, 0.5]}
DECOUPLED: dict[str, Any] = {"multi_objective_aggregation": "normalize_then_sum"}
# The mean over a completion moves far less than a token's log-prob does.
BY_SEQUENCE: dict[str, Any] = {"importance_sampling_level": "sequence", "epsilon": 0.03, "epsilon_high": 0.05}
TRUNCATED: dict[str, Any] = {"mask_truncated_completions": True}


def clipped(title: str, reaches: tuple[str, ...] = CLIPS, **options: Any) -> Case:
    return Case("grpo", title, TWICE | options, reaches=reaches)


# Their layers are of other kinds than a Llama's.
OTHER_LAYERS = (
    "qwen2_moe",
    "qwen3_5",
    "qwen3_5_moe",
    "qwen3_next",
    "lfm2",
    "gemma4",
    "gemma4_moe",
    "gpt_oss",
    "deepseek_v3",
    "glm4_moe",
    "glm4_moe_lite",
)

GROUPS = {
    "GRPO's rewards": [
        grpo("plain", max_grad_norm=10.0),
        replace(grpo("chats"), chats=True),
        grpo("scaled_by_batch", scale_rewards="batch"),
        grpo("unscaled", scale_rewards="none"),
        grpo("weighted", **WEIGHTED),
        kept(grpo("gaps", **GAPS)),
        kept(grpo("gaps_by_batch", **GAPS, scale_rewards="batch")),
        grpo("decoupled", **WEIGHTED, **DECOUPLED),
        kept(grpo("decoupled_gaps", **GAPS, **DECOUPLED)),
    ],
    "GRPO's losses": [
        clipped("dapo"),
        kept(grpo("entropy_bonus", entropy_coef=0.1, temperature=0.8)),
        replace(grpo("entropy_bonus", entropy_coef=0.1), lora=True),
        replace(grpo("entropy_bonus_capped", entropy_coef=0.1), family="gemma2"),
        grpo("entropy_bonus_on_top", entropy_coef=0.1, top_entropy_quantile=0.4),
        kept(grpo("synced_reference", beta=0.5, sync_ref_model=True, ref_model_sync_steps=1, learning_rate=0.2)),
        grpo("grpo_on_policy", loss_type="grpo"),
        kept(clipped("grpo", loss_type="grpo", beta=0.1)),
        kept(clipped("dr_grpo", loss_type="dr_grpo", scale_rewards="none")),
        # Only in parts of a batch does it differ from DAPO's.
        kept(clipped("bnpo", loss_type="bnpo", **PARTS)),
        kept(clipped("cispo", ("cispo_clip_ratio",), loss_type="cispo", epsilon_high=1.2)),
        clipped("sapo", (), loss_type="sapo"),
        kept(clipped("sapo_tuned", (), loss_type="sapo", sapo_temperature_pos=2.0, sapo_temperature_neg=3.5)),
        kept(clipped("luspo", loss_type="luspo", **BY_SEQUENCE)),
        clipped("luspo_by_token", loss_type="luspo", beta=0.1),
        kept(clipped("vespo", (), loss_type="vespo", learning_rate=0.02)),
        clipped("vespo_tuned", (), loss_type="vespo", learning_rate=0.02, vespo_k_pos=1.5, vespo_lambda_neg=1.0),
    ],
    "GRPO's options": [
        grpo("beta_on_policy", beta=0.3),
        clipped("beta", beta=0.3),
        kept(clipped("beta_uncorrected", beta=0.3, use_bias_correction_kl=False)),
        clipped("asymmetric", epsilon=0.1, epsilon_high=0.28),
        kept(clipped("delta", epsilon=0.1, epsilon_high=0.12, delta=1.15)),
        clipped("by_sequence", **BY_SEQUENCE),
        kept(clipped("by_sequence_beta", **BY_SEQUENCE, loss_type="grpo", beta=0.3)),
        clipped("thrice", num_iterations=3),
        kept(clipped("top_entropy", top_entropy_quantile=0.4, beta=0.1)),
        kept(clipped("off_policy_mask", off_policy_mask_threshold=0.05)),
        kept(clipped("truncated", **TRUNCATED, beta=0.1)),
        clipped("truncated_grpo", **TRUNCATED, loss_type="grpo"),
        clipped("truncated_by_sequence", **TRUNCATED, **BY_SEQUENCE),
        clipped("temperature", temperature=0.6, beta=0.1),
        grpo("parts", **PARTS),
        kept(clipped("parts_twice", **PARTS)),
        kept(replace(clipped("temperature", temperature=0.6, beta=0.1), lora=True, chats=True)),
        kept(replace(clipped("mixtral"), family="mixtral")),
        replace(clipped("mistral", beta=0.1), family="mistral"),
        *(
            replace(clipped(family, beta=0.1, epsilon=0.05), family=family, lora=lora)
            for family in OTHER_LAYERS
            for lora in (False, True)
        ),
    ],
    "RLOO": [
        rloo("plain"),
        rloo("without_reference", beta=0.0),
        kept(rloo("normalised", beta=0.3, normalize_advantages=True, **GAPS)),
        kept(rloo("clipped_rewards", reward_clip_range=[-0.5, 1.0], **TRUNCATED)),
        rloo("weighted", **WEIGHTED, temperature=0.6),
        kept(replace(rloo("thrice", num_iterations=3, learning_rate=0.02, epsilon_high=0.3), reaches=CLIPS)),
        replace(rloo("parts", **PARTS, num_iterations=2, learning_rate=0.02), reaches=CLIPS),
        kept(replace(rloo("twice", num_iterations=2, learning_rate=0.02), lora=True, reaches=CLIPS)),
    ],
    "Distillation": [
        kept(distill("reverse", max_grad_norm=10.0)),
        kept(distill("forward", beta=0.0)),
        distill("even", beta=0.5),
        kept(replace(distill("mixed", beta=0.2, temperature=0.7), lora=True)),
        kept(distill("capped_teacher", "gemma2", temperature=1.3)),
        distill("scaled_teacher", "granite", beta=0.0),
        distill("mixture_as_teacher", "qwen3_moe", beta=0.8),
        *(
            replace(distill(family, beta=0.7), family=family)
            for family in ("gemma2", "granite", "gpt2", "mixtral", "qwen3_5")
        ),
    ],
    "PPO": [
        ppo("once", num_ppo_epochs=1, max_grad_norm=10.0),
        ppo("twice"),
        Case("ppo", "defaults"),
        kept(replace(ppo("clipped", cliprange=0.1, cliprange_value=0.02, vf_coef=0.5), reaches=PPO_CLIPS)),
        kept(ppo("mini_batches", num_mini_batches=3)),
        ppo("mini_batch_size", mini_batch_size=6, seed=7),
        *(ppo(name, kl_estimator=name, kl_coef=0.5) for name in ("k1", "abs", "mse")),
        kept(ppo("k3", kl_estimator="k3", kl_coef=2.0)),
        kept(ppo("adaptive_up", adap_kl_ctrl=True, kl_coef=0.2, target=0.5, horizon=10, **OTHER_REFERENCE)),
        ppo("adaptive_down", adap_kl_ctrl=True, kl_coef=0.2, target=50.0, horizon=10, **OTHER_REFERENCE),
        ppo("adaptive_near", adap_kl_ctrl=True, kl_coef=0.2, target=1.2, horizon=10, **OTHER_REFERENCE),
        kept(ppo("whitened", whiten_rewards=True, gamma=0.9, lam=0.8)),
        ppo("discounted", gamma=0.9, lam=0.8),
        ppo("missing_eos", missing_eos_penalty=1.5),
        ppo("scaled", use_score_scaling=True),
        ppo("score_clip", score_clip=0.8),
        kept(ppo("normalised", use_score_scaling=True, use_score_norm=True, score_clip=1.2, missing_eos_penalty=1.5)),
        kept(replace(ppo("early_stop", num_ppo_epochs=4, early_stopping=True, target_kl=0.005), family="mixtral")),
        ppo("early_stop_mini_batches", num_ppo_epochs=4, num_mini_batches=2, early_stopping=True, target_kl=0.02),
        ppo("weighted", **WEIGHTED, temperature=1.0),
        kept(replace(ppo("value_model", num_mini_batches=2), value_model=True, reaches=PPO_CLIPS)),
        replace(ppo("value_model"), value_model=True, lora=True),
        kept(replace(ppo("chats", num_mini_batches=2), lora=True, chats=True)),
        replace(ppo("other_reference", **OTHER_REFERENCE), lora=True),
        *(replace(ppo(family), family=family) for family in ("gpt2", "mixtral")),
        kept(replace(ppo("bart"), family="bart")),
        replace(ppo("bart", num_mini_batches=2), family="bart", lora=True),
    ],
}
