"""Math-Verify's verdict on each answer of _answers.py, beside its label."""

from typing import Any

import math_verify

from common.json_lines import write_rows
from common.paths import GOLDEN
from golden._answers import BOXED, WHOLE


def case(says: str, solution: str, right: bool) -> dict[str, Any]:
    # Math-Verify finds LaTeX only between delimiters.
    is_bare = not any(mark in solution for mark in ("####", "\\boxed", "answer is"))
    wanted = math_verify.parse(f"${solution}$" if is_bare else solution)
    verdict = math_verify.verify(wanted, math_verify.parse(says))
    return {"says": says, "solution": solution, "right": right, "math_verify": verdict}


def in_boxes(answers: str) -> list[str]:
    return [f"So it is $\\boxed{{{answer}}}$." for answer in answers.split("  ;  ")]


def main() -> None:
    groups = [(solution, in_boxes(right), in_boxes(wrong)) for solution, right, wrong in BOXED] + WHOLE
    rows = [case(says, solution, says in right) for solution, right, wrong in groups for says in right + wrong]
    write_rows(GOLDEN / "answers.jsonl", rows)
