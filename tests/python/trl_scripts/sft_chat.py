"""A loaded model with new tokens and another template, under an adapter that the script makes."""

import sys

from datasets import Dataset
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed
from trl import SFTConfig, SFTTrainer

MODEL, OUTPUT = sys.argv[1:3]

set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(MODEL)
tokenizer.add_special_tokens({"additional_special_tokens": [f"<{name}>" for name in "uavwxy"]})
tokenizer.chat_template = (
    "{% for m in messages %}<{{ m.role[0] }}>{{ m.content }}<y></s>{% endfor %}"
    "{% if add_generation_prompt %}<a>{% endif %}"
)
model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
model.resize_token_embeddings(len(tokenizer))
model.config.use_cache = False
tables = ["embed_tokens", "lm_head"]
model = get_peft_model(
    model, LoraConfig(r=4, target_modules="all-linear", modules_to_save=tables, task_type="CAUSAL_LM")
)

chats = [
    {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}
    for question, answer in [("name a colour.", "red"), ("1+1?", "2"), ("why", "because it is")]
]
args = SFTConfig(output_dir=OUTPUT, bf16=False, learning_rate=1e-2, num_train_epochs=3, logging_steps=1)
trainer = SFTTrainer(model, args, train_dataset=Dataset.from_list(chats), processing_class=tokenizer)
trainer.train()
trainer.save_model()
