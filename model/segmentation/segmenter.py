"""Runs SAM 2.1's encoder and decoder on the CPU: with OpenVINO where it is installed, else with PyTorch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from model.errors import BoxwrightError
from model.files import atomic_write_bytes, compute_file_sha256
from model.images import Pixels
from model.inference.backends.selection import is_openvino_installed
from model.inference.catalog import ModelNotDownloadedError
from model.segmentation.mask_boxes import compute_mask_boxes
from model.segmentation.prompts import INPUT_SIZE, MaskBoxes, Prompt
from model.segmentation.weights import SAM_WEIGHTS
lazy from model.inference.backends.openvino_graph import get_core
lazy from model.segmentation.network import export_onnx, load_sam, run_module

type FeatureMaps = Sequence[NDArray[Any]]
type _Network = Callable[[Sequence[NDArray[Any]]], Sequence[NDArray[Any]]]

_ONNX_VERSION = 1
"""Increase it when the exported graphs change, so that cached ones are not used."""


class Segmenter:
    """One thread may encode while another decodes."""

    def __init__(self, input_size: int = INPUT_SIZE) -> None:
        """Load the downloaded weights. The first use converts them, which takes several seconds."""
        self._input_size = input_size
        load_networks = _load_openvino_networks if is_openvino_installed() else _load_torch_networks
        self._encoder, self._decoder = load_networks(input_size)

    def encode_image(self, pixels: Pixels) -> FeatureMaps:
        """Compute the features of (H, W, 3) RGB `pixels`, which serve every prompt in that image."""
        is_downscaling = min(pixels.shape[:2]) > self._input_size
        interpolation = cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
        resized = cv2.resize(pixels, (self._input_size, self._input_size), interpolation=interpolation)
        return self._encoder([resized[None]])

    def decode_prompt(self, feature_maps: FeatureMaps, prompt: Prompt) -> MaskBoxes:
        """Return the boxes for `prompt`. Both are in fractions of the encoded image."""
        # SAM adds half a pixel to each coordinate.
        points = np.array(prompt.points, np.float32) * self._input_size - 0.5
        mask_logits, scores = self._decoder([points, np.array(prompt.labels, np.int64), *feature_maps])
        return compute_mask_boxes(mask_logits, scores)


def _get_verified_weights() -> Path:
    """Return the path of the weights. A corrupt file is deleted, so that it is downloaded again."""
    path = SAM_WEIGHTS.path
    if SAM_WEIGHTS.is_downloaded:
        if compute_file_sha256(path) == SAM_WEIGHTS.sha256:
            return path
        path.unlink()
    raise ModelNotDownloadedError(SAM_WEIGHTS)


def _load_openvino_networks(input_size: int) -> tuple[_Network, _Network]:
    """Compile the cached ONNX graphs, so that only the first use imports PyTorch and transformers."""
    paths = [
        SAM_WEIGHTS.path.with_name(f"{SAM_WEIGHTS.name}-{part}-{input_size}-v{_ONNX_VERSION}.onnx")
        for part in ("encoder", "decoder")
    ]
    if not all(path.exists() for path in paths):
        weights_path = _get_verified_weights()
        for path, content in zip(paths, export_onnx(weights_path, input_size), strict=True):
            atomic_write_bytes(path, content)
    return _compile_network(paths[0]), _compile_network(paths[1])


def _compile_network(path: Path) -> _Network:
    try:
        # Pinned threads could not yield a core to the window.
        compiled_model = get_core().compile_model(path, "CPU", {"ENABLE_CPU_PINNING": False})
    except RuntimeError as error:
        path.unlink(missing_ok=True)
        raise BoxwrightError(
            f"{path} could not be loaded, and is converted again at the next attempt"
        ) from error
    return lambda inputs: compiled_model(list(inputs)).to_tuple()


def _load_torch_networks(input_size: int) -> tuple[_Network, _Network]:
    encoder, decoder = load_sam(_get_verified_weights(), input_size)
    return lambda inputs: run_module(encoder, inputs), lambda inputs: run_module(decoder, inputs)
