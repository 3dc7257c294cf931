# Distils a chat model into a smaller one, on the smaller one's own answers. Run it from the folder that holds examples:
#   burnish distill examples/distill.yaml
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
teacher_model_name_or_path: HuggingFaceTB/SmolLM2-360M-Instruct
dataset_name: examples/lighthouse

use_peft: true
lora_target_modules: all-linear

max_completion_length: 48
learning_rate: 5e-4
per_device_train_batch_size: 16
max_steps: 32

output_dir: out/distill
overwrite_output_dir: true
logging_steps: 4
eval_strategy: steps
eval_steps: 8
eval_on_start: true

preview_prompt: How do I learn to play chess?
