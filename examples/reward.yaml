# Trains a reward model that likes a lighthouse keeper's answers. Run it from the folder that holds examples:
#   burnish reward examples/reward.yaml
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: examples/lighthouse-pairs
center_rewards_coefficient: 0.01

use_peft: true
lora_target_modules: all-linear

learning_rate: 2e-4
per_device_train_batch_size: 4
num_train_epochs: 1

output_dir: out/reward
overwrite_output_dir: true
logging_steps: 2
eval_strategy: epoch
eval_on_start: true
