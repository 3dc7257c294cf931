"""Replays the jobs of tests/golden/online, whose right answers are from TRL and from PPO's formulas in PyTorch."""

import contextlib
import io
import json
import math
import re
import struct
import tempfile
import unittest
from pathlib import Path

import burnish

GOLDEN = Path(__file__).resolve().parent.parent / "golden"
# Advantages sum to 0, so a loss may be nothing but rounding. An error is a share of the value or of this, whichever is
# more. tools/parity/online.py has the same rule.
LEAST_SCALE = 0.01
SUMMED = {"ppo objective/kl": 0.1, "ppo objective/non_score_reward": 0.1, "rloo loss": 0.1}
# The bias of BART's keys has no gradient.
UNMOVED = re.compile(r"coder\..*k_proj\.bias")


def read_rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def read_tensors(file):
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            raw = data[start + begin : start + end]
            if entry["dtype"] == "BF16":
                raw = b"".join(b"\0\0" + raw[at : at + 2] for at in range(0, len(raw), 2))
            yield name, struct.unpack(f"<{math.prod(entry['shape'])}f", raw)


def read_weights(policy, value_model):
    """Each tensor as a flat tuple, under the name that tools/peers/online/peer.py gives it."""
    folders = {"": policy} | ({"value_model/": value_model} if value_model else {})
    files = [(prefix, file) for prefix, folder in folders.items() for file in folder.glob("*.safetensors")]
    return {prefix + name: values for prefix, file in files for name, values in read_tensors(file)}


def digest(update):
    """The norm, and products with two chirps of unit variance, which an error moves by about that error's norm."""
    probes = [sum(value * math.cos(rate * at**2) for at, value in enumerate(update)) * 2**0.5 for rate in (1, 2)]
    return [math.hypot(*update), *probes]


def reward_function(name, rollouts):
    rewards = {tuple(rollout["completion_ids"]): rollout["rewards"][name] for rollout in rollouts}

    def look_up(completion_ids):
        return [rewards[tuple(ids)] for ids in completion_ids]

    look_up.__name__ = name
    return look_up


def distill(options, rollouts, output):
    rows = [rollout["row"] | {"completion": rollout["completion"]} for rollout in rollouts]
    with contextlib.redirect_stderr(io.StringIO()):
        burnish.distill(dataset=rows, lmbda=0, shuffle_dataset=False, output_dir=output, save_strategy="no", **options)


def train(method, options, rollouts, output):
    if method == "distill":
        distill(options, rollouts, output)
        return
    functions = [reward_function(name, rollouts) for name in options.get("reward_funcs", [])]
    size = options["per_device_train_batch_size"] * options.get("steps_per_generation", 1)
    options = options | {"output_dir": output, "save_strategy": "no", "reward_funcs": functions}
    with contextlib.redirect_stderr(io.StringIO()), burnish.Trainer(method, **options) as trainer:
        for start in range(0, len(rollouts), size):
            batch = rollouts[start : start + size]
            given = [burnish.Rollout(rollout["row"], rollout["completion_ids"]) for rollout in batch]
            trainer.step(given, None if functions else [rollout["rewards"]["main"] for rollout in batch])


class OnlineGolden(unittest.TestCase):
    def check_metrics(self, method, output, expected):
        lines = [line for line in read_rows(output / "metrics.jsonl") if "loss" in line]
        for step, (line, wanted) in enumerate(zip(lines, expected, strict=True), 1):
            for key, value in wanted.items():
                bound = 1e-4 * max(abs(value), SUMMED.get(f"{method} {key}", LEAST_SCALE))
                self.assertAlmostEqual(line[key], value, delta=bound, msg=f"{key} at step {step}")

    def check_updates(self, options, output, expected):
        """`expected` has a digest for each trained tensor, in the order of their names."""
        start = options.get("adapter_name_or_path", options["model_name_or_path"])
        before = read_weights(start, options.get("value_model_name_or_path"))
        after = read_weights(output, output / "value_model")
        for name, wanted in zip(sorted(name for name in after if not UNMOVED.search(name)), expected, strict=True):
            old = [0] * len(after[name]) if name.startswith("v_head.") else before[name]
            update = [now - then for now, then in zip(after[name], old, strict=True)]
            for found, value in zip(digest(update), wanted, strict=True):
                self.assertAlmostEqual(found, value, delta=1e-3 * wanted[0], msg=name)

    def replay(self, method):
        jobs = [job for job in read_rows(GOLDEN / "online/expected.jsonl") if job["method"] == method]
        self.assertTrue(jobs)
        for job in jobs:
            options = {key: GOLDEN / value if key.endswith("_path") else value for key, value in job["options"].items()}
            with self.subTest(job["name"]), tempfile.TemporaryDirectory() as scratch:
                train(method, options, read_rows(GOLDEN / job["rollouts"]), Path(scratch))
                self.check_metrics(method, Path(scratch), job["steps"])
                self.check_updates(options, Path(scratch), job["updates"])

    def test_grpo_matches_trl(self):
        self.replay("grpo")

    def test_rloo_matches_trl(self):
        self.replay("rloo")

    def test_distillation_matches_trl(self):
        self.replay("distill")

    def test_ppo_matches_its_formulas(self):
        self.replay("ppo")


if __name__ == "__main__":
    unittest.main()
