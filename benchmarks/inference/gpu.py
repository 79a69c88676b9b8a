"""Checks batched detection on a GPU against the CPU, and compares its throughput with the network's own.

python -m benchmarks.inference.gpu [--device cuda] [--model MODEL] [--copies 10]
"""

import argparse
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cv2
import torch

from benchmarks.common.paths import COCO128_IMAGE_DIRECTORY, TINY_WEIGHTS
from model.boxes import Boxes
from model.images import PREVIEW_LONG_SIDE, find_images, read_image
from model.inference.backends.selection import create_float_backend
from model.inference.backends.torch_runtime import MAX_BATCH_SIZE, TorchBackend
from model.inference.config import DetectorConfig
from model.inference.detector import Detector
from model.inference.loading import load_model
from model.inference.nms import non_max_suppression
from model.inference.quantization.agreement import CANDIDATE_SCORE_THRESHOLD, measure_agreement
from model.inference.streaming import map_concurrently
from model.inference.yolo_detector import assemble_detector
from model.network.model import Model, with_tile_count
from model.network.torch_module import Network
from model.network.weights import fuse_conv_batch_norm

_NETWORK_SECONDS = 2


def detect_files(
    detector: Detector, paths: list[Path], score_threshold: float, iou_threshold: float
) -> list[Boxes]:
    """Read, detect and suppress concurrently, as `boxwright detect` does."""

    def detect_file(path: Path) -> Boxes:
        candidates = detector.detect_candidates(read_image(path, PREVIEW_LONG_SIDE), score_threshold)
        return non_max_suppression(candidates, score_threshold, iou_threshold)

    return list(map_concurrently(detect_file, paths, detector.info.concurrency))


def measure_network_rate(model: Model, device: torch.device) -> float:
    """Return the images per second of the forward pass alone, on full batches of 4:3 images on `device`."""
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    network = Network(*fuse_conv_batch_norm(model.layers, model.weights)).eval()
    network.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
    width = model.preprocessing.input_size
    height = width * 3 // 4 + -(width * 3 // 4) % 32
    images = torch.rand(MAX_BATCH_SIZE, height, width, 3, device=device, dtype=dtype).permute(0, 3, 1, 2)
    with torch.inference_mode():
        network(images)[0].sum().item()
        start_time = time.perf_counter()
        batch_count = 0
        while time.perf_counter() - start_time < _NETWORK_SECONDS:
            outputs = network(images)
            batch_count += 1
        outputs[0].sum().item()
    return batch_count * MAX_BATCH_SIZE / (time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--model", default=str(TINY_WEIGHTS))
    parser.add_argument("--images", type=int, default=128, help="how many of the COCO photos to use")
    parser.add_argument("--copies", type=int, default=10, help="passes over them in the timed run")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    model = with_tile_count(load_model(DetectorConfig(arguments.model)), 1)
    paths = [
        COCO128_IMAGE_DIRECTORY / name for name in find_images(COCO128_IMAGE_DIRECTORY)[: arguments.images]
    ]
    cpu_backend = create_float_backend(model, "cpu", full_precision=True, stream_count=2)
    with closing(assemble_detector(model, cpu_backend)) as detector:
        expected = detect_files(detector, paths, CANDIDATE_SCORE_THRESHOLD, iou_threshold=1)
    batch_sizes = Counter[int]()
    predict_batch = TorchBackend.predict_batch

    def count_batch(backend: TorchBackend, requests: Any) -> Any:
        batch_sizes[len(requests)] += 1
        return predict_batch(backend, requests)

    for full_precision in (True, False):
        with patch.object(TorchBackend, "predict_batch", count_batch):
            backend = TorchBackend(model, arguments.device, full_precision)
        with closing(assemble_detector(model, backend)) as detector:
            start_time = time.perf_counter()
            actual = detect_files(detector, paths, CANDIDATE_SCORE_THRESHOLD, iou_threshold=1)
            seconds = time.perf_counter() - start_time
            print(f"{detector.info.runtime_description}, first pass in {seconds:.1f} s")
            print("  against CPU fp32:", measure_agreement(expected, actual))
            for name, source_paths in (("mixed sizes", paths), ("one size", paths[:1] * len(paths))):
                timed_paths = source_paths * arguments.copies
                detect_files(detector, timed_paths, 0.25, 0.45)
                batch_sizes.clear()
                start_time = time.perf_counter()
                detect_files(detector, timed_paths, 0.25, 0.45)
                rate = len(timed_paths) / (time.perf_counter() - start_time)
                print(f"  {name}: {rate:.0f} images/s, batches by size {sorted(batch_sizes.items())}")
    network_rate = measure_network_rate(model, arguments.device)
    print(f"Network alone: {network_rate:.0f} images/s, of which detection reaches {rate / network_rate:.0%}")


if __name__ == "__main__":
    main()
