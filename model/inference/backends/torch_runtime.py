"""Runs a network with PyTorch: on CUDA, on MPS, and on CPUs without OpenVINO."""

import os
import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from model.errors import BoxwrightError
from model.images import Pixels
from model.inference.backends.batching import DynamicBatcher
from model.inference.decoding import OBJECTNESS_INDEX, SelectedAnchors, compute_logit
from model.network.layers import BOX_FIELD_COUNT, get_heads
from model.network.model import Model
from model.network.torch_module import Network
from model.network.weights import fuse_conv_batch_norm

MAX_BATCH_SIZE = 16
_MAX_PIXELS_PER_BATCH = 3_000_000
"""Below the largest single input, so a batch needs no more memory than that does."""
_RUNS_BEFORE_CUDNN_BENCHMARK = 8


def resolve_torch_device(requested: str) -> torch.device:
    """Return the `requested` device, where `auto` is the fastest available. Raise if it is unavailable."""
    if requested == "auto":
        return torch.device(next(name for name in ("cuda", "mps", "cpu") if not _find_device_error(name)))
    if error_message := _find_device_error(requested):
        raise BoxwrightError(error_message, cli_hint="use --device cpu")
    return torch.device(requested)


def _find_device_error(device: str) -> str | None:
    """Return the reason that `device` is unusable, or None."""
    if not torch.get_device_module(device).is_available():
        return f"PyTorch finds no {device.upper()} device here"
    if device == "cuda":
        # `is_available` is also true for a GPU that this build has no kernels for, so run one of PyTorch's
        # own kernels and one of cuDNN's.
        try:
            with warnings.catch_warnings(action="ignore"):
                ones = torch.ones(1, 1, 3, 3, device=device)
                torch.nn.functional.conv2d(ones, ones).item()
        except RuntimeError as error:
            first_line = str(error).partition("\n")[0]
            return f"PyTorch {torch.__version__} cannot run on this GPU: {first_line}"
    return None


class TorchBackend:
    """A `YoloBackend` that batches concurrent calls. It uses fp16 on CUDA unless `full_precision` is set."""

    def __init__(self, model: Model, device: torch.device, full_precision: bool) -> None:
        use_fp16 = device.type == "cuda" and not full_precision
        self.device = device.type.upper()
        self.precision = "fp16" if use_fp16 else "fp32"
        self.version = f"torch {torch.__version__}"
        # Half of the callers decode images while the others wait for their batch.
        self.concurrency = 2 * min(os.process_cpu_count() or 1, MAX_BATCH_SIZE)
        self._device = device
        self._field_count = BOX_FIELD_COUNT + get_heads(model.layers)[0].class_count
        self._batcher = DynamicBatcher(self.predict_batch)
        self._dtype = torch.float16 if use_fp16 else torch.float32
        self._network = Network(*fuse_conv_batch_norm(model.layers, model.weights)).eval()
        self._network.to(device, self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._last_shape: tuple[int, ...] = ()
        self._same_shape_run_count = 0

    def predict_anchors(self, pixels: Pixels, score_threshold: float) -> SelectedAnchors:
        height, width, _ = pixels.shape
        max_batch_size = min(max(_MAX_PIXELS_PER_BATCH // (height * width), 1), MAX_BATCH_SIZE)
        return self._batcher.run_item((pixels, score_threshold), pixels.shape, max_batch_size)

    def predict_batch(self, requests: Sequence[tuple[Pixels, float]]) -> list[SelectedAnchors]:
        """Run (pixels, score threshold) pairs of one shape as a batch. Not thread-safe."""
        pixels = np.stack([request_pixels for request_pixels, _ in requests])
        min_logit = compute_logit(min(score_threshold for _, score_threshold in requests))
        self._same_shape_run_count = self._same_shape_run_count + 1 if pixels.shape == self._last_shape else 1
        self._last_shape = pixels.shape
        # cuDNN autotuning speeds up video, but would stall on every new shape in a directory of images.
        use_autotuning = self._same_shape_run_count > _RUNS_BEFORE_CUDNN_BENCHMARK
        try:
            with (
                torch.inference_mode(),
                torch.backends.cudnn.flags(enabled=True, benchmark=use_autotuning, allow_tf32=False),
            ):
                images = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2)
                return self._select_anchors(self._network(images.to(self._dtype) / 255), min_logit)
        except torch.OutOfMemoryError as error:
            raise BoxwrightError(
                f"the {self.device} device is out of memory; choose a smaller image size"
            ) from error

    def close(self) -> None:
        self._batcher.close()
        del self._network
        if self._device.type != "cpu":
            torch.get_device_module(self._device).empty_cache()

    def _select_anchors(self, outputs: Sequence[torch.Tensor], min_logit: float) -> list[SelectedAnchors]:
        """Threshold (N, channels, rows, columns) outputs on the device, and copy only the remaining rows."""
        image_count = len(outputs[0])
        logits = torch.cat(
            [output.permute(0, 2, 3, 1).reshape(image_count, -1, self._field_count) for output in outputs], 1
        )
        positions = (logits[..., OBJECTNESS_INDEX].float() >= min_logit).nonzero()
        selected_logits = logits[positions[:, 0], positions[:, 1]].float().cpu().numpy()
        image_indices, anchor_indices = positions.cpu().numpy().T
        starts = image_indices.searchsorted(np.arange(image_count + 1))
        grid_shapes = tuple(tuple(output.shape[2:]) for output in outputs)
        return [
            SelectedAnchors(anchor_indices[start:stop], selected_logits[start:stop], grid_shapes)
            for start, stop in pairwise(starts)
        ]
