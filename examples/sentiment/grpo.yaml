model_name_or_path: distilbert/distilgpt2
reward_model_path: out/sentiment/reward
dataset_name: out/sentiment/prompts

use_peft: true
lora_target_modules: all-linear

max_completion_length: 20
num_generations: 4
num_generations_eval: 1
beta: 0.1

learning_rate: 1.5e-3
per_device_train_batch_size: 32
max_steps: 40

output_dir: out/sentiment/grpo
overwrite_output_dir: true
save_strategy: "no"
logging_steps: 1
eval_steps: 8
eval_on_start: true
