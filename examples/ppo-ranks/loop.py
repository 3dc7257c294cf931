"""PPO as a loop of one's own: python loop.py MODEL ROWS OUTPUT [OPTION=VALUE ...]

Each line of ROWS has a "prompt" and the "completion" that is hoped for.
"""

import json
import sys
from difflib import SequenceMatcher
from pathlib import Path

import burnish

model, rows_file, output, *more = sys.argv[1:]
rows = [json.loads(line) for line in Path(rows_file).read_bytes().splitlines()]
options = {
    "config_file": Path(__file__).with_name("deepspeed.yaml"),
    "output_dir": output,
    "output_max_length": 128,
    "learning_rate": 1.4e-5,
    "early_stopping": True,
} | dict(word.split("=", 1) for word in more)

with burnish.Trainer("ppo", model, **options) as trainer:
    for first in range(0, len(rows), 32):
        rollouts = trainer.generate(rows[first : first + 32])
        rewards = [SequenceMatcher(None, one.completion, one.row["completion"]).ratio() for one in rollouts]
        trainer.step(rollouts, rewards)
        trainer.log({"best_reward": max(rewards)})
    trainer.save(Path(output) / "final")
