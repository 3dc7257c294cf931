"""Our rewards under TRL's names must give what TRL's own give, on the answers of tests/golden/answers.jsonl."""

import trl.rewards

from burnish import _math_verify
from common.bounds import Verdict
from common.json_lines import read_rows
from common.paths import GOLDEN


def main() -> None:
    rows = read_rows(GOLDEN / "answers.jsonl")
    # Math-Verify reads only some solutions without delimiters, and each outcome must be the same here.
    cases = [
        (thought + row["says"], solution)
        for row in rows
        for thought, solution in [("", row["solution"]), ("\\boxed{7}</think>", f"${row['solution']}$")]
    ]
    completions: list[_math_verify.Completion] = [[{"role": "assistant", "content": says}] for says, _ in cases]
    solutions = [solution for _, solution in cases]
    verdict = Verdict()
    for name in ("accuracy_reward", "reasoning_accuracy_reward"):
        ours = getattr(_math_verify, name)(completions, solutions, lambda *_: None)
        theirs = getattr(trl.rewards, name)(completions, solutions)
        print(f"TRL gives {theirs.count(1)} ones, {theirs.count(0)} zeros and {theirs.count(None)} times None")
        verdict.add(name, {"different": float(sum(a != b for a, b in zip(ours, theirs, strict=True)))})
    verdict.close()
