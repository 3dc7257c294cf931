loss_type: sigmoid
beta: 0.1
max_length: 1024
overwrite_cache: true
preprocessing_num_workers: 16

output_dir: out/sharded-dpo
overwrite_output_dir: true
logging_steps: 10
save_steps: 500
save_only_model: true

per_device_train_batch_size: 1
gradient_accumulation_steps: 2
learning_rate: 5.0e-6
num_train_epochs: 1
lr_scheduler_type: cosine
warmup_ratio: 0.1
bf16: true
ddp_timeout: 180000000
flash_attn: fa2

val_size: 0.1
per_device_eval_batch_size: 1
eval_strategy: steps
eval_steps: 500
