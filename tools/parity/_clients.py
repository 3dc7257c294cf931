"""OpenAI's client and lm-evaluation-harness against `burnish serve`. It runs in the clients' environment."""

import contextlib
import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import lm_eval
import openai
from huggingface_hub import snapshot_download
from lm_eval.tasks import TaskManager

from common.json_lines import write_rows
from common.program import command_line

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS, REQUESTS = 64, 5000
CAPITALS = {
    "France": "Paris",
    "Japan": "Tokyo",
    "Peru": "Lima",
    "Kenya": "Nairobi",
    "Canada": "Ottawa",
    "Laos": "Vientiane",
}


def check(holds: bool, words: str) -> None:
    print(f"{'ok  ' if holds else 'FAIL'} {words}", flush=True)
    if not holds:
        sys.exit(1)


@contextlib.contextmanager
def serving(**options: Any) -> Iterator[tuple[openai.OpenAI, int]]:
    words = command_line("serve", {"model_name_or_path": MODEL, "port": 0, "api_key": "key"} | options)
    with subprocess.Popen(words, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            with openai.OpenAI(
                base_url=json.loads(server.stdout.readline())["base_url"], api_key="key", max_retries=0
            ) as client:
                yield client, server.pid
        finally:
            server.terminate()


def ask(client: openai.OpenAI, number: int, **fields: Any) -> Any:
    rules = "Answer briefly, and in plain words. " * (number % 5 * 6)
    messages: Any = [
        {"role": "system", "content": rules or "Help."},
        {"role": "user", "content": f"Name {number} things."},
    ]
    return client.chat.completions.create(model=MODEL, messages=messages, seed=number, **fields)


def check_clients(client: openai.OpenAI) -> None:
    check([model.id for model in client.models.list()] == [MODEL], "the list of models")
    whole = ask(client, 3, max_tokens=30, n=2)
    chunks = [chunk.choices[0] for chunk in ask(client, 3, max_tokens=30, n=2, stream=True)]
    streamed = ["".join(chunk.delta.content for chunk in chunks if chunk.index == index) for index in range(2)]
    check(streamed == [choice.message.content for choice in whole.choices], f"a stream: {streamed[0][:60]!r}")

    def answer(number: int) -> Any:
        return ask(client, number, max_tokens=24, temperature=number % 2, logprobs=True, top_logprobs=2).choices

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        together = list(pool.map(answer, range(CLIENTS)))
    middle = time.perf_counter()
    alone = [answer(number) for number in range(CLIENTS)]
    times = f"{middle - start:.1f} s at once, {time.perf_counter() - middle:.1f} s in turn"
    check(together == alone, f"{CLIENTS} clients get the tokens and log-probs that they get alone ({times})")


def check_memory(client: openai.OpenAI, process: int) -> None:
    def request(number: int) -> None:
        prompt = f"{number} is a number. " * (1 + 20 * (number % 50 == 0))
        answer = client.completions.create(
            model=MODEL, prompt=prompt, max_tokens=99 if number % 100 == 1 else 2, stream=number % 2 == 1
        )
        if isinstance(answer, openai.Stream):
            # Each such client leaves after its first chunk.
            next(answer)
            answer.close()

    sizes = []
    with ThreadPoolExecutor(CLIENTS) as pool:
        for first in range(0, REQUESTS, REQUESTS // 5):
            list(pool.map(request, range(first, first + REQUESTS // 5)))
            sizes.append(int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) // 1024)
    check(max(sizes) <= 1.01 * sizes[0], f"resident MiB after each fifth of {REQUESTS} requests: {sizes}")


def check_harness(client: openai.OpenAI, folder: Path) -> None:
    cities = list(CAPITALS.values())
    write_rows(
        folder / "rows.jsonl", [{"land": land, "city": city, "cities": cities} for land, city in CAPITALS.items()]
    )
    shared = {
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": str(folder / "rows.jsonl")},
        "test_split": "train",
    }
    shared |= {"doc_to_text": "The capital of {{land}} is", "doc_to_target": "city"}
    limits = {"until": [".", ","], "max_gen_toks": 8, "do_sample": False}
    tasks: dict[str, dict[str, Any]] = {
        "choose": {"output_type": "multiple_choice", "doc_to_choice": "cities", "metric_list": [{"metric": "acc"}]},
        "write": {
            "output_type": "generate_until",
            "generation_kwargs": limits,
            "metric_list": [{"metric": "exact_match"}],
        },
    }
    for name, task in tasks.items():
        (folder / f"{name}.yaml").write_text(json.dumps({"task": name} | shared | task))
    files = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])

    def responses(model: str, /, **arguments: Any) -> dict[str, list[Any]]:
        manager = TaskManager(include_path=str(folder), include_defaults=False)
        samples = lm_eval.simple_evaluate(
            model, arguments, list(tasks), task_manager=manager, device="cpu", bootstrap_iters=0
        )["samples"]
        return {name: [one for sample in samples[name] for one in sample["filtered_resps"]] for name in tasks}

    ours = responses(
        "local-completions",
        model=MODEL,
        tokenizer=files,
        base_url=f"{client.base_url}completions",
        auth_token="key",
        header={"Authorization": "Bearer key"},
        batch_size=4,
    )
    theirs = responses("hf", pretrained=files, dtype="float32")
    error = max(abs(mine[0] - other[0]) for mine, other in zip(ours["choose"], theirs["choose"], strict=True))
    are_as_greedy = [one[1] for one in ours["choose"]] == [one[1] for one in theirs["choose"]]
    check(error < 1e-3 and are_as_greedy, f"lm-eval's log-likelihoods are transformers' within {error:.1e}")
    check(ours["write"] == theirs["write"], f"lm-eval's texts are transformers': {ours['write']}")


with serving() as (first_client, first_process):
    check_clients(first_client)
    check_memory(first_client, first_process)
with serving(dtype="float32") as (exact_client, _), tempfile.TemporaryDirectory() as scratch:
    check_harness(exact_client, Path(scratch))
