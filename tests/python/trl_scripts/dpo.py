"""A loaded model and reference, with TRL's own config object."""

import sys

import trl.trainer.dpo_config
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOTrainer

MODEL, OUTPUT = sys.argv[1:3]

pairs = Dataset.from_dict(
    {
        "prompt": ["the sky is", "2+2=", "a cat says"],
        "chosen": [" blue", "4", " meow"],
        "rejected": [" a fish", "22", " nothing at all"],
    }
)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
ref_model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
ref_model.model.norm.weight.data *= 0.5
tokenizer = AutoTokenizer.from_pretrained(MODEL)
tokenizer.pad_token = tokenizer.eos_token

args = trl.trainer.dpo_config.DPOConfig(
    OUTPUT, bf16=False, beta=0.3, learning_rate=1e-3, logging_steps=1, lr_scheduler_type="cosine", eval_strategy="epoch"
)
trainer = DPOTrainer(model, ref_model, args, train_dataset=pairs, eval_dataset=pairs, processing_class=tokenizer)
trainer.train()
metrics = trainer.evaluate()
