stage: dpo
do_train: true
finetuning_type: full
pref_beta: 0.1
pref_loss: sigmoid

dataset: pairs
template: llama3
cutoff_len: 1024
overwrite_cache: true
preprocessing_num_workers: 16

output_dir: out/sharded-dpo
logging_steps: 10
save_steps: 500
plot_loss: true
overwrite_output_dir: true
save_only_model: true

per_device_train_batch_size: 1
gradient_accumulation_steps: 2
learning_rate: 5.0e-6
num_train_epochs: 1.0
lr_scheduler_type: cosine
warmup_ratio: 0.1
bf16: true
ddp_timeout: 180000000
flash_attn: fa2

val_size: 0.1
per_device_eval_batch_size: 1
eval_strategy: steps
eval_steps: 500
