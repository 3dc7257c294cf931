"""Comparisons with LLaMA-Factory, which run in its own environment."""
