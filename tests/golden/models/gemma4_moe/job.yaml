optim: sgd
learning_rate: 0.5
lr_scheduler_type: constant
max_grad_norm: 0.8
per_device_train_batch_size: 3
max_steps: 3
train_sampling_strategy: sequential
logging_steps: 1
