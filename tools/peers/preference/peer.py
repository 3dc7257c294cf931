"""Runs a job, given in Burnish's options, in TRL."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import datasets
from safetensors.torch import load_file
from transformers import AutoTokenizer

from common.json_lines import read_rows
from peers import reference, trl_trainers
from peers.preference import formulas

SEED = 42


@dataclass(frozen=True)
class Run:
    steps: list[dict[str, Any]]
    evaluations: list[dict[str, Any]]
    # The trained weights, as they are saved.
    before: dict[str, Any]
    after: dict[str, Any]


def saved_weights(folder: Path) -> dict[str, Any]:
    files = folder.glob("*model*.safetensors")
    weights = {name: value.float() for file in files for name, value in load_file(file).items()}
    # PEFT also saves the frozen table of an embedding that has an adapter.
    return {name: value for name, value in weights.items() if not name.endswith("embed_tokens.base_layer.weight")}


def settings_of(method: str, job: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in job.items() if not isinstance(value, Path)} | {"seed": SEED}
    if method == "reward":
        # RewardTrainer has no balance loss.
        settings.pop("router_aux_loss_coef", None)
    if alpha := settings.pop("rpo_alpha", None):
        settings |= {"loss_type": ["sigmoid", "sft"], "loss_weights": [1.0, alpha]}
    if formulas.formula_for(job):
        settings = {name: value for name, value in settings.items() if name not in ("loss_type", "simpo_gamma")}
    return settings


def unshuffled(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The order that KTOTrainer's one shuffle turns into that of the file."""
    drawn = list(datasets.Dataset.from_dict({"at": range(len(rows))}).shuffle(seed=SEED)["at"])
    return [rows[drawn.index(at)] for at in range(len(rows))]


def run(method: str, job: dict[str, Any]) -> Run:
    base, adapter = job["model_name_or_path"], job.get("adapter_name_or_path")
    model = reference.load(base, adapter, reward=method == "reward")
    tokenizer = AutoTokenizer.from_pretrained(job["tokenizer_name_or_path"])
    # TRL puts its tokenizer's pad token into the config, which decides where a reward is read. So it gets the config's.
    tokenizer.pad_token_id = model.config.get_text_config().pad_token_id or tokenizer.unk_token_id
    arguments = {"processing_class": tokenizer}
    if other := job.get("ref_model_name_or_path"):
        arguments["ref_model"] = reference.load(other)
    elif method != "reward" and hasattr(model.config.get_text_config(), "num_experts_per_tok"):
        # TRL's own copy would not load at these odd widths, and it cannot copy every adapter of experts.
        start = reference.load(base, adapter)
        arguments["ref_model"] = start.get_base_model() if adapter else start
    rows, held_out = read_rows(job["dataset_name"]), read_rows(job["eval_dataset_name"])
    if method == "kto":
        rows = unshuffled(rows)

    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch)
        settings = settings_of(method, job)
        trainer = trl_trainers.make_trainer(method, model, settings, output, rows, held_out, **arguments)
        if formula := formulas.formula_for(job):
            trainer.compute_loss = partial(formulas.mean_loss, formula, job, reference.load(base, adapter))
        trainer.train()
        model.save_pretrained(output)
        after = saved_weights(output)
    return Run(
        trl_trainers.history(trainer), trl_trainers.history(trainer, "eval_loss"), saved_weights(adapter or base), after
    )
