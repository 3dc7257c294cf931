use_peft: true
lora_r: 2
lora_dropout: 0.1
learning_rate: 0.01
per_device_train_batch_size: 2
max_steps: 6
logging_steps: 2
save_steps: 3
