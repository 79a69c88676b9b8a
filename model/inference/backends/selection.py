"""Selects the backend for a device and precision. Only the selected backend's library is imported."""

import ctypes
import platform
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
lazy from importlib.metadata import version

from model.errors import BoxwrightError
from model.inference.backends.base import CompilableGraph, Runtime, Shape, YoloBackend
from model.inference.backends.pool import PooledBackend
from model.network.layers import get_heads
from model.network.model import Model
lazy from model.inference.backends.openvino_graph import OpenVinoGraph
lazy from model.inference.backends.openvino_runtime import OpenVinoRuntime
lazy from model.inference.backends.torch_runtime import TorchBackend, resolve_torch_device


def uses_openvino(device: str) -> bool:
    """Return whether `device` resolves to a CPU with OpenVINO installed. Everything else uses PyTorch."""
    if not is_openvino_installed():
        return False
    if device == "auto":
        return not _may_have_gpu() or resolve_torch_device(device).type == "cpu"
    return device == "cpu"


def create_float_backend(
    model: Model, device: str, *, full_precision: bool, stream_count: int, expected_shape: Shape | None = None
) -> YoloBackend:
    """Create a floating-point backend: `stream_count` OpenVINO runtimes, or else one PyTorch network."""
    if uses_openvino(device):
        return create_openvino_backend(
            model, OpenVinoGraph(model, full_precision), stream_count, expected_shape
        )
    return TorchBackend(model, resolve_torch_device(device), full_precision)


def create_openvino_backend(
    model: Model, graph: CompilableGraph, stream_count: int, expected_shape: Shape | None = None
) -> YoloBackend:
    """Compile `graph`, which was built from `model`, once per stream."""
    runtimes = create_openvino_runtimes(graph, stream_count, expected_shape)
    return PooledBackend(runtimes, get_heads(model.layers)[0].class_count)


def create_openvino_runtimes(
    graph: CompilableGraph, stream_count: int, expected_shape: Shape | None = None
) -> list[Runtime]:
    """Compile `graph` once per stream, concurrently. `expected_shape` is the usual input's (H, W, 3)."""
    # Requests that shared one compiled model gave wrong outputs when their input shapes changed.
    with ThreadPoolExecutor(stream_count) as executor:
        return list(
            executor.map(lambda _: OpenVinoRuntime(graph, stream_count, expected_shape), range(stream_count))
        )


def check_int8_support(device: str) -> None:
    """Raise `BoxwrightError` unless INT8 can run on `device`."""
    if device not in ("auto", "cpu"):
        raise BoxwrightError(f"INT8 runs only on the CPU, not on {device.upper()}")
    if not is_openvino_installed():
        raise BoxwrightError("INT8 needs OpenVINO, which is not installed on this computer")


def is_openvino_installed() -> bool:
    return find_spec("openvino") is not None


def _may_have_gpu() -> bool:
    """Return False if PyTorch would certainly find neither CUDA nor MPS, without importing it."""
    if platform.system() == "Darwin":
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if platform.system() == "Windows" else "libcuda.so.1")
    except OSError:
        return False
    return not version("torch").endswith("+cpu")
