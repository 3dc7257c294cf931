"""Right answers from transformers, PEFT and TRL, and the tiny models and jobs that they are asked about."""
