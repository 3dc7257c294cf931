"""The same tensors as safetensors and in both of torch.save's forms, and a pickle that would run code."""

import os
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from common.paths import GOLDEN


class Trap:
    def __reduce__(self) -> tuple[Any, ...]:
        return os.mkdir, ("made-by-a-pickle",)


def place(form: str, name: str = "pytorch_model.bin") -> Path:
    (GOLDEN / "pickles" / form).mkdir(parents=True, exist_ok=True)
    return GOLDEN / "pickles" / form / name


def main() -> None:
    table = torch.arange(35, dtype=torch.float32).view(5, 7)
    tensors = OrderedDict(
        table=table,
        tied=table,
        rows=table[2:4],
        transposed=table.T,
        column=table[:, 3],
        parameter=torch.nn.Parameter(table.to(torch.bfloat16)),
        half=table.half().view(5, 1, 7),
        scalar=torch.tensor(3),
        empty=torch.zeros(0, 2),
    )
    plain = {name: tensor.detach().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    save_file(plain, place("safetensors", "model.safetensors"))
    torch.save(tensors, place("zip"))
    torch.save(tensors, place("legacy"), _use_new_zipfile_serialization=False)
    torch.save({"table": table, "trap": Trap()}, place("trap"))

    model = GOLDEN / "models" / "gpt2" / "model"
    torch.save(load_file(model / "model.safetensors"), GOLDEN / "pickles" / "gpt2.bin")
