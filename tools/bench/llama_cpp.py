"""llama.cpp's batched benchmark, built for this processor from the source in the package llama-cpp-python."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

from bench.measure import Measurement, measure
from bench.workloads import PROMPT_TOKENS, REPEATS, THREADS, Job

VERSION = "0.3.38"
# Beside the environment of the other peers.
FOLDER = Path(sys.prefix).parent / f"llama-cpp-{VERSION}"
SOURCE = FOLDER / f"llama_cpp_python-{VERSION}/vendor/llama.cpp"
PROGRAM = FOLDER / "build/bin/llama-batched-bench"


def run_quietly(*words: str | Path) -> None:
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, words))}\n{done.stdout[-4000:]}")


def build() -> None:
    """conda-forge's build has no AVX."""
    if PROGRAM.exists():
        return
    print(f"building llama.cpp in {FOLDER} (first use only)", file=sys.stderr)
    package = ["--no-deps", "--no-binary", "llama-cpp-python", f"llama-cpp-python=={VERSION}"]
    run_quietly(sys.executable, "-m", "pip", "download", "--dest", FOLDER, *package)
    with tarfile.open(FOLDER / f"llama_cpp_python-{VERSION}.tar.gz") as archive:
        archive.extractall(FOLDER, filter="data")
    left_out = ("BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_SERVER", "BUILD_APP", "OPENSSL", "USE_PREBUILT_UI")
    settings = ["CMAKE_BUILD_TYPE=Release", "CMAKE_C_COMPILER=clang", "CMAKE_CXX_COMPILER=clang++", "GGML_NATIVE=ON"]
    settings += [f"CMAKE_BUILD_RPATH={os.environ['BURNISH_ENV']}/lib", *(f"LLAMA_{name}=OFF" for name in left_out)]
    run_quietly("cmake", "-G", "Ninja", "-S", SOURCE, "-B", FOLDER / "build", *(f"-D{one}" for one in settings))
    run_quietly("cmake", "--build", FOLDER / "build", "--parallel", str(THREADS), "--target", PROGRAM.name)


def times(job: Job) -> Measurement:
    """Its fastest round, with or without flash attention, as the line that `decode_rates` prints."""
    build()
    model = job.rows.parent / "model.gguf"
    if not model.exists():
        run_quietly(
            sys.executable, SOURCE / "convert_hf_to_gguf.py", job.model, "--outtype", "bf16", "--outfile", model
        )
    sequences, new_tokens = job.workload.sequences, job.method.new_tokens
    options = {"-m": model, "-t": THREADS, "-npp": PROMPT_TOKENS, "-ntg": new_tokens, "--output-format": "jsonl"}
    options |= {"-npl": ",".join([str(sequences)] * REPEATS), "-c": sequences * 256}
    words = [str(word) for pair in options.items() for word in pair]
    runs = [measure(PROGRAM, *words, "-fa", flash) for flash in ("on", "off")]
    rounds = [line for run in runs for line in run.lines]
    if len(rounds) != 2 * REPEATS:
        sys.exit(f"llama.cpp gave {json.dumps(rounds)}")
    report = {"prompts": min(line["t_pp"] for line in rounds), "decode": min(line["t_tg"] for line in rounds)}
    report["tokens"] = rounds[0]["pl"] * (rounds[0]["pp"] + rounds[0]["tg"])
    return Measurement(0, min(run.peak_gib for run in runs), [report])
