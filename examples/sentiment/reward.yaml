model_name_or_path: distilbert/distilgpt2
dataset_name: out/sentiment/pairs
center_rewards_coefficient: 0.01

use_peft: true
lora_target_modules: all-linear

learning_rate: 6e-4
warmup_steps: 5
per_device_train_batch_size: 8
num_train_epochs: 1

output_dir: out/sentiment/reward
overwrite_output_dir: true
save_strategy: "no"
eval_strategy: epoch
