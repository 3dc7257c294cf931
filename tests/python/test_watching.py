import json
import os
import sys
import time
from unittest import mock

from jobs import ROWS, SHORT, Jobs, lines

import burnish

# Stands in for the client, and writes down what it is told. `./dev parity dashboards` has the real one.
CLIENT = """
import json, os, time
from types import SimpleNamespace

Settings = dict

def note(**call):
    with open(os.environ["CALLS"], "a") as file:
        print(json.dumps(call), file=file)

def init(settings, **options):
    time.sleep(float(os.environ.get("DELAY", 0)))
    note(init=options)
    last = os.environ.get("SERVER_STEP")
    return SimpleNamespace(
        url="the address", offline=False, step=0, resumed=bool(last), summary={"train/global_step": int(last or 0)},
        config=SimpleNamespace(update=lambda config, **_: note(config=config)),
        define_metric=lambda *_, **__: None,
        log=lambda row, **_: note(row=row),
        finish=lambda exit_code: note(exit_code=exit_code),
    )
"""


class Watching(Jobs):
    def setUp(self):
        super().setUp()
        (self.folder / "wandb.py").write_text(CLIENT)
        variables = {"PYTHONPATH": str(self.folder), "CALLS": str(self.folder / "calls"), "WANDB_PROJECT": "mine"}
        self.enterContext(mock.patch.dict(os.environ, variables | {"WANDB_RUN_ID": ""}))

    def sft(self, **options):
        job = {"output_dir": self.out, "max_steps": 3, "logging_steps": 1, "save_steps": 1, "report_to": ["wandb"]}
        return burnish.sft(self.base, ROWS, **job | options)

    def calls(self, kind):
        return [call[kind] for call in lines(self.folder / "calls") if kind in call]

    def test_wandb_gets_each_step_once_in_one_run(self):
        self.sft(run_name="first")
        self.sft(max_steps=4, resume_from_checkpoint=self.out / "checkpoint-2", project="other")
        self.assertEqual([row["train/global_step"] for row in self.calls("row")], [1, 2, 3, 4])
        self.assertEqual(self.calls("row")[3]["train/loss"], lines(self.out / "metrics.jsonl")[3]["loss"])
        first, second = self.calls("init")
        self.assertEqual((first["name"], first["project"], second["project"]), ("first", "mine", "other"))
        self.assertEqual(first["id"], second["id"])
        self.assertEqual(self.calls("config")[0]["report_python"], sys.executable)
        self.assertEqual(self.calls("exit_code"), [0, 0])

        os.environ["SERVER_STEP"] = "2"
        self.sft(max_steps=5, resume_from_checkpoint=True)
        self.assertEqual([row["train/global_step"] for row in self.calls("row")[4:]], [3, 4, 5])

    def test_a_client_that_is_missing_or_hangs_stops_nothing(self):
        os.environ["DELAY"] = "600"
        start = time.monotonic()
        self.assertEqual(self.sft(report_timeout=0.2)["step"], 3)
        self.assertLess(time.monotonic() - start, 25)
        self.assertIn("wandb has not caught up", self.said.getvalue())

        (self.folder / "wandb.py").write_text("raise ModuleNotFoundError(name='wandb')")
        self.assertEqual(self.sft(overwrite_output_dir=True)["step"], 3)
        self.assertIn(f"{sys.executable} -m pip install wandb", self.said.getvalue())

    def test_a_job_that_fails_says_so_everywhere(self):
        def tires(completions, trainer_state):
            return [1 / (1 - trainer_state.global_step)] * len(completions)

        job = SHORT | {"output_dir": self.out, "num_generations": 4, "report_to": "wandb", "plot_loss": True}
        with self.assertRaises(burnish.BurnishError):
            burnish.grpo(self.base, ROWS, reward_funcs=tires, **job)
        self.assertEqual((len(self.calls("row")), self.calls("exit_code")), (1, [1]))
        self.assertIn("<td>failed", (self.out / "report.html").read_text())

    def test_a_loop_of_ones_own_is_logged_and_reported(self):
        with burnish.Trainer("ppo", self.base, output_dir=self.out, report_to="wandb", **SHORT) as trainer:
            trainer.log({"eval_wins": 0.75})
        self.assertEqual(self.calls("row"), [{"eval/wins": 0.75, "train/global_step": 0}])
        self.assertEqual(json.loads((self.out / "run.json").read_text())["status"], "finished")
        page = burnish.report(self.out, self.out, output=self.folder / "both.html")["output"]
        with open(page) as file:
            self.assertEqual(file.read().count("<b>0.75</b>"), 2)
