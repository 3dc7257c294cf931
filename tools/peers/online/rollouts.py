"""Fixed completions in the tiny tokenizer's letters, with their rewards."""

import random
from collections.abc import Callable
from typing import Any

from peers import tiny_models
from peers.preference.rows import PAIRS, Rows, turn

BATCHES, PROMPTS, GROUP = 3, 3, 4
BATCH = PROMPTS * GROUP
LONGEST = 14
EOS = tiny_models.SPECIALS.index("</s>")
LETTER_IDS = range(len(tiny_models.SPECIALS), len(tiny_models.SPECIALS) + len(tiny_models.LETTERS))


def draw(chats: bool) -> Rows:
    """Each has `row`, `completion`, its ids and `rewards`: `main` always applies, and `rare` and `wide` may be None."""
    chance = random.Random(0)
    rollouts = []
    for at in range(BATCHES * BATCH):
        prompt = PAIRS[at // GROUP % len(PAIRS)][0]
        letters = chance.choices(LETTER_IDS, k=LONGEST)
        # Every fifth is cut off at the limit, and one is only the EOS.
        ids = letters if at % 5 == 3 else [*letters[: 0 if at == 6 else chance.randrange(2, LONGEST)], EOS]
        rewards = {
            # One group has nothing to tell its completions apart.
            "main": 0.5 if at // GROUP == 4 else round(chance.gauss(0.3, 1), 2),
            "rare": None if at % 3 == 1 or at // GROUP == 2 else float(chance.random() < 0.5),
            "wide": None if at % 7 == 4 else round(chance.gauss(2, 3), 2),
        }
        row = {"prompt": turn("user", prompt) if chats else prompt}
        text = "".join(tiny_models.LETTERS[LETTER_IDS.index(token)] for token in ids if token != EOS)
        rollouts.append({"row": row, "completion": text, "completion_ids": ids, "rewards": rewards})
    return rollouts


def batches(rollouts: Rows) -> list[Rows]:
    return [rollouts[start : start + BATCH] for start in range(0, len(rollouts), BATCH)]


def reward_function(name: str, rollouts: Rows) -> Callable[..., list[float | None]]:
    """It looks the reward up, and serves both tools."""
    rewards = {tuple(rollout["completion_ids"]): rollout["rewards"][name] for rollout in rollouts}

    def look_up(completion_ids: list[list[int]], **_: Any) -> list[float | None]:
        return [rewards[tuple(ids)] for ids in completion_ids]

    look_up.__name__ = name
    return look_up
