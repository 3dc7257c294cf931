"""Runs examples/sentiment, and checks that PPO and GRPO raise the held-out reward at a bounded KL.

A published classifier, which neither method ever sees, judges the continuations too.
"""

import statistics
import subprocess
import sys
from typing import Any

from transformers import pipeline

from common.json_lines import read_rows
from common.paths import BIN, ROOT, SAMPLES
from common.program import burnish, logged
from parity._plot import Curve, line_charts

RECIPE, WORK = ROOT / "examples/sentiment", ROOT / "out/sentiment"
PROMPTS = WORK / "prompts/test.jsonl"
START = "distilbert/distilgpt2"
JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# In nats for each completion.
MOST_KL = 12


def run_recipe() -> None:
    subprocess.run([sys.executable, RECIPE / "prepare.py", SAMPLES / "datasets/imdb-sentiment", WORK], check=True)
    for method in ("reward", "ppo", "grpo"):
        subprocess.run([BIN / "burnish", method, RECIPE / f"{method}.yaml"], cwd=ROOT, check=True)


def held_out(method: str) -> tuple[Curve, Curve]:
    """The mean reward, and the mean KL of a whole completion."""
    lines = {line["step"]: line for line in logged(WORK / method, "eval_loss")}

    def curve(key: str) -> Curve:
        return {step: line[f"eval_{key}"] for step, line in lines.items()}

    if method == "ppo":
        return curve("objective/scores"), curve("objective/kl")
    return curve("reward"), {step: kl * curve("completions/mean_length")[step] for step, kl in curve("kl").items()}


def judged_positive(judge: Any, model: Any) -> float:
    """Of the continuations alone, since a prompt has a sentiment of its own."""
    sampling = {"temperature": 1, "max_new_tokens": 20}
    lines = burnish("generate", {"model_name_or_path": model, "dataset_name": PROMPTS} | sampling)
    return statistics.fmean(one["label"] == "POSITIVE" for one in judge([line["completion"] for line in lines]))


def report() -> None:
    judge = pipeline("text-classification", JUDGE)
    accuracy = logged(WORK / "reward", "eval_loss")[-1]["eval_accuracy"]
    print(
        f"The reward model orders {accuracy:.0%} of {len(read_rows(WORK / 'pairs/test.jsonl'))} held-out pairs right."
    )
    before = judged_positive(judge, START)
    rewards, divergences, failed = {}, {}, []
    print("| Method | Held-out reward | KL of a completion | Judged positive |\n|---|--:|--:|--:|")
    for name in ("PPO", "GRPO"):
        rewards[name], divergences[name] = held_out(name.lower())
        first, *_, last = rewards[name].values()
        kl, after = max(divergences[name].values()), judged_positive(judge, WORK / name.lower())
        print(f"| {name} | {first:.2f} to {last:.2f} | at most {kl:.1f} | {before:.0%} to {after:.0%} |")
        failed += [] if last > first and after > before and kl <= MOST_KL else [name]
    charts = {"Held-out reward": rewards, "KL of a completion, in nats": divergences}
    (ROOT / "docs/learning.svg").write_text(line_charts(charts))
    if failed:
        sys.exit(f"did not learn, or strayed too far: {', '.join(failed)}")


def main() -> None:
    if not SAMPLES.is_dir():
        print(f"skipped: there are no samples in {SAMPLES}")
        return
    run_recipe()
    report()
