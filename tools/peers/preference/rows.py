"""A few pairs and labelled completions in the tiny tokenizer's letters, in each form that the methods read."""

from typing import Any

Rows = list[dict[str, Any]]


def counting(first: int, last: int) -> str:
    return ", ".join(map(str, range(first, last + 1)))


# The sides of a pair share more than the prompt, or one begins with all of the other. The longest prompt outruns
# every sliding window, and its answers cross the attention kernel's tiles.
PAIRS = [
    ("2+3=", "5", "6, or so"),
    ("name a colour.\n", "it is green, or perhaps blue.", "it is a cat."),
    (f"{counting(1, 27)}. go on.", f" {counting(28, 66)}", f" {counting(3, 12)}"),
    ("why?", " because.", " because. just because, that is why."),
    ("spell cat", " c a t", " k a t"),
]
# Among pairs of one length, the order of the scores depends on the model.
EVEN = [("north", "south"), ("apple", "grape"), ("seven", "eight"), ("black", "white"), ("water", "stone")]
MARGINS = [0.5, 0.0, 2.0, -0.25, 1.0]
# In steps of three: both labels, only desirable rows, and a short step of only undesirable ones.
LABELLED = [(0, True), (1, False), (2, True), (1, True), (3, True), (4, True), (3, False), (0, False)]


def turn(role: str, content: str) -> Rows:
    return [{"role": role, "content": content}]


def implicit(pairs: Rows) -> Rows:
    return [{side: pair["prompt"] + pair[side] for side in ("chosen", "rejected")} for pair in pairs]


def labelled(pairs: Rows) -> Rows:
    return [
        {"prompt": pairs[at]["prompt"], "completion": pairs[at]["chosen" if label else "rejected"], "label": label}
        for at, label in LABELLED
    ]


TEXTS: Rows = [{"prompt": prompt, "chosen": chosen, "rejected": rejected} for prompt, chosen, rejected in PAIRS]
CHATS: Rows = [
    {"prompt": turn("user", prompt), "chosen": turn("assistant", chosen), "rejected": turn("assistant", rejected)}
    for prompt, chosen, rejected in PAIRS
]
FORMS = {
    "texts": TEXTS,
    "chats": CHATS,
    "implicit_texts": implicit(TEXTS),
    "implicit_chats": implicit(CHATS),
    "even": [{"prompt": "say it. ", "chosen": chosen, "rejected": rejected} for chosen, rejected in EVEN],
    "margins": [pair | {"margin": margin} for pair, margin in zip(TEXTS, MARGINS, strict=True)],
    "labelled_texts": labelled(TEXTS),
    "labelled_chats": labelled(CHATS),
}
