"""Runs the bundled programs on a GPU, or rehearses that on sim. Each check has a process and a timeout of its own."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock

from common.paths import ROOT
from gpu_check import bundle, correctness, speed
from gpu_check.context import Context, Figures

CHECKS = correctness.SIDE_BY_SIDE | correctness.ALONE | {name: run for name, (_, run) in speed.WORKLOADS.items()}
STAGES = {"correctness": [*correctness.SIDE_BY_SIDE, *correctness.ALONE], "speed": list(speed.WORKLOADS)}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev gpu-check", description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"any of: {', '.join([*STAGES, *CHECKS])}; all by default")
    parser.add_argument("--device", choices=["cuda", "sim"], default="cuda")
    parser.add_argument("--output", type=Path, default=ROOT / "out", help="the folder for gpu-check.json and .log")
    parser.add_argument("--timeout", type=float, default=300, help="the most seconds for one check")
    parser.add_argument("--no-peer", action="store_true", help="time Burnish alone")
    parser.add_argument("--profile", action="store_true", help="list each workload's kernels, which slows it a little")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.checks = [name for word in arguments.checks or STAGES for name in STAGES.get(word, [word])]
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"unknown checks: {', '.join(sorted(unknown))}")
    return arguments


def context_for(name: str, scratch: Path, arguments: argparse.Namespace) -> Context:
    return Context(arguments.device, scratch, scratch / name, not arguments.no_peer, arguments.profile)


class Report:
    """Its two files are whole after every check, so a run that is cut off loses only the check at hand."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.file, self.log = folder / "gpu-check.json", (folder / "gpu-check.log").open("w")
        self.results: dict[str, Figures] = {}
        self.lock = Lock()

    def add(self, name: str, figures: Figures, output: str) -> None:
        with self.lock:
            self.results[name] = figures
            self.file.write_text(json.dumps(self.results, indent=1))
            print(f"==== {name}\n{output}", file=self.log, flush=True)
            numbers = "  ".join(f"{key} {value:.5g}" for key, value in figures.items() if type(value) is float)
            word = "FAIL" if not figures["passed"] else "skip" if "skipped" in figures else "ok"
            print(f"{word:<5}{name:<20}{numbers} {figures.get('error', '')}", flush=True)


def supervise(name: str, scratch: Path, timeout: float, report: Report) -> None:
    folder = scratch / name
    folder.mkdir()
    variables = {"BURNISH_BIN": scratch / "bin", "BURNISH_CHECKOUT": ROOT, "XDG_CACHE_HOME": folder / "cache"}
    variables["TMPDIR"] = folder
    words = [sys.executable, "-B", "-m", "gpu_check", *sys.argv[1:], "--worker", name, str(scratch)]
    environment = os.environ | {key: str(value) for key, value in variables.items()}
    start = time.monotonic()
    with (folder / "output").open("w") as output:
        worker = subprocess.Popen(words, env=environment, stdout=output, stderr=output, start_new_session=True)
    try:
        error = f"exit status {worker.wait(timeout)}"
    except subprocess.TimeoutExpired:
        error = f"no result within {timeout:g} s"
    finally:
        if worker.poll() is None:
            os.killpg(worker.pid, signal.SIGKILL)
            worker.wait()
    result = folder / "figures.json"
    figures = json.loads(result.read_text()) if result.exists() else {"passed": False, "error": error}
    figures = {"passed": True} | figures | {"check_seconds": time.monotonic() - start}
    report.add(name, figures, (folder / "output").read_text(errors="replace"))


def main() -> None:
    arguments = parse_arguments()
    if arguments.worker:
        context = context_for(arguments.worker[0], Path(arguments.worker[1]), arguments)
        figures = CHECKS[arguments.worker[0]](context)
        (context.folder / "figures.json").write_text(json.dumps(figures))
        return

    report = Report(arguments.output)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        bundle.unpack(scratch)
        shared = [name for name in arguments.checks if name in correctness.SIDE_BY_SIDE]
        shapes = {speed.WORKLOADS[name][0] for name in arguments.checks if name in speed.WORKLOADS}
        # Nothing is timed yet, so the large models are written now.
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            tasks = [pool.submit(supervise, name, scratch, arguments.timeout, report) for name in shared]
            writes = [pool.submit(context_for("", scratch, arguments).model, shape) for shape in shapes if shape]
        for task in tasks + writes:
            task.result()
        for name in arguments.checks:
            if name not in shared:
                supervise(name, scratch, arguments.timeout, report)
    if failed := [name for name, figures in report.results.items() if not figures["passed"]]:
        sys.exit(f"failed: {', '.join(failed)}. See {report.log.name}.")
    print("All passed on the GPU." if arguments.device == "cuda" else "The rehearsal passed. No CUDA code ran.")


main()
