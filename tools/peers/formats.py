"""Random weights in each quantised format, with the values that the format's own library decodes them to."""

import functools
import hashlib
import importlib.util
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from common.paths import ROOT

PINS = ROOT / "tools/peers/formats.txt"
# It has no wheel for a later Python, and its decoder needs no compiled code.
AUTO_GPTQ = ["--only-binary", ":all:", "--python-version", "3.11", "auto-gptq==0.7.1"]
# The tensors of one weight by the ends of their names, and its values.
Packed = tuple[dict[str, torch.Tensor], torch.Tensor]


@functools.cache
def libraries() -> Path:
    """Their folder, which lies beside the peers' environment and is made on first use."""
    folder = Path(sys.prefix).parent / f"formats-{hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]}"
    if not (folder / ".complete").exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action", "ignore", "--no-deps"]
        install += ["--upgrade", "--target", str(folder)]
        subprocess.run([*install, "-r", PINS], check=True)
        subprocess.run([*install, *AUTO_GPTQ], check=True)
        (folder / ".complete").touch()
    sys.path.append(str(folder))
    return folder


@functools.cache
def lone_module(path: str) -> Any:
    """One file of a library whose package does not import beside today's transformers."""
    spec = importlib.util.spec_from_file_location(Path(path).stem, libraries() / path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def random_bytes(*shape: int) -> torch.Tensor:
    return torch.randint(256, shape, dtype=torch.uint8)


def random_words(rows: int, columns: int) -> torch.Tensor:
    return random_bytes(rows, 4 * columns).view(torch.int32)


def random_scales(size: float, *shape: int) -> torch.Tensor:
    return size * (0.5 + torch.rand(shape))


def mxfp4(experts: int, inputs: int, outputs: int) -> Packed:
    blocks = random_bytes(experts, outputs, inputs // 32, 16)
    scales = torch.randint(121, 125, blocks.shape[:-1], dtype=torch.uint8)
    return {"_blocks": blocks, "_scales": scales}, convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)


def fp8(outputs: int, inputs: int, tile: tuple[int, int] | None = (8, 16)) -> Packed:
    # Magnitudes from the subnormal to the greatest.
    codes = (torch.randn(outputs, inputs) * 200 * torch.rand(outputs, inputs) ** 6).clamp(-448, 448)
    codes = codes.to(torch.float8_e4m3fn)
    scales = random_scales(0.004, *((outputs // tile[0], inputs // tile[1]) if tile else ()))
    values = Fp8Dequantize(None)._dequantize_one(codes, scales, torch.float32)
    return {".weight": codes, ".weight_scale_inv": scales}, values


def gptq(outputs: int, inputs: int, group: int = 32) -> Packed:
    layer = lone_module("auto_gptq/nn_modules/qlinear/qlinear_cuda.py").QuantLinear(4, group, inputs, outputs, False)
    groups = len(layer.scales)
    layer.qweight, layer.qzeros = random_words(inputs // 8, outputs), random_words(groups, outputs // 8)
    layer.scales = random_scales(0.03, groups, outputs).half()
    tensors = {f".{name}": value for name, value in layer.state_dict().items()}
    return tensors, layer.float()(torch.eye(inputs)).T


def awq(outputs: int, inputs: int, group: int = 16) -> Packed:
    codes, zeros = random_words(inputs, outputs // 8), random_words(inputs // group, outputs // 8)
    scales = random_scales(0.03, inputs // group, outputs).half()
    values = lone_module("awq/utils/packing_utils.py").dequantize_gemm(codes, zeros, scales.float(), 4, group)
    return {".qweight": codes, ".qzeros": zeros, ".scales": scales}, values.T


def modelopt_nvfp4(outputs: int, inputs: int) -> Packed:
    libraries()
    tensor_class = importlib.import_module("modelopt.torch.quantization.qtensor").NVFP4QTensor
    packed, scales, factor = tensor_class.quantize(0.25 * torch.randn(outputs, inputs), 16)
    tensors = {".weight": packed._quantized_data, ".weight_scale": scales, ".weight_scale_2": factor}
    values = packed.dequantize(torch.float32, scale=scales, double_scale=factor, block_sizes={-1: 16})
    return tensors | {".input_scale": torch.tensor(0.1)}, values


def compressed_nvfp4(outputs: int, inputs: int) -> Packed:
    libraries()
    unpack = importlib.import_module("compressed_tensors.compressors.nvfp4.helpers").unpack_fp4_from_uint8
    quantization = importlib.import_module("compressed_tensors.quantization")
    codes, factor = random_bytes(outputs, inputs // 2), random_scales(2500, 1)
    scales = random_scales(200, outputs, inputs // 16).to(torch.float8_e4m3fn)
    values = quantization.dequantize(
        unpack(codes, outputs, inputs, torch.float32),
        scales.float(),
        args=quantization.preset_name_to_scheme("NVFP4", ["Linear"]).weights,
        global_scale=factor,
    )
    return {".weight_packed": codes, ".weight_scale": scales, ".weight_global_scale": factor}, values


@dataclass(frozen=True)
class Format:
    # From the shape of a weight.
    make: Callable[..., Packed]
    config: dict[str, Any]


FORMATS = {
    "mxfp4": Format(mxfp4, {"quant_method": "mxfp4"}),
    "fp8": Format(fp8, {"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [8, 16]}),
    "fp8_by_tensor": Format(functools.partial(fp8, tile=None), {"quant_method": "fp8", "weight_block_size": None}),
    "gptq": Format(gptq, {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": False}),
    "gptq_by_row": Format(functools.partial(gptq, group=-1), {"quant_method": "gptq", "bits": 4, "group_size": -1}),
    "awq": Format(awq, {"quant_method": "awq", "bits": 4, "group_size": 16, "version": "GEMM", "zero_point": True}),
    "modelopt_nvfp4": Format(modelopt_nvfp4, {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
    "compressed_nvfp4": Format(
        compressed_nvfp4, {"quant_method": "compressed-tensors", "format": "nvfp4-pack-quantized"}
    ),
}
