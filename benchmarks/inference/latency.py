"""Measures latency from frame in to boxes out, against ONNX Runtime fp32 on the same input shape.

python -m benchmarks.inference.latency --baseline-python ENV/bin/python [--model yolov3]

ONEDNN_MAX_CPU_ISA=AVX2 in the environment limits Boxwright to AVX2. ONNX Runtime has no such setting.
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

import torch

from benchmarks.baselines.onnx_runtime import INPUT_SIZE, STRIDE
from benchmarks.common.paths import TINY_WEIGHTS
from benchmarks.inference.frame_timing import (
    FRAME_SIZE,
    WARM_UP_PASS_COUNT,
    FrameTiming,
    load_frames,
    measure_detector_pass,
)
from benchmarks.inference.onnx_baseline import BASELINE_NAME, start_baseline
from model.images import DecodedImage
from model.inference.backends.openvino_graph import OpenVinoGraph
from model.inference.backends.selection import create_openvino_backend
from model.inference.config import DetectorConfig
from model.inference.detector import Detector
from model.inference.letterbox import Letterbox
from model.inference.loading import load_model
from model.inference.quantization.activation_statistics import collect_activation_statistics
from model.inference.quantization.int8_graph import Int8Graph
from model.inference.yolo_detector import YoloDetector
from model.network.architectures import COCO_CLASSES, build_yolov3
from model.network.layers import BOX_FIELD_COUNT, Head
from model.network.model import Model, Preprocessing
from model.network.torch_module import Network
from model.network.weights import get_weight_key

ROUND_COUNTS = {"yolov3-tiny": 16, "yolov3": 3}
_CALIBRATION_FRAME_COUNT = 8
_LOW_CANDIDATE_THRESHOLD = 0.005
_OBJECTNESS_BIAS = -8


def create_random_yolov3() -> Model:
    """Return YOLOv3 with seeded random weights, biased to give as few candidates as a trained network."""
    layers = build_yolov3()
    torch.manual_seed(0)
    weights = Network(layers, {}).get_weights()
    for index, layer in enumerate(layers):
        if isinstance(layer, Head):
            bias = weights[get_weight_key(index - 1, "conv.bias")]
            bias[BOX_FIELD_COUNT - 1 :: BOX_FIELD_COUNT + layer.class_count] = _OBJECTNESS_BIAS
    return Model(
        "YOLOv3, random weights", layers, weights, COCO_CLASSES, Preprocessing(INPUT_SIZE, INPUT_SIZE), ""
    )


def create_detectors(model: Model, frames: list[DecodedImage], letterbox: Letterbox) -> dict[str, Detector]:
    """Return a floating-point and an int8 detector, keyed by precision."""
    # No int8 accuracy check: random weights detect nothing, and calibration does not affect speed.
    calibration_inputs = [letterbox.apply(frame.pixels) for frame in frames[:_CALIBRATION_FRAME_COUNT]]
    activation_statistics = collect_activation_statistics(model, calibration_inputs)
    graphs = (OpenVinoGraph(model, full_precision=False), Int8Graph(model, activation_statistics))
    shape = calibration_inputs[0].shape
    return {
        graph.precision: YoloDetector(model, create_openvino_backend(model, graph, 1, shape))
        for graph in graphs
    }


def print_results(model: Model, timings: dict[str, list[FrameTiming]], frame_count: int) -> None:
    medians = {
        name: statistics.median(timing.seconds for timing in timings[name]) for name in sorted(timings)
    }
    print(f"{model.name}: medians of {len(timings[BASELINE_NAME])} frames")
    for name, seconds in medians.items():
        box_count = sum(timing.box_count for timing in timings[name][:frame_count])
        speedup = medians[BASELINE_NAME] / seconds
        print(f"{name:42}{seconds * 1000:8.2f} ms{speedup:7.2f}×{box_count:5} boxes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline-python", type=Path, required=True, help="a Python with ONNX Runtime")
    parser.add_argument("--model", choices=ROUND_COUNTS, default="yolov3-tiny")
    arguments = parser.parse_args()
    model = (
        create_random_yolov3()
        if arguments.model == "yolov3"
        else load_model(DetectorConfig(str(TINY_WEIGHTS)))
    )
    frames = load_frames()
    letterbox = Letterbox.from_image_size(FRAME_SIZE, model.preprocessing, STRIDE)
    detectors = create_detectors(model, frames, letterbox)
    timings: defaultdict[str, list[FrameTiming]] = defaultdict(list)
    with start_baseline(
        arguments.baseline_python, model, frames, letterbox.input_size
    ) as measure_baseline_pass:
        measure_baseline_pass()
        for detector in detectors.values():
            measure_detector_pass(detector, frames * WARM_UP_PASS_COUNT)
        # Interleaved, so that a change in machine load affects both sides.
        for _ in range(ROUND_COUNTS[arguments.model]):
            for seconds, network_seconds, box_count in measure_baseline_pass():
                timings[BASELINE_NAME].append(FrameTiming(seconds, box_count))
                timings[f"{BASELINE_NAME}, network only"].append(FrameTiming(network_seconds, box_count))
            for precision, detector in detectors.items():
                name = f"Boxwright {precision}"
                timings[name] += measure_detector_pass(detector, frames)
                timings[f"{name}, candidates down to {_LOW_CANDIDATE_THRESHOLD}"] += measure_detector_pass(
                    detector, frames, _LOW_CANDIDATE_THRESHOLD
                )
    print_results(model, timings, len(frames))


if __name__ == "__main__":
    main()
