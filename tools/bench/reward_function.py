"""The reward of `grpo-lora`. It costs nothing, and differs within a group, even for a random model."""

from typing import Any


def even_tokens(completion_ids: list[list[int]], **_: Any) -> list[float]:
    return [sum(token % 2 == 0 for token in ids) / len(ids) for ids in completion_ids]
