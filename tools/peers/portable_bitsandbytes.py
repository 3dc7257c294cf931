"""Makes bitsandbytes run its own device-independent formulas on the CPU. Import this module for that effect.

Its native CPU kernels depart from those formulas. The AVX-512 expansion is wrong for some widths that are not a whole
number of blocks, such as 32, and the 8-bit rounding misses the nearest level for about 0.15% of values.
"""

from typing import Any

import bitsandbytes  # noqa: F401
import torch

# Registrations last as long as this object.
LIBRARY = torch.library.Library("bitsandbytes", "IMPL")


def _use_default_kernel(name: str) -> None:
    # No kernel is written for this device, so asking for its kernel gives the default one.
    default = torch.library.get_kernel(f"bitsandbytes::{name}", "Lazy")
    keys = torch.DispatchKeySet(torch.DispatchKey.CPU)

    def run(*arguments: Any) -> Any:
        return default.call_boxed(keys, *arguments)

    LIBRARY.impl(name, run, "CPU", allow_override=True)


def _quantize_whole_blocks() -> None:
    """The formula divides a short last block by its scale, and multiplies all others by the reciprocal, which breaks
    some ties differently. No published model has such a block, so here it is filled up with zeros."""
    default = torch.library.get_kernel("bitsandbytes::quantize_4bit", "Lazy")
    keys = torch.DispatchKeySet(torch.DispatchKey.CPU)

    def run(weight: Any, block: int, *settings: Any) -> Any:
        whole = torch.nn.functional.pad(weight.flatten(), (0, -weight.numel() % block))
        codes, scales = default.call_boxed(keys, whole, block, *settings)
        return codes[: (weight.numel() + 1) // 2].clone(), scales

    LIBRARY.impl("quantize_4bit", run, "CPU", allow_override=True)


_quantize_whole_blocks()
_use_default_kernel("dequantize_4bit")
_use_default_kernel("quantize_blockwise")
