import contextlib
import faulthandler
import io
import json
import shutil
import sys
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "tests/golden/models"
AGENTS = ROOT / "tests/agents"
ROWS = [{"prompt": "abc"[: i % 3 + 1] + "xyz"[i % 2], "completion": "hello"[: i + 1]} for i in range(4)]
SHORT = {
    "optim": "sgd",
    "learning_rate": 0.05,
    "max_new_tokens": 8,
    "lr_scheduler_type": "constant",
    "logging_steps": 1,
}


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def processes_naming(word):
    """The ids of the processes with this in their command line."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str(word).encode() in (entry / "cmdline").read_bytes():
                found.append(int(entry.name))
    return found


class Jobs(unittest.TestCase):
    def setUp(self):
        # CTest would end a test that hangs without saying where.
        faulthandler.dump_traceback_later(200, file=sys.__stderr__)
        self.addCleanup(faulthandler.cancel_dump_traceback_later)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.out = self.folder / "out"
        self.said = self.enterContext(contextlib.redirect_stderr(io.StringIO()))
        self.base = self.model("llama2")

    def tearDown(self):
        self.assertTrue(eventually(lambda: not processes_naming(self.folder), 10))

    def model(self, family):
        for part in (MODELS / family / "model", MODELS / "tokenizer"):
            shutil.copytree(part, self.folder / family, dirs_exist_ok=True)
        return self.folder / family

    def agent(self, family="llama2"):
        """A model that calls tools; see tests/agents."""
        shutil.copytree(self.model(family), self.folder / "agent", dirs_exist_ok=True)
        for name in ("chat_template.jinja", "tokenizer_config.json"):
            shutil.copy(AGENTS / name, self.folder / "agent")
        return self.folder / "agent"
