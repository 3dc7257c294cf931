"""The rewards that TRL calls accuracy_reward and reasoning_accuracy_reward, judged by Math-Verify.

The program has this file built in and sends it to the worker, so it imports nothing of the package.
"""

from __future__ import annotations

import contextlib
import faulthandler
import multiprocessing
import os
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import math_verify

Completion = str | list[dict[str, str]]
LogExtra = Callable[[str, list[Any]], None]

# TRL's limits, in seconds: to read one text, to compare two, and for all of one answer.
PARSE_LIMIT = 10
VERIFY_LIMIT = 5
ANSWER_LIMIT = 30.0


class Grade(NamedTuple):
    """A reward, and what was read of the two texts."""

    reward: float | None
    solution: str = ""
    answer: str = ""


def grade(answer: str, solution: str) -> Grade:
    """A solution may be any mathematics. An answer must be LaTeX in a box, or after words that announce it."""
    wanted = math_verify.parse(solution, parsing_timeout=PARSE_LIMIT)
    if not wanted:
        return Grade(None)
    announced = math_verify.LatexExtractionConfig(
        try_extract_without_anchor=False,
        boxed_match_priority=0,
        normalization_config=math_verify.LatexNormalizationConfig(units=True),
    )
    given = math_verify.parse(answer, [announced], extraction_mode="first_match", parsing_timeout=PARSE_LIMIT)
    return Grade(float(math_verify.verify(wanted, given, timeout_seconds=VERIFY_LIMIT)), str(wanted), str(given))


def grade_each(pairs: list[tuple[str, str]], results: Connection) -> None:
    # Math-Verify's own limits cannot stop SymPy inside one huge multiplication. This watchdog needs no interpreter.
    with open(os.devnull, "w") as nowhere:
        for answer, solution in pairs:
            faulthandler.dump_traceback_later(ANSWER_LIMIT, exit=True, file=nowhere)
            try:
                results.send(grade(answer, solution))
            except Exception as error:
                results.send(f"{type(error).__name__}: {error}")


def grade_apart(pairs: list[tuple[str, str]]) -> list[Grade]:
    """In a child process. An answer that ends the child gets 0, and a new child goes on with the next."""
    grades: list[Grade] = []
    while len(grades) < len(pairs):
        ours, theirs = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(target=grade_each, args=(pairs[len(grades) :], theirs))
        with theirs:
            child.start()
        try:
            with ours, contextlib.suppress(EOFError):
                while len(grades) < len(pairs):
                    if isinstance(result := ours.recv(), str):
                        raise RuntimeError(f"Math-Verify failed on {pairs[len(grades)]!r:.200}: {result}")
                    grades.append(result)
        finally:
            child.kill()
            child.join()
        if len(grades) < len(pairs):
            print("warning: an answer took Math-Verify too much time or memory, and gets 0.", file=sys.stderr)
            grades.append(Grade(0.0))
    return grades


def rewards_of(answers: list[str | None], solutions: list[str | None], log_extra: LogExtra) -> list[float | None]:
    """A row without a solution gets None, and otherwise a completion without an answer gets 0."""
    pairs = list(zip(answers, solutions, strict=True))
    graded = iter(grade_apart([(one, other) for one, other in pairs if one is not None and other is not None]))
    grades = [
        Grade(None) if solution is None else Grade(0.0) if answer is None else next(graded)
        for answer, solution in pairs
    ]
    log_extra("solution", solutions)
    log_extra("gold_parsed", [one.solution for one in grades])
    log_extra("answer_parsed", [one.answer for one in grades])
    return [one.reward for one in grades]


def text_of(completion: Completion) -> str:
    return completion if isinstance(completion, str) else completion[0]["content"]


def accuracy_reward(
    completions: list[Completion], solution: list[str | None], log_extra: LogExtra
) -> list[float | None]:
    return rewards_of([text_of(completion) for completion in completions], solution, log_extra)


def reasoning_accuracy_reward(
    completions: list[Completion], solution: list[str | None], log_extra: LogExtra
) -> list[float | None]:
    """Reads only what follows the last </think>, which a completion must have."""
    parts = [text_of(completion).rpartition("</think>") for completion in completions]
    return rewards_of([after if tag else None for _, tag, after in parts], solution, log_extra)


# The parser is built on first use. Doing that here spares each child the wait.
grade(r"\boxed{\frac{1}{2} + x}", "$x + 0.5$")
