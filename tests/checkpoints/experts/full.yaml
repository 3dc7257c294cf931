optim: adafactor
learning_rate: 0.01
per_device_train_batch_size: 2
max_steps: 6
logging_steps: 2
save_steps: 3
