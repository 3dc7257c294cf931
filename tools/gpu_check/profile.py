"""Where the GPU's time goes in one step, from the times of its kernels that kernel_trace.cpp records."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from gpu_check.bundle import TRACER
from gpu_check.context import Context, Figures


@contextmanager
def traced(context: Context) -> Iterator[None]:
    """Programs that start in here are traced, if a profile is wanted."""
    variables = {"CUDA_INJECTION64_PATH": context.scratch / "lib" / TRACER, "BURNISH_TRACE": context.folder / "trace"}
    wanted = variables if context.with_profile else {}
    os.environ.update({name: str(value) for name, value in wanted.items()})
    try:
        yield
    finally:
        for name in wanted:
            del os.environ[name]


def profile_of(context: Context, period: float) -> Figures:
    """The trace must end with steps that are alike and last `period` seconds: any stretch of that length is one."""
    file = context.folder / "trace"
    if not file.exists():
        return {}
    lines = (line.rstrip().split(" ", 2) for line in file.open())
    kernels = [(int(start) / 1e9, int(end) / 1e9, name) for start, end, name in lines]
    last = max(end for _, end, _ in kernels) - period / 2
    launches: Counter[str] = Counter()
    seconds: dict[str, float] = {}
    for start, end, name in kernels:
        if last - period <= start < last:
            launches[name] += 1
            seconds[name] = seconds.get(name, 0) + end - start
    largest = sorted(seconds, key=seconds.__getitem__, reverse=True)[:40]
    table = [f"{1e3 * seconds[name]:9.3f} ms {launches[name]:6} x {name[:200]}" for name in largest]
    return {"profile": {"launches": launches.total(), "busy": sum(seconds.values()) / period, "kernels": table}}
