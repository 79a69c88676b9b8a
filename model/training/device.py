"""The training device: its mixed-precision dtype and its measured speed."""

import ctypes
import math
import platform
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from model.inference.backends.torch_runtime import resolve_torch_device
from model.inference.config import DetectorConfig

_PRECISION_NAMES = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}
_BENCHMARK_REPETITIONS = 8
# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class TrainingDevice:
    """A torch device and the dtype of automatic mixed precision (AMP) on it."""

    torch_device: torch.device
    dtype: torch.dtype
    """The dtype of convolutions. Trainable weights and the loss are always float32."""
    process_count: int = 1
    """The number of such devices that share each batch."""

    @classmethod
    def from_config(cls, config: DetectorConfig) -> Self:
        """Select the configured device and, unless `config` requires fp32, its fastest dtype."""
        device = resolve_torch_device(config.device)
        return cls(device, torch.float32 if config.precision == "fp32" else _select_amp_dtype(device))

    @property
    def name(self) -> str:
        """CPU, CUDA or MPS."""
        return self.torch_device.type.upper()

    @property
    def is_cpu(self) -> bool:
        return self.torch_device.type == "cpu"

    @property
    def precision(self) -> str:
        return _PRECISION_NAMES[self.dtype]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.torch_device.type, self.dtype, enabled=self.dtype != torch.float32)

    def to_input_tensor(self, pixels: NDArray[np.uint8]) -> Tensor:
        """Convert (N, height, width, 3) pixels to an (N, 3, height, width) tensor in [0, 1] on the device."""
        return to_device(pixels, self.torch_device).permute(0, 3, 1, 2).to(self.dtype).div_(255)

    def move_for_inference(self, network: torch.nn.Module) -> None:
        """Move `network` to the device, converted to its dtype."""
        network.to(self.torch_device, self.dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @cached_property
    def macs_per_second(self) -> float:
        """The peak rate of multiply-accumulate operations, measured on a typical convolution."""
        batch_size = 4 if self.is_cpu else 128
        features, kernel = (
            torch.ones(shape, dtype=self.dtype, device=self.torch_device).to(
                memory_format=torch.channels_last
            )
            for shape in ((batch_size, 128, 26, 26), (256, 128, 3, 3))
        )
        min_seconds = math.inf
        for _ in range(_BENCHMARK_REPETITIONS):
            start_time = time.perf_counter()
            # item() synchronizes with the GPU.
            functional.conv2d(features, kernel, padding=1)[0, 0, 0, 0].item()
            min_seconds = min(min_seconds, time.perf_counter() - start_time)
        return batch_size * 26 * 26 * kernel.numel() / min_seconds


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy `array` to `device`, without waiting for a CUDA device to finish its queued work."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def configure_malloc() -> None:
    """Stop glibc from returning large freed tensors to the kernel, which zeroes their pages at every step."""
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


def _select_amp_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    # On an Intel CPU with AVX-512 BF16 but no AMX, a bf16 step takes 1.6 times as long as an fp32 one.
    is_amd = "AMD" in capabilities.get("cpu_name", "")
    has_fast_bf16 = capabilities.get("amx_bf16") or (is_amd and capabilities.get("avx512_bf16"))
    return torch.bfloat16 if device.type == "cpu" and has_fast_bf16 else torch.float32
