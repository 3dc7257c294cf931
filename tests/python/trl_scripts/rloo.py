"""A reward function that reads a column. With top_k=1, both libraries draw the same."""

import sys

from datasets import Dataset
from trl import RLOOConfig, RLOOTrainer

MODEL, OUTPUT = sys.argv[1:3]


def has_letter(completions, letter, **kwargs):
    return [text.count(wanted) + len(text) / 10 for text, wanted in zip(completions, letter, strict=True)]


rows = Dataset.from_dict({"prompt": ["the sky is", "a cat says"], "letter": ["e", "a"]})
args = RLOOConfig(
    OUTPUT,
    bf16=False,
    per_device_train_batch_size=4,
    num_generations=2,
    max_completion_length=8,
    top_k=1,
    max_steps=2,
    logging_steps=1,
)
trainer = RLOOTrainer(model=MODEL, reward_funcs=has_letter, args=args, train_dataset=rows)
trainer.train()
