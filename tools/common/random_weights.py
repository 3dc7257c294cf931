"""Writes safetensors files of random weights, with the standard library alone and as fast as the disk takes them."""

import json
import math
import random
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

Shapes = dict[str, tuple[int, ...]]

# The high byte of a bfloat16 between 1/128 and 1/32, with either sign.
SMALL = bytes(0x3C | (byte & 0x80) for byte in range(256))
ONE = b"\x80\x3f"
# Twice a prime, so that no two rows of a tensor are the same stretch of the pool.
POOL_BYTES = 2 * 16_777_259
NF4_BLOCK = 64
# Appendix E of the QLoRA paper (Dettmers et al., 2023).
NF4_LEVELS = (
    *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
)


@dataclass(frozen=True)
class Entry:
    dtype: str
    shape: tuple[int, ...]
    # Its bytes are this over and over, from a random place on if it is longer than they are.
    pool: bytes

    @property
    def size(self) -> int:
        return math.prod(self.shape) * {"U8": 1, "BF16": 2, "F32": 4}[self.dtype]

    def pieces(self, generator: random.Random) -> Iterator[memoryview]:
        left = self.size
        start = 4 * generator.randrange(len(self.pool) // 4) if len(self.pool) > left else 0
        while left:
            piece = memoryview(self.pool)[start : start + left]
            yield piece
            left, start = left - len(piece), 0


@cache
def random_bytes() -> bytes:
    return random.Random(0).randbytes(POOL_BYTES)


@cache
def small_numbers() -> bytes:
    values = bytearray(random_bytes())
    values[1::2] = values[1::2].translate(SMALL)
    return bytes(values)


@cache
def block_scales() -> bytes:
    generator = random.Random(0)
    return struct.pack("<100003f", *(generator.uniform(0.025, 0.04) for _ in range(100003)))


def in_bfloat16(name: str, shape: tuple[int, ...]) -> dict[str, Entry]:
    """A vector is a norm's gain."""
    return {name: Entry("BF16", shape, ONE * shape[0] if len(shape) == 1 else small_numbers())}


def in_nf4(name: str, shape: tuple[int, ...]) -> dict[str, Entry]:
    """As bitsandbytes saves a matrix."""
    count = math.prod(shape)
    state = json.dumps({"quant_type": "nf4", "blocksize": NF4_BLOCK, "dtype": "bfloat16", "shape": shape}).encode()
    return {
        name: Entry("U8", (count // 2, 1), random_bytes()),
        f"{name}.absmax": Entry("F32", (count // NF4_BLOCK,), block_scales()),
        f"{name}.quant_map": Entry("F32", (16,), struct.pack("<16f", *NF4_LEVELS)),
        f"{name}.quant_state.bitsandbytes__nf4": Entry("U8", (len(state),), state),
    }


def write_weights(file: Path, shapes: Shapes, is_quantised: Callable[[str], bool] = lambda _: False) -> None:
    """`shapes` has the names of modules, or of the few tensors that are no module's weight."""
    entries: dict[str, Entry] = {}
    for module, shape in shapes.items():
        name = module if module.endswith(("A_log", "dt_bias")) else f"{module}.weight"
        entries |= (in_nf4 if is_quantised(module) else in_bfloat16)(name, shape)
    # The widest types go first, which keeps every tensor aligned.
    entries = dict(sorted(entries.items(), key=lambda item: ("F32", "BF16", "U8").index(item[1].dtype)))
    header, end = {}, 0
    for name, entry in entries.items():
        start, end = end, end + entry.size
        header[name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": [start, end]}
    text, generator = json.dumps(header).encode(), random.Random(0)
    text += b" " * (-len(text) % 8)
    with file.open("wb") as output:
        output.write(struct.pack("<Q", len(text)) + text)
        for entry in entries.values():
            output.writelines(entry.pieces(generator))
