"""Loads ONNX detectors."""

from pathlib import Path

from model.errors import BoxwrightError, FileError, ProgressCallback
from model.inference.config import Capabilities, DetectorConfig
from model.inference.detector import THROUGHPUT_STREAM_COUNT, Detector
from model.inference.loaders.base import ModelLoader
lazy from model.inference.backends.selection import is_openvino_installed
lazy from model.inference.onnx.detector import load_onnx_detector


class OnnxLoader(ModelLoader):
    """Runs the file on the CPU. `DetectorInfo.capabilities` adds what depends on the file."""

    suffixes = (".onnx",)
    capabilities = Capabilities(can_train=False, can_export=False, can_quantize=False)

    def load_detector(
        self, path: Path, config: DetectorConfig, progress: ProgressCallback, throughput_mode: bool
    ) -> Detector:
        if config.device not in ("auto", "cpu"):
            raise BoxwrightError(
                f"ONNX models run only on the CPU, not on {config.device.upper()}", cli_hint="omit --device"
            )
        if not is_openvino_installed():
            raise FileError(path, "ONNX models need OpenVINO, which is not installed on this computer")
        return load_onnx_detector(path, config, THROUGHPUT_STREAM_COUNT if throughput_mode else 1)
