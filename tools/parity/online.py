"""SGD runs of `grpo`, `rloo`, `distill` and `ppo` on fixed rollouts against TRL's trainers and PPO's formulas."""

import contextlib
import io
import math
import sys
import tempfile
from pathlib import Path
from typing import Any

import burnish
from common.bounds import Verdict, weight_error
from common.json_lines import read_rows
from common.program import logged
from parity import _online_rewards
from parity.preferences import worst_of
from peers import reference, trl_trainers
from peers.online import peer
from peers.online.cases import GROUPS, Case, write_inputs, write_rollouts
from peers.online.rollouts import batches, reward_function
from peers.preference.rows import Rows

# Advantages sum to 0, so a loss may be nothing but rounding. An error is a share of the value or of this, whichever is
# more. tests/python/test_golden.py has the same rule.
LEAST_SCALE = 0.01
# These rest on a sum of log-ratios over a completion, which has the rounding of all its log-probs.
SUMMED = {"ppo objective/kl": 0.1, "ppo objective/non_score_reward": 0.1, "rloo loss": 0.1}


def metric_errors(method: str, ours: Rows, theirs: Rows) -> dict[str, float]:
    """The largest error over the steps, for all that the peer logged."""
    errors: dict[str, float] = {}
    for mine, line in zip(ours, theirs, strict=True):
        for key, value in line.items():
            # TRL logs None for the mean of no rewards.
            if value is not None:
                error = abs(mine.get(key, math.inf) - value) / max(
                    abs(value), SUMMED.get(f"{method} {key}", LEAST_SCALE)
                )
                errors[key] = max(errors.get(key, 0), math.inf if math.isnan(error) else error)
    return errors


def train(method: Any, job: dict[str, Any], rollouts: Rows, output: Path) -> None:
    functions = [reward_function(name, rollouts) for name in job.get("reward_funcs", [])]
    options = job | {"output_dir": output, "save_strategy": "no", "reward_funcs": functions}
    with contextlib.redirect_stderr(io.StringIO()), burnish.Trainer(method, **options) as trainer:
        for batch in batches(rollouts):
            given = [burnish.Rollout(rollout["row"], rollout["completion_ids"]) for rollout in batch]
            trainer.step(given, None if functions else [rollout["rewards"]["main"] for rollout in batch])


def distill(job: dict[str, Any], rollouts: Rows, output: Path) -> None:
    rows = [rollout["row"] | {"completion": rollout["completion"]} for rollout in rollouts]
    with contextlib.redirect_stderr(io.StringIO()):
        burnish.distill(dataset=rows, lmbda=0, shuffle_dataset=False, output_dir=output, save_strategy="no", **job)


def check_loads(job: dict[str, Any], output: Path) -> None:
    """Loading fails on a key that is missing or unexpected. An adapter's keys are those of PEFT's own, as compared."""
    base = job["model_name_or_path"] if "adapter_name_or_path" in job else None
    for folder, reward in ((output, False), (output / "value_model", True)):
        if folder.exists():
            reference.load(base or folder, base and folder, reward=reward)


def check_tests_something(case: Case, steps: Rows, earlier: dict[str, str]) -> None:
    if idle := [key for key in case.reaches if not any(step[key] > 0 for step in steps)]:
        sys.exit(f"{case.name} would not test clipping, since {idle[0]} stays at 0")
    if case.options.get("early_stopping") and len({step["policy/updates"] for step in steps}) == 1:
        sys.exit(f"{case.name} would not test early stopping, since every step has as many updates")
    norms = " ".join(f"{step['grad_norm']:.4g}" for step in steps)
    if (same := earlier.setdefault(norms, case.name)) != case.name:
        sys.exit(f"{case.name} would not test its options, since it runs as {same} does")


def compare(case: Case, scratch: Path, earlier: dict[str, str]) -> dict[str, float]:
    job, rollouts, output = write_inputs(case, scratch), read_rows(write_rollouts(case, scratch)), scratch / case.name
    theirs = peer.run(case.method, job, rollouts)
    check_tests_something(case, theirs.steps, earlier)
    if case.method == "distill":
        distill(job, rollouts, output)
    else:
        train(case.method, job, rollouts, output)
    check_loads(job, output)
    errors = metric_errors(case.method, logged(output), theirs.steps)
    return {
        "loss": errors.pop("loss"),
        "grad_norm": errors.pop("grad_norm"),
        "weights": weight_error(peer.result_weights(output), theirs.after, theirs.before),
        **worst_of("metrics", errors),
    }


def main() -> None:
    trl_trainers.silence()
    verdict = Verdict()
    earlier: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for group, cases in GROUPS.items():
            for case in cases:
                verdict.add(case.name, compare(case, Path(scratch), earlier))
            verdict.end_group(group)
    _online_rewards.compare(verdict)
    verdict.close()
