"""The real TensorBoard, MLflow and wandb, in an environment of their own, and what each shows of a run."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common.paths import ROOT

# The steps and values of each metric.
Curves = dict[str, list[tuple[int, float]]]

PINS = ROOT / "tools/peers/dashboards.txt"
# None of the three may call its maker.
QUIET = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
    "no_proxy": "127.0.0.1",
}


def get(address: str, **query: Any) -> Any:
    with urllib.request.urlopen(f"{address}?{urllib.parse.urlencode(query)}", timeout=60) as answer:
        return json.load(answer)


@contextlib.contextmanager
def serve(words: list[str | Path], log: Path) -> Iterator[str]:
    """Runs a server on a free port of loopback, and gives its address once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    with log.open("w") as file:
        words = [*words, "--host=127.0.0.1", f"--port={port}"]
        server = subprocess.Popen(words, stdout=file, stderr=file, cwd=log.parent, start_new_session=True)
    try:
        deadline = time.monotonic() + 300
        while server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), urllib.request.urlopen(address, timeout=10):
                break
            time.sleep(0.5)
        else:
            sys.exit(f"{words[0]} did not start:\n{log.read_text()}")
        yield address
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def tensorboard_curves(address: str, output: Path) -> Curves:
    scalars = f"{address}/data/plugin/scalars"
    curves: Curves = {}
    for run, tags in get(f"{scalars}/tags").items():
        for tag in tags if run.startswith(f"{output.name}/") else ():
            curves.setdefault(tag, []).extend((step, y) for _, step, y in get(f"{scalars}/scalars", run=run, tag=tag))
    return curves


def tensorboard_text(address: str) -> str:
    text = f"{address}/data/plugin/text"
    return "".join(str(get(f"{text}/text", run=run, tag=tags[0])) for run, tags in get(f"{text}/tags").items())


def mlflow_run(address: str, experiment: str) -> tuple[Any, Curves]:
    """The experiment's only run."""
    api = f"{address}/api/2.0/mlflow"
    found = get(f"{api}/experiments/get-by-name", experiment_name=experiment)["experiment"]["experiment_id"]
    body = json.dumps({"experiment_ids": [found]}).encode()
    request = urllib.request.Request(f"{api}/runs/search", body, {"Content-Type": "application/json"})
    with urllib.request.urlopen(request, timeout=60) as answer:
        [run] = json.load(answer)["runs"]
    curves: Curves = {}
    for key in (metric["key"] for metric in run["data"]["metrics"]):
        points = get(f"{api}/metrics/get-history", run_id=run["info"]["run_id"], metric_key=key, max_results=1000)
        curves[key] = sorted((int(point["step"]), point["value"]) for point in points["metrics"])
    return run, curves


def wandb_run(programs: Path, folder: Path, project: str) -> tuple[list[Any], Curves]:
    """The summary of each start of the project's runs, oldest first, and their curves together."""

    def leet(*words: str | Path) -> Any:
        return json.loads(subprocess.run([programs / "wandb", "leet", *words], check=True, capture_output=True).stdout)

    files = sorted(run["file"] for run in leet("runs", folder)["runs"] if run["project"] == project)
    curves: Curves = {}
    for file in files:
        for row in leet("history", "--keys=*", file)["rows"]:
            step = row.pop("train/global_step")
            for tag in (tag for tag in row if not tag.startswith("_")):
                curves.setdefault(tag, []).append((step, row[tag]))
    return [leet("summary", file) for file in files], curves
