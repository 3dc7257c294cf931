"""Stage 1: whether the results on the device are right."""

import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from common.bounds import BOUNDS, step_errors, weight_error
from common.paths import BIN
from common.program import burnish, command_line, logged
from gpu_check.context import LORA, Context, Figures, together, within
from gpu_check.inputs import END, QWEN3_06B, SMALL, SMALL_MIXTURE, Shape, random_rows, saved, text_of

STEPS = 20
# Against fp32 arithmetic. An error in the weights is a share of their update.
BFLOAT16_BOUNDS = {"loss": 2e-3, "grad_norm": 3e-2, "weights": 1e-1}
METRICS = ("loss", "grad_norm")


def doctor(context: Context) -> Figures:
    """It exits with 1 when a kernel fails its self-check."""
    types = ("float32", "bfloat16", "float16")
    return {dtype: burnish("doctor", context.on_device() | {"dtype": dtype})[0] for dtype in types}


def unit_tests(program: str, tool: list[str], context: Context) -> Figures:
    """The tests that have the device in their names, under a tool if one is given."""
    if tool and context.rehearses:
        return {"skipped": f"{tool[0]} needs a GPU"}
    words = [*tool, str(BIN / program), "--gtest_brief=1", f"--gtest_filter=*{context.device}*"]
    run = subprocess.run(words, stdout=subprocess.PIPE, text=True, errors="replace")
    print(run.stdout)
    count = sum(map(int, re.findall(r"\[  PASSED  \] (\d+)", run.stdout)))
    return {"tests": count, "passed": run.returncode == 0 and count > 0}


def sanitizer(tool: str) -> list[str]:
    """Without libtorch's cache of blocks, a read past a tensor's end leaves its allocation."""
    uncached = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1"]
    own_kernels = ["--kernel-name", "kns=burnish", "--report-api-errors", "no"]
    return [*uncached, "compute-sanitizer", "--tool", tool, "--error-exitcode", "1", *own_kernels]


def small_rows(context: Context) -> list[dict[str, list[int]]]:
    """Of many lengths, and of few characters, so that there is something to learn."""
    rows = random_rows(16, {"text": 40 if context.rehearses else 400}, characters=50)
    return [{"text": row["text"][: len(row["text"]) * (i + 4) // 19]} for i, row in enumerate(rows)]


def small_job(context: Context, shape: Shape = SMALL) -> dict[str, Any]:
    return {
        "model_name_or_path": context.model(shape),
        "dataset_name": saved(context.folder / "rows.jsonl", small_rows(context)),
        "per_device_train_batch_size": 4,
        "max_steps": STEPS,
        "optim": "sgd",
        "learning_rate": 0.05,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 1.0,
    }


def masters_in(checkpoint: Path) -> dict[str, Any]:
    from safetensors.torch import load_file

    state = load_file(checkpoint / "optimizer.safetensors")
    return {name.removeprefix("master/"): value for name, value in state.items() if name.startswith("master/")}


def against_peers(shape: Shape, with_adapter: bool, context: Context) -> Figures:
    """transformers and PEFT run on the CPU, in fp32 and a row at a time."""
    import torch

    from peers import reference
    from peers.new_adapter import write_new_adapter

    job = small_job(context, shape) | {"save_strategy": "steps", "save_steps": STEPS}
    base, adapter = job["model_name_or_path"], context.folder / "start" if with_adapter else None
    if adapter:
        write_new_adapter(base, adapter, rank=16, reward=False)
        job["adapter_name_or_path"] = adapter
    model = reference.load(base, adapter)
    before = reference.trained_weights(model)
    examples = [reference.Example([*row["text"], END], [1] * (len(row["text"]) + 1)) for row in small_rows(context)]
    steps = reference.train(model, examples, job)

    rounded_bounds = dict(BFLOAT16_BOUNDS)
    if shape.experts:
        # Rounding sends a token near a tie to another expert. transformers' own run in bfloat16 shows what that costs.
        rounded = reference.load(base, adapter)
        with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
            reference.train(rounded, examples, job)
        theirs = weight_error(reference.trained_weights(rounded), reference.trained_weights(model), before)
        rounded_bounds["weights"] += theirs

    results = {}
    for dtype, bounds in {"float32": BOUNDS, "bfloat16": rounded_bounds}.items():
        errors = step_errors(context.train(dtype, job | {"dtype": dtype}), steps, METRICS)
        output = context.folder / dtype
        # A whole model in bfloat16 is saved rounded, which moves it further than 20 steps do, and with its masters.
        ours = masters_in(output / f"checkpoint-{STEPS}")
        ours = ours or reference.trained_weights(reference.load(base, output) if adapter else reference.load(output))
        errors["weights"] = weight_error(ours, reference.trained_weights(model), before)
        results[dtype] = within(errors, bounds) | {"bounds": bounds}
    return together(results) | {"first_loss": steps[0]["loss"], "last_loss": steps[-1]["loss"]}


def greedy_decoding(shape: Shape, context: Context) -> Figures:
    """In bfloat16, each drawn token is transformers' likeliest after those before it, or all but tied with that."""
    import torch

    from peers import reference

    prompts = [row["text"] for row in small_rows(context)]
    job: dict[str, Any] = LORA | {"model_name_or_path": context.model(shape), "top_k": 1, "max_completion_length": 80}
    with context.open_loop(job) as trainer:
        rollouts = trainer.generate([text_of(prompt) for prompt in prompts], num_generations=1)
    model, gaps = reference.load(job["model_name_or_path"]), []
    for prompt, rollout in zip(prompts, rollouts, strict=True):
        ids = torch.tensor([*prompt, *rollout.completion_ids])
        logits = model(ids[None, :-1]).logits[0, len(prompt) - 1 :].detach()
        gaps.append((logits.amax(1) - logits.gather(1, ids[len(prompt) :, None])[:, 0]) / logits.std(1))
    # In standard deviations of the logits. A token drawn by chance would have more than 3.
    return within({"mean_gap": torch.cat(gaps).mean().item()}, {"mean_gap": 0.01})


def resume(context: Context) -> Figures:
    """With AdamW and dropout, the second half of a run from its checkpoint gives the same bits."""
    job = small_job(context) | LORA | {"lora_dropout": 0.1, "optim": "adamw", "learning_rate": 1e-3}
    job |= {"full_determinism": True, "save_strategy": "steps", "save_steps": STEPS // 2}
    context.train("whole", job)
    checkpoint = f"checkpoint-{STEPS // 2}"
    shutil.copytree(context.folder / "whole" / checkpoint, context.folder / "resumed" / checkpoint)
    context.train("resumed", job | {"resume_from_checkpoint": True})
    whole, resumed = (context.folder / name / "adapter_model.safetensors" for name in ("whole", "resumed"))
    return {"passed": whole.read_bytes() == resumed.read_bytes()}


def warned(method: str, options: dict[str, Any], words: str) -> bool:
    """Runs a job, and says whether its messages have these words."""
    run = subprocess.run(command_line(method, options), capture_output=True, text=True, errors="replace")
    print(run.stderr)
    if run.returncode != 0:
        sys.exit(run.returncode)
    return words in run.stderr


def layouts(context: Context) -> Figures:
    """Offloading, and two ranks that share the device, against one rank. All are in fp32."""
    job = small_job(context) | {"dtype": "float32", "max_steps": 4}
    alone = context.train("alone", job)
    shared: dict[str, Any] = {"num_processes": 2} | ({} if context.rehearses else {"gpu_ids": [0, 0]})
    replicas = shared | {"per_device_train_batch_size": 2}
    others: dict[str, dict[str, Any]] = {
        "offloaded": {"offload_params": True, "offload_optimizer": True, "activation_offloading": True},
        "zero-1": replicas | {"zero_stage": 1, "ddp_backend": "gloo"},
        # NCCL refuses two ranks on one GPU, so this one also shows that a job outlives a failed start of NCCL.
        "zero-3": replicas | {"zero_stage": 3},
        "pipeline": shared | {"pipeline_stages": 2},
    }
    errors = {name: step_errors(context.train(name, job | more), alone, METRICS) for name, more in others.items()}
    return together({name: within(found, BOUNDS) for name, found in errors.items()})


def out_of_memory(context: Context) -> Figures:
    """A job that is told of more memory than there is must retreat, and give the result of one that fits."""
    rows, length = (8, 256) if context.rehearses else (64, 2048)
    file = saved(context.folder / "rows.jsonl", random_rows(rows, {"text": length - 1}, characters=50))
    job = LORA | {"model_name_or_path": context.model(QWEN3_06B), "dataset_name": file, "max_length": length}
    job |= {"per_device_train_batch_size": rows, "max_steps": 1}
    fitting = context.train("fitting", job)
    too_much = {"device_memory": "4TiB", "micro_batch_tokens": rows * length, "gradient_checkpointing": False}
    too_much |= {"sim_memory": "8MiB"} if context.rehearses else {}
    ran_out = warned("sft", context.job("starved", job | too_much), "ran out of memory")
    result = within(step_errors(logged(Path(context.folder, "starved")), fitting, METRICS), BFLOAT16_BOUNDS)
    return result | {"ran_out": ran_out, "passed": result["passed"] and ran_out}


# These are small enough to share the device.
SIDE_BY_SIDE: dict[str, Callable[[Context], Figures]] = {
    "doctor": doctor,
    "kernel-tests": partial(unit_tests, "ops_test", []),
    "engine-tests": partial(unit_tests, "engine_test", []),
    "memcheck": partial(unit_tests, "ops_test", sanitizer("memcheck")),
    "racecheck": partial(unit_tests, "ops_test", sanitizer("racecheck")),
    "peers-lora": partial(against_peers, SMALL, True),
    "peers-full": partial(against_peers, SMALL, False),
    "peers-experts": partial(against_peers, SMALL_MIXTURE, True),
    "greedy": partial(greedy_decoding, SMALL),
    "greedy-experts": partial(greedy_decoding, SMALL_MIXTURE),
    "resume": resume,
    "layouts": layouts,
}
ALONE: dict[str, Callable[[Context], Figures]] = {"out-of-memory": out_of_memory}
