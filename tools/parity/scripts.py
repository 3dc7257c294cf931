"""TRL scripts under both libraries, with only the import changed; a loss of the user's own; and a Jupyter kernel."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from transformers import AutoModelForCausalLM

import burnish
import burnish.trl
from common.bounds import Verdict, metric_error, step_errors
from common.paths import BIN, ROOT
from common.side_environment import install
from peers import tiny_models, trl_trainers

SCRIPTS = ROOT / "tests/python/trl_scripts"
PAIRS = [{"prompt": "ab", "chosen": "cd", "rejected": "efg"}, {"prompt": "h", "chosen": "i j k", "rejected": "l"}]


def run(source: str, model: Path, output: Path) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "script"}
    with (
        mock.patch.object(sys, "argv", ["script", str(model), str(output)]),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        exec(source, names)
    return names


def logits_of(model: Any) -> Any:
    with torch.no_grad():
        return model.eval()(torch.arange(6, 30).unsqueeze(0)).logits


def compare(script: Path, model: Path, scratch: Path) -> dict[str, float]:
    source = script.read_text()
    theirs = run(source, model, scratch / "trl")
    ours = run(source.replace("from trl import", "from burnish.trl import"), model, scratch / "burnish")
    assert type(ours["trainer"]).__module__.startswith("burnish")
    steps = [trl_trainers.history(names["trainer"]) for names in (ours, theirs)]
    # Equal completions have no advantages, and so a loss of 0.
    errors = step_errors(steps[0], steps[1], ["reward"] if "reward" in steps[1][0] else ["loss", "grad_norm"])
    for name, value in theirs.get("metrics", {}).items():
        if name.endswith("loss"):
            errors[name] = metric_error(name, ours["metrics"][name], value)
    # The script's own object must have the trained weights too.
    expected = logits_of(theirs["trainer"].model)
    for name, trained in {"trainer.model": ours["trainer"].model, "model": ours.get("model")}.items():
        if trained is not None:
            errors[name] = float((logits_of(trained) - expected).norm() / expected.norm())
    return errors


def compare_own_loss(model: Path, scratch: Path) -> dict[str, float]:
    """DPO written out in torch, on two ranks and under dropout, against the one that is built in."""

    def dpo(scores: burnish.Scores) -> Any:
        assert scores.reference is not None
        margins = (scores.chosen - scores.reference.chosen) - (scores.rejected - scores.reference.rejected)
        return -torch.nn.functional.logsigmoid(0.1 * margins).mean(), {"rewards/margins": 0.1 * margins.mean()}

    job = {"use_peft": True, "lora_dropout": 0.2, "disable_dropout": False, "learning_rate": 0.01}
    runs = []
    for loss, ranks in ((dpo, 2), (None, 1)):
        with burnish.Trainer("dpo", model, output_dir=scratch / str(ranks), num_processes=ranks, **job) as trainer:
            runs.append([trainer.forward_backward(PAIRS, loss) | trainer.step() for _ in range(3)])
    return step_errors(runs[0], runs[1], ["loss", "grad_norm", "rewards/margins"])


def check_stale_models(model: Path, scratch: Path) -> dict[str, float]:
    """A model that a script changes after training, or uses again, must never pass for what it was."""
    loaded = AutoModelForCausalLM.from_pretrained(model)

    def trainer_of(name: str) -> burnish.trl.SFTTrainer:
        config, lora = burnish.trl.SFTConfig(scratch / name, max_steps=1), burnish.trl.LoraConfig()
        return burnish.trl.SFTTrainer(loaded, config, train_dataset=tiny_models.ROWS, peft_config=lora)

    first = trainer_of("first")
    first.train()
    with torch.no_grad():
        loaded.model.norm.weight.mul_(2)
    missed = 0
    for words, call in {"have changed": first.save_model, "Load it again": trainer_of("second").train}.items():
        try:
            call()
            missed += 1
        except burnish.InputError as error:
            missed += words not in str(error)
    return {"not refused": float(missed)}


def main() -> None:
    trl_trainers.silence()
    os.environ["BURNISH_PROGRAM"] = str(BIN / "burnish")
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as name:
        scratch, model = Path(name), Path(name, "model")
        tiny_models.write_model(tiny_models.CASES["qwen3"], model)
        tiny_models.write_tokenizer(model)
        for script in sorted(SCRIPTS.glob("*.py")):
            verdict.add(script.stem, compare(script, model, scratch / script.stem))
        with contextlib.redirect_stderr(io.StringIO()):
            errors = compare_own_loss(model, scratch)
        verdict.add("a loss of the user's own", errors)
        verdict.add("stale models", check_stale_models(model, scratch))
        python = install(ROOT / "tools/peers/notebook.txt", sees_peers=True) / "python"
        subprocess.run(
            [python, "-m", "parity._notebook", SCRIPTS / "sft_chat.py", model, scratch / "kernel"], check=True
        )
    verdict.close()
