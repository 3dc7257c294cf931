# Has a small chat model prefer a lighthouse keeper's answers. Run it from the folder that holds examples:
#   burnish dpo examples/dpo.yaml
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: examples/lighthouse-pairs
# The added SFT term teaches it to write them, and not only to rank them.
rpo_alpha: 1

use_peft: true
lora_target_modules: all-linear

learning_rate: 6e-4
per_device_train_batch_size: 4
num_train_epochs: 3

output_dir: out/dpo
overwrite_output_dir: true
logging_steps: 2
eval_strategy: epoch
eval_on_start: true

preview_prompt: How do I learn to play chess?
