# Shows the model how a call is written. SmolLM2's own template has no place for tools, so it takes Qwen's.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
template: qwen
default_system: You are a helpful assistant.
dataset_name: out/calculator/demonstrations.jsonl
assistant_only_loss: true

use_peft: true
lora_target_modules: all-linear
learning_rate: 1e-3
per_device_train_batch_size: 8
num_train_epochs: 1

output_dir: out/calculator/sft
overwrite_output_dir: true
