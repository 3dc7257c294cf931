"""One job under torchrun, and across two network namespaces, against the same job in one process.

Making namespaces needs root and iproute2. torchrun runs in one too, since its store listens on every interface.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from safetensors.torch import load_file

from common.bounds import Verdict, step_errors, weight_error
from common.paths import BIN, GOLDEN
from common.program import logged

MODEL = GOLDEN / "models" / "qwen3_next" / "model"
ROWS_PER_STEP = 4
# From a range that is set aside for documentation.
ADDRESSES = ["192.0.2.1", "192.0.2.2"]


def job(output: Path, ranks: int) -> list[str]:
    options = {
        "model_name_or_path": MODEL,
        "tokenizer_name_or_path": GOLDEN / "models" / "tokenizer",
        "dataset_name": GOLDEN / "models" / "rows.jsonl",
        "output_dir": output,
        "per_device_train_batch_size": ROWS_PER_STEP // ranks,
        "zero_stage": 3 if ranks > 1 else 0,
        "dtype": "float32",
        "optim": "sgd",
        "learning_rate": 0.1,
        "max_steps": 4,
        "logging_steps": 1,
        "ddp_timeout": 120,
    }
    return [str(BIN / "burnish"), "sft", *(f"--{name}={value}" for name, value in options.items())]


def run_together(*commands: list[str]) -> None:
    """A failure of any ends this process too."""
    processes = [subprocess.Popen(words, stderr=subprocess.PIPE, text=True) for words in commands]
    messages = [process.communicate()[1] for process in processes]
    for words, process, said in zip(commands, processes, messages, strict=True):
        if process.returncode != 0:
            sys.exit(f"{' '.join(words)}\n{said}")


def ip(words: str) -> None:
    run_together(["ip", *words.split()])


@contextmanager
def two_machines() -> Iterator[list[list[str]]]:
    """Two namespaces with a cable between them. Yields the words that run a command in each."""
    names = [f"burnish-{os.getpid()}-{machine}" for machine in range(2)]
    with ExitStack() as cleanup:
        for name in names:
            ip(f"netns add {name}")
            cleanup.callback(ip, f"netns delete {name}")
        ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield [["ip", "netns", "exec", name] for name in names]


def compare(output: Path, alone: Path) -> dict[str, float]:
    ours, theirs, before = (load_file(folder / "model.safetensors") for folder in (output, alone, MODEL))
    errors = step_errors(logged(output), logged(alone), ["loss", "grad_norm", "num_tokens"])
    return errors | {"weights": weight_error(ours, theirs, before)}


def main() -> None:
    verdict = Verdict()
    with tempfile.TemporaryDirectory() as scratch, two_machines() as machines:
        alone, one, two, ours, mesh = (Path(scratch) / name for name in ("alone", "one", "two", "ours", "mesh"))
        run_together(job(alone, 1))

        torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python", "--nproc-per-node=2"]
        run_together([*machines[0], *torchrun, "--master-addr=127.0.0.1", "--master-port=29500", *job(one, 2)])
        verdict.add("torchrun", compare(one, alone))

        torchrun += ["--nnodes=2", f"--master-addr={ADDRESSES[0]}", "--master-port=29501"]
        run_together(*([*on, *torchrun, f"--node-rank={i}", *job(two, 4)] for i, on in enumerate(machines)))
        verdict.add("torchrun, 2 machines", compare(two, alone))

        words = [*job(ours, 4), "--num_processes=4", "--num_machines=2", f"--main_process_ip={ADDRESSES[0]}"]
        run_together(*([*on, *words, f"--machine_rank={i}"] for i, on in enumerate(machines)))
        verdict.add("2 machines", compare(ours, alone))

        words += [f"--output_dir={mesh}", "--context_parallel_size=4", "--expert_parallel_size=4"]
        words += [f"--per_device_train_batch_size={ROWS_PER_STEP}", "--interconnect=10Gb/s"]
        run_together(*([*on, *words, f"--machine_rank={i}"] for i, on in enumerate(machines)))
        verdict.add("rows and experts across them", compare(mesh, alone))
    verdict.close()
