"""A classifier whose new head the script draws."""

import sys

from datasets import Dataset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, set_seed
from trl import RewardConfig, RewardTrainer

MODEL, OUTPUT = sys.argv[1:3]

pairs = Dataset.from_dict(
    {
        "prompt": ["the sky is", "2+2=", "a cat says"],
        "chosen": [" blue", "4", " meow"],
        "rejected": [" a fish", "22", " nothing at all"],
    }
)
set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(MODEL, pad_token="<unk>")
model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=1, dtype="float32")
model.config.pad_token_id = tokenizer.pad_token_id

args = RewardConfig(OUTPUT, bf16=False, learning_rate=1e-3, center_rewards_coefficient=0.1, logging_steps=1)
trainer = RewardTrainer(model=model, args=args, train_dataset=pairs, processing_class=tokenizer)
trainer.train()
metrics = trainer.evaluate(pairs)
