"""A teacher that the script has loaded. With top_k=1, both libraries draw the same."""

import sys

from datasets import Dataset
from transformers import AutoModelForCausalLM
from trl import DistillationConfig, DistillationTrainer

MODEL, OUTPUT = sys.argv[1:3]

teacher = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
teacher.model.norm.weight.data *= 2
rows = Dataset.from_dict({"prompt": ["the sky is", "a cat says"]})
args = DistillationConfig(
    OUTPUT,
    bf16=False,
    per_device_train_batch_size=2,
    max_completion_length=8,
    top_k=1,
    learning_rate=1e-4,
    max_steps=2,
    logging_steps=1,
)
trainer = DistillationTrainer(model=MODEL, teacher_model=teacher, args=args, train_dataset=rows)
trainer.train()
