# Teaches a small chat model to answer in a few words, with a built-in reward. Run it from the folder that holds examples:
#   burnish grpo examples/grpo.yaml
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: examples/lighthouse
reward_funcs: length
reward_target_length: 12

use_peft: true
lora_target_modules: all-linear

max_completion_length: 40
num_generations: 8
learning_rate: 1e-3
per_device_train_batch_size: 16
max_steps: 12

output_dir: out/grpo
overwrite_output_dir: true
logging_steps: 2

preview_prompt: How do I learn to play chess?
