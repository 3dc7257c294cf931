"""Logs a run through the user's own wandb client.

The program has this file built in, and runs it as the worker for `report_to wandb`, so it imports nothing of the
package. Each line of JSON calls one method of `Logger`.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]
STEP = "train/global_step"


class Logger:
    """wandb cannot forget a row, so a file in the output folder keeps the place of the last one that it was given.

    A place is a step, and the number of a line among those of that step.
    """

    def open(self, run_id: str, project: str, name: str, config: Json, resumes: bool, place_file: str) -> str:
        import wandb

        settings = wandb.Settings(silent=True, console="off")
        self.run = wandb.init(id=run_id, project=project, name=name or None, resume="allow", settings=settings)
        self.run.config.update(config, allow_val_change=True)
        self.run.define_metric(STEP)
        self.run.define_metric("*", step_metric=STEP, step_sync=True)
        self.id, self.file = run_id, Path(place_file)
        self.place, self.sent, self.rows = [-1, 0], [-1, 0], 0
        with contextlib.suppress(OSError, ValueError, KeyError):
            saved = json.loads(self.file.read_text())
            if resumes and saved["id"] == run_id:
                self.sent, self.rows = saved["place"], saved["rows"]
        if resumes and self.run.resumed:
            # The server knows better: a kill loses the rows that were on their way.
            last = self.run.summary.get(STEP, -1)
            self.sent = self.sent if last == self.sent[0] else [last, sys.maxsize]
        self.rows = max(self.rows, self.run.step)
        return str(os.path.dirname(self.run.dir) if self.run.offline else self.run.url)

    def write(self, lines: list[Json]) -> None:
        for line in lines:
            self.place = [line[STEP], self.place[1] + 1 if line[STEP] == self.place[0] else 0]
            if self.place > self.sent:
                values = {tag: float("nan") if value is None else value for tag, value in line.items()}
                self.run.log(values, step=self.rows, commit=True)
                self.sent, self.rows = self.place, self.rows + 1
        partial = self.file.with_suffix(".new")
        partial.write_text(json.dumps({"id": self.id, "place": self.sent, "rows": self.rows}))
        partial.replace(self.file)

    def close(self, exit_code: int) -> None:
        self.run.finish(exit_code=exit_code)


def failure(error: Exception) -> Json:
    if isinstance(error, ModuleNotFoundError) and error.name == "wandb":
        return {
            "error": f"{sys.executable} has no package wandb.",
            "remedy": f"Run `{sys.executable} -m pip install wandb`, or name another interpreter with --report_python.",
        }
    text = f"{type(error).__name__}: {error}".encode(errors="replace").decode()
    if key := os.environ.get("WANDB_API_KEY"):
        text = text.replace(key, "...")
    return {"error": text, "remedy": "Check `wandb login`, or set WANDB_MODE=offline."}


def serve(descriptor: int) -> None:
    # A scheduler may signal every process of a job, whose last lines must still arrive.
    for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    # The client would ask for a key at a terminal, and wait.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.set_inheritable(descriptor, False)
    logger = Logger()
    with socket.socket(fileno=descriptor) as channel, channel.makefile("rwb") as stream:
        for line in stream:
            request = json.loads(line)
            try:
                answer = {"result": getattr(logger, request["call"])(**request["arguments"])}
            except Exception as error:
                answer = failure(error)
            stream.write(json.dumps(answer).encode() + b"\n")
            stream.flush()
            if request["call"] == "close":
                return


if __name__ == "__main__":
    serve(int(sys.argv[1]))
