"""Runs the commands of docs/tutorial.md as printed, with an installed program. `./dev tutorial` calls it."""

import argparse
import json
import re
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT, run

from common.json_lines import read_rows
from common.paths import ROOT
from common.side_environment import llama_cpp_program
from installs import expect, user_environment

# A block of commands, and the excerpt of their output that may follow it.
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


def without_numbers(line: str) -> str:
    return re.sub(r"\s*-?\d[\d.,:e-]*\s*", "#", line.strip())


def follow(prefix: Path, work: Path) -> dict[str, str]:
    """Returns what each block of commands printed."""
    environment = user_environment(prefix / "bin", llama_cpp_program("llama-cli").parent)
    outputs = {}
    for commands, shown in STEP.findall((ROOT / "docs/tutorial.md").read_text()):
        print(f"\n$ {commands}", end="", flush=True)
        words = ["bash", "-e", "-c", commands]
        done = run(words, cwd=work, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, text=True)
        print(done.stdout, end="", flush=True)
        expect(done.returncode == 0, f"status {done.returncode}")
        printed = set(map(without_numbers, done.stdout.splitlines()))
        # No failure, since another CPU rounds differently, and its model may then choose other words.
        for line in shown.splitlines():
            if line not in ("", "...") and without_numbers(line) not in printed:
                print(f"note: only the page has: {line}")
        outputs[commands] = done.stdout
    return outputs


def check_learning(out: Path, outputs: dict[str, str]) -> None:
    """What the page says that each stage achieves."""

    def metric(stage: str, name: str) -> list[float]:
        return [line[name] for line in read_rows(out / stage / "metrics.jsonl") if name in line]

    for stage in ("sft", "reward", "dpo"):
        losses = metric(stage, "eval_loss")
        expect(losses[-1] < losses[0], f"{stage}'s held-out loss did not fall: {losses}")
    expect(metric("reward", "eval_accuracy")[-1] == 1, "the reward model ranks a held-out pair wrongly")
    scores = metric("ppo", "eval_objective/scores")
    expect(scores[-1] > scores[0], f"PPO's held-out score did not rise: {scores}")
    difference = json.loads((out / "comparison/comparison.json").read_text())["models"][1]["difference"]
    expect(
        difference["is_clear"] and difference["mean"] > 0,
        f"the keeper does not score higher than the assistant: {difference}",
    )
    for program in ("burnish chat", "llama-cli"):
        [chat] = [printed for commands, printed in outputs.items() if program in commands]
        expect("Ahoy" in chat, f"the model does not answer as the keeper in {program}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", type=Path, help="where Burnish is installed; by default, install it anew")
    prefix = parser.parse_args().prefix
    with tempfile.TemporaryDirectory(prefix="burnish-") as scratch:
        if prefix is None:
            prefix = Path(scratch, "prefix")
            run([ROOT / "dev", "install", "--cpu", prefix], check=True)
        start = time.monotonic()
        outputs = follow(prefix.resolve(), Path(scratch))
        check_learning(Path(scratch, "out"), outputs)
    print(f"\npassed: {len(outputs)} blocks in {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
