# Rewards only the right answer. The model finds out for itself that the tool is the way to it.
model_name_or_path: out/calculator/sft
template: qwen
default_system: You are a helpful assistant.
dataset_name: out/calculator/train.jsonl
eval_dataset_name: out/calculator/test.jsonl

tools: examples/calculator/calculator.py:calculate
max_tool_calling_iterations: 2
reward_funcs: accuracy

max_completion_length: 112
num_generations: 8
num_generations_eval: 1
per_device_train_batch_size: 32
learning_rate: 2e-4
max_steps: 20

output_dir: out/calculator/grpo
overwrite_output_dir: true
logging_steps: 5
eval_strategy: steps
eval_steps: 5
eval_on_start: true
