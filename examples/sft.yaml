# Teaches a small chat model to answer as a lighthouse keeper. Run it from the folder that holds examples:
#   burnish sft examples/sft.yaml
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: examples/lighthouse
assistant_only_loss: true

use_peft: true
lora_target_modules: all-linear

learning_rate: 6e-4
lr_scheduler_type: cosine
warmup_steps: 3
per_device_train_batch_size: 4
num_train_epochs: 4

output_dir: out/sft
overwrite_output_dir: true
logging_steps: 4
eval_strategy: epoch
eval_on_start: true

# This question is in neither split.
preview_prompt: How do I learn to play chess?
