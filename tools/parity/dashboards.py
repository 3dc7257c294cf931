"""What TensorBoard, MLflow and wandb show of our runs, with metrics.jsonl; and an output's files with their readers."""

import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

from huggingface_hub import ModelCard
from transformers import TrainerState
from transformers.integrations.integration_utils import rewrite_logs
from yaml import safe_load

from common.json_lines import read_rows
from common.paths import GOLDEN
from common.program import burnish, command_line
from common.side_environment import install
from parity import _dashboards as real

SECRET = "hf_not_for_dashboards"
# Logs a name that MLflow would refuse, and asks the job to stop in its third step.
REWARD = """
import os, signal

def length(completions, trainer_state, log_metric):
    log_metric("../share of <b>(é)", 0.25)
    if trainer_state.global_step == 2:
        os.kill(os.getppid(), signal.SIGTERM)
    return [len(text) for text in completions]
"""


def as_tag(name: str) -> str:
    return next(iter(rewrite_logs({name: 0})))


def as_mlflow_key(name: str) -> str:
    return re.sub(rb"[^\w ]", b"_", name.encode()).decode() if name.startswith("..") else name


def matches(curves: real.Curves, output: Path, rename: Callable[[str], str], tolerance: float = 0) -> bool:
    """Whether they have each number of metrics.jsonl once, and no other."""
    logged: real.Curves = {}
    for line in read_rows(output / "metrics.jsonl"):
        for name in line.keys() - {"step"}:
            logged.setdefault(rename(name), []).append((line["step"], line[name]))
    # An evaluation repeats its step's epoch, and one of TensorBoard's readers keeps only one point of a step.
    for each in (curves, logged):
        each[rename("epoch")] = sorted(set(each.get(rename("epoch"), ())))
    # MLflow and wandb cannot forget the steps that a resume took again, in other times.
    timed = () if tolerance else ("step_time", "runtime")
    return curves.keys() == logged.keys() and all(
        [step for step, _ in curves[name]] == [step for step, _ in points]
        and (
            name.endswith(timed)
            or all(map(lambda a, b: math.isclose(a[1], b[1], rel_tol=tolerance), curves[name], points))
        )
        for name, points in logged.items()
    )


class Check:
    def __init__(self, scratch: Path, stack: ExitStack) -> None:
        self.scratch, self.programs = scratch, install(real.PINS)
        self.failed: list[str] = []
        (scratch / "outputs").mkdir()

        def serve(name: str, program: str, *words: str) -> str:
            return stack.enter_context(real.serve([self.programs / program, *words], scratch / f"{name}.log"))

        # TensorBoard has two readers. Both are watching while the jobs run and resume.
        self.boards = {
            name: serve(name, "tensorboard", "--logdir=outputs", "--reload_interval=1", f"--load_fast={is_fast}")
            for name, is_fast in (("Rust", "true"), ("Python", "false"))
        }
        self.mlflow = serve("mlflow", "mlflow", "server", "--workers=1", "--backend-store-uri=sqlite:///mlflow.db")
        os.environ.update(MLFLOW_TRACKING_URI=self.mlflow, MLFLOW_TAGS='{"team": "search"}')

    def expect(self, name: str, passed: bool) -> None:
        print(f"{'ok  ' if passed else 'FAIL'} {name}", flush=True)
        self.failed += [] if passed else [name]

    def job(self, name: str) -> dict[str, Any]:
        return {
            "model_name_or_path": GOLDEN / "models/llama2/model",
            "tokenizer_name_or_path": GOLDEN / "models/tokenizer",
            "output_dir": self.scratch / "outputs" / name,
            "lr_scheduler_type": "constant",
            "learning_rate": 1e-5,
            "logging_steps": 1,
            "report_to": ["tensorboard", "mlflow", "wandb"],
            "report_python": self.programs / "python",
            "report_timeout": 300,
            "project": name,
            "run_name": f"{name} <run>",
            "hub_token": SECRET,
        }

    def compare(self, case: str, output: Path, status: str, exit_code: int) -> None:
        for name, board in self.boards.items():
            for _ in range(30):
                if passed := matches(real.tensorboard_curves(board, output), output, as_tag, 1e-7):
                    break
                time.sleep(1)
            text = real.tensorboard_text(board)
            self.expect(f"{case}: TensorBoard's {name} reader", passed and "max_steps" in text and SECRET not in text)

        run, curves = real.mlflow_run(self.mlflow, output.name)
        params = {entry["key"]: entry["value"] for entry in run["data"]["params"] + run["data"]["tags"]}
        facts = (run["info"]["status"], run["info"]["run_name"], params["learning_rate"], params["team"])
        self.expect(f"{case}: MLflow's metrics", matches(curves, output, as_mlflow_key))
        self.expect(
            f"{case}: MLflow's run",
            facts == (status, f"{output.name} <run>", "1e-05", "search") and SECRET not in str(run),
        )

        starts, curves = real.wandb_run(self.programs, self.scratch / "wandb", output.name)
        last = starts[-1]
        facts = (
            last["exit_code"],
            last["name"],
            last["config"]["learning_rate"],
            len({one["run_id"] for one in starts}),
        )
        self.expect(f"{case}: wandb's metrics", matches(curves, output, as_tag))
        self.expect(
            f"{case}: wandb's run", facts == (exit_code, f"{output.name} <run>", 1e-5, 1) and SECRET not in str(starts)
        )

    def resumed_job(self) -> None:
        rows = GOLDEN / "models/rows.jsonl"
        job = self.job("sft") | {"dataset_name": rows, "eval_dataset_name": rows, "eval_steps": 3, "save_steps": 2}
        job |= {"use_peft": True, "num_processes": 2}
        output = job["output_dir"]
        burnish("sft", job | {"max_steps": 6})
        self.compare("two ranks", output, "FINISHED", 0)
        burnish("sft", job | {"max_steps": 9, "resume_from_checkpoint": output / "checkpoint-4"})
        self.compare("resumed", output, "FINISHED", 0)

        state = TrainerState.load_from_json(output / "trainer_state.json")
        self.expect("TrainerState", (state.global_step, state.log_history) == (9, read_rows(output / "metrics.jsonl")))
        card = ModelCard.load(output / "README.md").data
        self.expect("ModelCard", (card.library_name, card.model_name, card.base_model) == ("peft", "sft <run>", None))
        options = safe_load((output / "options.yaml").read_text())
        self.expect("PyYAML", (options["learning_rate"], options["report_to"]) == (1e-5, job["report_to"]))

    def stopped_job(self) -> None:
        (self.scratch / "reward.py").write_text(REWARD)
        (self.scratch / "prompts.jsonl").write_text('{"prompt": "abc"}\n{"prompt": "xyz"}\n')
        job = self.job("grpo") | {"dataset_name": "prompts.jsonl", "reward_funcs": "reward.py:length"}
        job |= {"reward_python": sys.executable, "max_steps": 5, "max_new_tokens": 8, "num_processes": 2}
        run = subprocess.run(command_line("grpo", job), cwd=self.scratch, capture_output=True, text=True)
        # The job has a token only so that a leak of it would show.
        expected = ["warning: no effect, since push_to_hub is off: hub_token", "warning: stopped by signal 15"]
        has_only_those = run.stderr.count("warning") == len(expected) and all(one in run.stderr for one in expected)
        self.expect("stopped: by SIGTERM, with no warning from a dashboard", run.returncode == 143 and has_only_those)
        self.compare("stopped", job["output_dir"], "KILLED", 255)


def main() -> None:
    # The user's own servers and accounts stay out of it.
    foreign = ("MLFLOW_", "WANDB_", "TENSORBOARD_", "PYTHON")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(foreign)} | real.QUIET
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folders = {f"WANDB_{name}DIR": scratch for name in ("", "CONFIG_", "CACHE_", "DATA_")}
        stack.enter_context(mock.patch.dict(os.environ, variables | folders, clear=True))
        check = Check(Path(scratch), stack)
        check.resumed_job()
        check.stopped_job()
    if check.failed:
        sys.exit(f"failed: {', '.join(check.failed)}")
