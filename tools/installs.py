"""Installs Burnish in each way, outside the checkout, and runs the README's job. `./dev installs` calls it."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from common.json_lines import read_rows
from common.paths import GOLDEN, ROOT

CHANNEL = ROOT / "build" / "package"
PYTHON_JOB = "import burnish; burnish.sft(config='examples/sft.yaml', output_dir='out/python')"


def user_environment(*folders: Path) -> dict[str, str]:
    """With nothing activated, and nothing of the toolchain or the checkout."""
    ours = ("BURNISH_", "CONDA_", "PYTHON", "LD_LIBRARY_PATH", "VIRTUAL_ENV")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | {"PATH": os.pathsep.join([*map(str, folders), "/usr/bin", "/bin"])}


def run(*words: str | Path, folder: Path = ROOT, environment: dict[str, str] | None = None) -> str:
    """Returns its standard output. A failure ends this process too."""
    print("+", *words, flush=True)
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    expect(done.returncode == 0, f"status {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def expect(condition: object, failure: str) -> None:
    if not condition:
        sys.exit(f"failed: {failure}")


def check_job(prefix: Path, python: Path, work: Path, python_environment: dict[str, str]) -> None:
    shutil.copytree(prefix / "share/burnish/examples", work / "examples")

    def burnish(*words: str | Path) -> str:
        return run("burnish", *words, folder=work, environment=user_environment(prefix / "bin"))

    burnish("sft", "examples/sft.yaml")
    run(python, "-c", PYTHON_JOB, folder=work, environment=python_environment)
    shell, script = (
        [line["eval_loss"] for line in read_rows(work / "out" / name / "metrics.jsonl") if "eval_loss" in line]
        for name in ("sft", "python")
    )
    expect(shell[-1] < 0.7 * shell[0], f"the held-out loss hardly fell: {shell}")
    expect(shell == script, f"the shell's losses are {shell}, but Python's {script}")

    question = {"prompt": [{"role": "user", "content": "How do I learn to play chess?"}]}
    (work / "question.jsonl").write_text(json.dumps(question))
    answer = burnish("generate", "--model_name_or_path=out/sft", "--dataset_name=question.jsonl", "--temperature=0")
    expect("Ahoy" in answer, f"the tuned model says {answer!r}")
    table = ["--dataset_name", str(GOLDEN / "tables/pyarrow.parquet"), "--skip_bad_rows"]
    expect(burnish("inspect", "sft", "--model_name_or_path", "out/sft", *table), "no row of Parquet is shown")
    print(f"held-out loss {shell[0]:.4f} to {shell[-1]:.4f}, from the shell and from Python alike: {answer.strip()}")


def pip_install(venv: Path, source: str | Path) -> Path:
    """Returns the Python of a new virtual environment that has the package."""
    run(sys.executable, "-m", "venv", venv)
    run(venv / "bin/python", "-m", "pip", "install", source)
    return venv / "bin/python"


def check_advice(python: Path) -> None:
    """Without the program, the package must say how to get it."""
    words: list[str | Path] = [python, "-I", "-c", "import burnish; burnish.doctor()"]
    said = subprocess.run(words, env=user_environment() | {"PATH": ""}, capture_output=True, text=True).stderr
    expect("./dev install" in said, f"without the program, the package says: {said}")


def check_libraries(programs: Path, prefix: Path) -> None:
    """They may load only the system's and the prefix's, and so nothing of the build's cache."""
    for program in ("bin/burnish", "libexec/burnish/burnish-arrow", "libexec/burnish/burnish-xlsx"):
        loaded = re.findall(r"=> (\S+)", run("ldd", programs / program, environment=user_environment()))
        foreign = [file for file in loaded if not file.startswith((str(prefix), "/lib", "/usr/lib"))]
        expect(loaded and not foreign, f"{program} loads {foreign}")


def check_venv(venv: Path, work: Path) -> None:
    check_libraries(next(venv.glob("lib/*/site-packages/burnish/_native")), venv)
    check_job(venv, venv / "bin/python", work, user_environment())


def from_wheel(scratch: Path) -> None:
    """Of the last `./dev package`."""
    wheels = list(CHANNEL.glob("*.whl"))
    expect(wheels, "there is no wheel. Run ./dev package first.")
    pip_install(scratch / "venv", wheels[0])
    check_venv(scratch / "venv", scratch / "work")


def from_git(scratch: Path) -> None:
    """Of the last commit."""
    pip_install(scratch / "venv", f"git+{ROOT.as_uri()}")
    check_venv(scratch / "venv", scratch / "work")


def into_prefix(scratch: Path) -> None:
    """Of the last commit."""
    clone, prefix = scratch / "clone", scratch / "prefix"
    run("git", "clone", ROOT.as_uri(), clone)
    run(clone / "dev", "install", "--cpu", prefix)
    python = pip_install(scratch / "venv", clone / "python")
    shutil.rmtree(clone)
    check_advice(python)
    check_job(prefix, python, scratch / "work", user_environment(prefix / "bin"))


def from_conda(scratch: Path) -> None:
    """Of the last `./dev package`."""
    prefix = scratch / "prefix"
    expect(list(CHANNEL.glob("*/*.conda")), "there is no conda package. Run ./dev package first.")
    client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), "")
    expect(client, "this needs micromamba, mamba or conda.")
    channels = ["--override-channels", "--strict-channel-priority", "-c", CHANNEL.as_uri(), "-c", "conda-forge"]
    run(client, "create", "--yes", "--prefix", prefix, *channels, "burnish")
    check_libraries(prefix, prefix)
    check_job(prefix, prefix / "bin/python", scratch / "work", user_environment())


WAYS: dict[str, Callable[[Path], None]] = {
    "wheel": from_wheel,
    "git": from_git,
    "prefix": into_prefix,
    "conda": from_conda,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("way", nargs="?", choices=WAYS, help="try only this one")
    chosen = parser.parse_args().way
    for name in [chosen] if chosen else WAYS:
        with tempfile.TemporaryDirectory(prefix="burnish-") as scratch:
            WAYS[name](Path(scratch).resolve())
        print(f"passed: {name}")


if __name__ == "__main__":
    main()
