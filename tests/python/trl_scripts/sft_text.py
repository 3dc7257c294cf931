"""A model by name, formatting_func, two evaluation sets and early stopping."""

import sys

from datasets import Dataset
from transformers import EarlyStoppingCallback
from trl import SFTConfig, SFTTrainer

MODEL, OUTPUT = sys.argv[1:3]

sums = Dataset.from_dict({"a": [1, 2, 3, 4], "b": [5, 3, 8, 4]})
far = Dataset.from_dict({"a": ["the quick fox", "a lazy dog"], "b": ["jumps", "sleeps"]})

trainer = SFTTrainer(
    model=MODEL,
    args=SFTConfig(
        OUTPUT,
        bf16=False,
        learning_rate=3e-2,
        max_steps=30,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=1,
        save_steps=1,
        save_total_limit=2,
        load_best_model_at_end=True,
        metric_for_best_model="eval_far_loss",
    ),
    train_dataset=sums,
    eval_dataset={"near": sums, "far": far},
    formatting_func=lambda row: f"{row['a']}+{row['b']}={row['a'] + row['b']}",
    callbacks=[EarlyStoppingCallback(early_stopping_patience=2)],
)
trainer.train()
metrics = trainer.evaluate()
trainer.log_metrics("eval", metrics)
trainer.save_model(OUTPUT + "/final")
