"""A model by name, and a callback that stops the run."""

import sys

from datasets import Dataset
from transformers import TrainerCallback
from trl import KTOConfig, KTOTrainer

MODEL, OUTPUT = sys.argv[1:3]


class StopAtThree(TrainerCallback):
    def on_log(self, args, state, control, logs=None, **kwargs):
        control.should_training_stop = state.global_step >= 3


rows = Dataset.from_dict(
    {
        "prompt": ["the sky is", "2+2=", "a cat says", "grass is"],
        "completion": [" blue", "5", " meow", " loud"],
        "label": [True, False, True, False],
    }
)
args = KTOConfig(OUTPUT, bf16=False, loss_type="apo_zero_unpaired", learning_rate=1e-3, max_steps=9, logging_steps=1)
trainer = KTOTrainer(MODEL, args=args, train_dataset=rows, callbacks=[StopAtThree()])
trainer.train()
