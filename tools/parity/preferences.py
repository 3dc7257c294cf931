"""Whole SGD runs of `reward`, `dpo` and `kto` against TRL's trainers: every logged number, and the final weights."""

import sys
import tempfile
from pathlib import Path

from common.bounds import OTHER_BOUND, Verdict, logged_errors, weight_error
from common.program import burnish, logged
from parity import _preference_rows, _saved_rewards
from peers import trl_trainers
from peers.preference import peer
from peers.preference.cases import GROUPS, Case, write_inputs


def worst_of(name: str, errors: dict[str, float]) -> dict[str, float]:
    """Many metrics as one figure, and by name those that are out of bounds."""
    return {name: max(errors.values())} | {key: error for key, error in errors.items() if error > OTHER_BOUND}


def compare(case: Case, scratch: Path) -> dict[str, float]:
    job, output = write_inputs(case, scratch), scratch / case.name
    if job.get("precompute_ref_log_probs"):
        job["reference_cache_dir"] = scratch / "cache"
    theirs = peer.run(case.method, job)
    if case.method == "kto" and "loss_type" not in job and not any(step["kl"] > 0 for step in theirs.steps):
        sys.exit(f"{case.name} would not test the baseline, which stays at 0")

    burnish(case.method, job | {"output_dir": output, "save_strategy": "no"})
    steps = logged_errors(logged(output), theirs.steps)
    # The saved folder must itself say which model was the reference.
    saved = {name: value for name, value in job.items() if not name.endswith("_path")} | {"model_name_or_path": output}
    at_end = {key: value for key, value in theirs.evaluations[-1].items() if key.startswith("eval_")}
    return {
        "loss": steps.pop("loss"),
        "grad_norm": steps.pop("grad_norm"),
        "weights": weight_error(peer.saved_weights(output), theirs.after, theirs.before),
        **worst_of("metrics", steps),
        **worst_of("evaluation", logged_errors(logged(output, "eval_loss"), theirs.evaluations)),
        **worst_of("eval", logged_errors(burnish(f"eval {case.method}", saved), [at_end])),
    }


def main() -> None:
    trl_trainers.silence()
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as scratch:
        for group, cases in GROUPS.items():
            for case in cases:
                verdict.add(case.name, compare(case, Path(scratch)))
            verdict.end_group(group)
    _saved_rewards.compare(verdict)
    _preference_rows.compare(verdict)
    verdict.close()
