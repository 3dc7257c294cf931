# Learns from good and bad answers one at a time; each pair gives two rows. Run it from the folder that holds examples:
#   burnish kto examples/kto.yaml
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
dataset_name: examples/lighthouse-pairs

use_peft: true
lora_target_modules: all-linear

learning_rate: 2e-4
per_device_train_batch_size: 8
num_train_epochs: 1

output_dir: out/kto
overwrite_output_dir: true
logging_steps: 2
eval_strategy: epoch
eval_on_start: true
