"""Burnish's counted randomness, as far as the order of PPO's mini-batches needs it."""

MASK = 2**64 - 1
GOLDEN_RATIO = 0x9E3779B97F4A7C15


def mix(x: int) -> int:
    x &= MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def permutation(size: int, seed: int, *labels: int | str) -> list[int]:
    """`RandomKey(seed).with(label)....permutation(size)`."""
    state = mix(seed + GOLDEN_RATIO)
    for label in labels:
        for number in [len(label), *label.encode()] if isinstance(label, str) else [label]:
            state = mix((state ^ mix(~number)) + GOLDEN_RATIO)
    order = list(range(size))
    for last in reversed(range(1, size)):
        other = mix(state + (last + 1) * GOLDEN_RATIO) % (last + 1)
        order[last], order[other] = order[other], order[last]
    return order
