"""The jobs, and the files that each starts from."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from transformers.models.auto.modeling_auto import MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES

from common.json_lines import write_rows
from common.paths import GOLDEN
from peers import tiny_models
from peers.preference import classifiers
from peers.preference.rows import FORMS

MODELS = GOLDEN / "models"
BATCH = 3
# Log-ratios reach a few nats, where the losses differ and none is flat yet. The rows for evaluation are one batch,
# since TRL averages its metrics over batches.
JOB = tiny_models.JOB | {
    "learning_rate": 0.05,
    "max_steps": 4,
    "per_device_train_batch_size": BATCH,
    "per_device_eval_batch_size": BATCH,
    "eval_strategy": "steps",
    "eval_steps": 4,
    "eval_on_start": True,
}


@dataclass(frozen=True)
class Case:
    method: str
    title: str
    options: dict[str, Any] = field(default_factory=dict)
    family: str = "qwen3"
    lora: bool = False
    form: str = "texts"

    @property
    def name(self) -> str:
        return f"{self.method}_{self.title}_{'lora' if self.lora else 'full'}"


def write_inputs(case: Case, folder: Path) -> dict[str, Any]:
    """Writes what tests/golden/models lacks, unless it is there already. Returns all of the job's options."""
    rows, held_out = folder / f"{case.form}.jsonl", folder / f"{case.form}_test.jsonl"
    classifiers.register()
    write_rows(rows, FORMS[case.form])
    write_rows(held_out, FORMS[case.form][1 : 1 + BATCH])

    tiny, reward = tiny_models.ALL_CASES[case.family], case.method == "reward"
    model, adapter = MODELS / case.family / "model", MODELS / case.family / "adapter"
    # TRL refuses an adapter on the output layer, and a reward model has no such layer.
    on_output = "lm_head" in [*tiny.lora.get("target_modules", []), *tiny.lora.get("modules_to_save", [])]
    # TRL's reference gets no copy of an adapter on the embedding, and so differs from the policy at step 0.
    on_embedding = case.method == "dpo" and "embed_tokens" in tiny.lora.get("target_modules", [])
    is_replaced = on_output or on_embedding
    if case.lora and (reward or is_replaced):
        adapter = folder / f"{case.family}_{'reward_' * reward}adapter"
        if not adapter.exists():
            tiny_models.write_adapter(replace(tiny, lora={}) if is_replaced else tiny, model, adapter, reward)
            tiny_models.make_portable(adapter)
    elif reward:
        base, model = model, folder / f"{case.family}_reward"
        if not model.exists():
            tiny_models.write_reward_model(base, model)

    files = {"model_name_or_path": model, "tokenizer_name_or_path": MODELS / "tokenizer"}
    files |= {"dataset_name": rows, "eval_dataset_name": held_out}
    files |= {"adapter_name_or_path": adapter} if case.lora else {}
    # TRL takes the balance loss over a batch, and Burnish over each row.
    balance = (
        {"router_aux_loss_coef": 0.0} if "router_aux_loss_coef" in tiny.config.get("text_config", tiny.config) else {}
    )
    return files | JOB | balance | case.options


def both_tunings(*cases: Case) -> list[Case]:
    return [replace(case, lora=lora) for case in cases for lora in (False, True)]


def loss(name: str, **options: Any) -> Case:
    return Case("dpo", name, {"loss_type": [name], **options})


OTHER_REFERENCE = {"ref_model_name_or_path": MODELS / "qwen2/model"}
PRECOMPUTED = {"precompute_ref_log_probs": True}
# Without centring, GPT-2's last bias has no gradient, and so no update to measure an error by.
CENTRED = {"center_rewards_coefficient": 0.05}
WEIGHTED = {"desirable_weight": 1.5, "undesirable_weight": 0.7}
PAIR_FORMS = ("chats", "implicit_texts", "implicit_chats")

# transformers has no classifier of the others.
CLASSIFIERS = [
    family
    for family, case in tiny_models.CASES.items()
    if case.model_type in MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES
]

GROUPS = {
    "reward": both_tunings(
        Case("reward", "plain"),
        Case("reward", "margins", form="margins"),
        Case("reward", "long_rows_dropped", {"max_length": 60}),
        *(Case("reward", form, form=form) for form in PAIR_FORMS),
        *(
            Case("reward", family, CENTRED | {"learning_rate": 0.3}, family)
            for family in (*CLASSIFIERS, *classifiers.STEMS)
        ),
    ),
    "DPO's losses": both_tunings(
        *map(loss, ["sigmoid", "sigmoid_norm", "ipo", "nca_pair", "bco_pair", "sppo_hard", "apo_zero", "apo_down"]),
        *(loss(name, label_smoothing=0.1) for name in ["exo_pair", "robust", "udpo"]),
        *(replace(loss(name, label_smoothing=0.1, **OTHER_REFERENCE), form="even") for name in ["aot", "aot_unpaired"]),
        loss("hinge", beta=0.5),
        loss("discopop", discopop_tau=0.2),
        loss("sft"),
        Case("dpo", "weighted_sum", {"loss_type": ["sigmoid", "bco_pair", "sft"], "loss_weights": [0.8, 0.2, 1.5]}),
        Case("dpo", "rpo", {"rpo_alpha": 0.5}),
    ),
    "DPO's options": both_tunings(
        Case("dpo", "forward_kl", {"f_divergence_type": "forward_kl", "learning_rate": 0.02}),
        Case("dpo", "js_divergence", {"f_divergence_type": "js_divergence"}),
        Case("dpo", "alpha_divergence", {"f_divergence_type": "alpha_divergence", "f_alpha_divergence_coef": 0.8}),
        Case("dpo", "js_ipo", {"f_divergence_type": "js_divergence", "loss_type": ["ipo"]}),
        Case("dpo", "ld_alpha", {"ld_alpha": 0.3}),
        Case("dpo", "ld_alpha_sft", {"ld_alpha": 0.3, "loss_type": ["sigmoid_norm", "sft"]}),
        Case("dpo", "weighting", {"use_weighting": True, "loss_type": ["sigmoid", "sft"], "learning_rate": 0.5}),
        Case("dpo", "other_reference", OTHER_REFERENCE),
        # These share one cache, which must serve the second and no other.
        Case("dpo", "precomputed", PRECOMPUTED),
        Case("dpo", "precomputed_again", PRECOMPUTED | {"beta": 0.3}),
        Case("dpo", "precomputed_ld_alpha", PRECOMPUTED | {"ld_alpha": 0.3}),
        Case("dpo", "precomputed_other", PRECOMPUTED | OTHER_REFERENCE),
        Case("dpo", "keep_start", {"max_length": 24}),
        Case("dpo", "keep_end", {"max_length": 24, "truncation_mode": "keep_end"}),
        *(Case("dpo", form, form=form) for form in PAIR_FORMS),
    ),
    "DPO's families": both_tunings(
        *(Case("dpo", family, family=family) for family in (*tiny_models.CASES, "qwen3_5_moe"))
    ),
    "formulas": both_tunings(
        Case("dpo", "conservative", {"loss_type": ["sigmoid"], "label_smoothing": 0.2, "beta": 0.1}),
        loss("orpo", beta=0.3),
        loss("simpo", beta=2.0, simpo_gamma=0.7),
    ),
    "KTO": both_tunings(
        Case("kto", "plain", form="labelled_texts"),
        Case("kto", "weighted", WEIGHTED | {"beta": 0.2}, "mistral", form="labelled_chats"),
        Case("kto", "apo_zero", WEIGHTED | {"loss_type": "apo_zero_unpaired"}, form="labelled_texts"),
        Case("kto", "truncated", {"max_length": 120}, "gpt2", form="labelled_texts"),
        Case("kto", "other_reference", OTHER_REFERENCE, "mixtral", form="labelled_texts"),
        Case("kto", "precomputed", PRECOMPUTED, form="labelled_texts"),
    ),
}
