"""YOLOv3 detection on ONNX Runtime: the baseline of the inference benchmarks.

    python onnx_runtime.py MODEL_DIRECTORY [SOURCE]

MODEL_DIRECTORY holds `model.onnx` and `model.json`. With SOURCE, an image directory or a video, the script
does the work of `boxwright detect --json`. Without it, each line on standard input requests one timed pass
over `frames.npy`.
"""

import json
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from queue import Queue
from threading import Thread
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

SCORE_THRESHOLD = 0.25
IOU_THRESHOLD = 0.45
INPUT_SIZE = 416
STRIDE = 32
_OBJECTNESS_LOGIT_THRESHOLD = math.log(SCORE_THRESHOLD / (1 - SCORE_THRESHOLD))
_PREFETCH_FRAME_COUNT = 4

type Array = NDArray[Any]


class ModelConfig(NamedTuple):
    input_size: int
    anchors: list[Array]
    """For each head, (anchors, 2) in pixels."""
    scales_xy: list[float]


def detect_objects(session: Any, frame: Array, model: ModelConfig) -> tuple[float, Array]:
    """Detect objects in an (H, W, 3) RGB frame.

    Returns the seconds spent in the network, and (N, 6) rows of left, top, width, height, score and class id.
    Only cells whose objectness reaches the score threshold are decoded.
    """
    scale = model.input_size / max(frame.shape)
    resized = cv2.resize(frame, None, fx=scale, fy=scale)
    resized_height, resized_width = resized.shape[:2]
    height = resized_height + -resized_height % STRIDE
    width = resized_width + -resized_width % STRIDE
    top = (height - resized_height) // 2
    left = (width - resized_width) // 2
    blob = np.full((1, 3, height, width), 0.5, np.float32)
    for plane, channel in zip(blob[0], cv2.split(resized), strict=True):
        content = plane[top : top + resized_height, left : left + resized_width]
        np.multiply(channel, np.float32(1 / 255), out=content)
    inputs = {session.get_inputs()[0].name: blob}

    start_time = time.perf_counter()
    outputs = session.run(None, inputs)
    network_seconds = time.perf_counter() - start_time

    candidates_per_head = []
    for output, head_anchors, scale_xy in zip(outputs, model.anchors, model.scales_xy, strict=True):
        output = output.reshape(len(head_anchors), -1, *output.shape[2:])
        anchor_indices, rows, columns = np.nonzero(output[:, 4] >= _OBJECTNESS_LOGIT_THRESHOLD)
        logits = output[anchor_indices, :, rows, columns]
        probabilities = 1 / (1 + np.exp(-logits))
        scores = probabilities[:, 5:] * probabilities[:, 4:5]
        box_indices, class_ids = np.nonzero(scores >= SCORE_THRESHOLD)
        cell_size = width / output.shape[3]
        offsets = (probabilities[:, :2] - 0.5) * scale_xy + 0.5
        centers = (np.stack([columns, rows], axis=1) + offsets) * cell_size - (left, top)
        sizes = head_anchors[anchor_indices] * np.exp(logits[:, 2:4])
        xywh = np.hstack([centers - sizes / 2, sizes])[box_indices] / scale
        candidates_per_head.append(np.column_stack([xywh, scores[box_indices, class_ids], class_ids]))
    boxes: Any = np.concatenate(candidates_per_head)
    if len(boxes):
        class_ids = boxes[:, 5].astype(np.int32)
        boxes = boxes[cv2.dnn.NMSBoxesBatched(boxes[:, :4], boxes[:, 4], class_ids, 0, IOU_THRESHOLD)]
    return network_seconds, boxes


def decode_frames(source: Path) -> Iterator[Array]:
    """Yield each JPEG in a directory, or each frame of a video, as RGB."""
    if source.is_dir():
        images: Any = (cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(source.rglob("*.jpg")))
        yield from images
    else:
        capture = cv2.VideoCapture(str(source))
        while capture.grab():
            yield cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)


def print_detections(session: Any, model: ModelConfig, source: Path) -> None:
    """Print one line of JSON per frame. Frames are decoded ahead on another thread, as in Boxwright."""
    frames: Queue[Array | None] = Queue(_PREFETCH_FRAME_COUNT)

    def prefetch_frames() -> None:
        for frame in decode_frames(source):
            frames.put(frame)
        frames.put(None)

    Thread(target=prefetch_frames).start()
    while (frame := frames.get()) is not None:
        _, rows = detect_objects(session, frame, model)
        boxes = [
            {"class_id": int(class_id), "score": score, "xyxy": [left, top, left + width, top + height]}
            for left, top, width, height, score, class_id in rows.round(2).tolist()
        ]
        print(json.dumps({"size": frame.shape[1::-1], "boxes": boxes}))


def serve_timed_passes(session: Any, model: ModelConfig, frames: Array) -> None:
    """For each line on standard input, print each frame's total seconds, network seconds and box count."""
    for _ in sys.stdin:
        timings = []
        for frame in frames:
            start_time = time.perf_counter()
            network_seconds, boxes = detect_objects(session, frame, model)
            timings.append((time.perf_counter() - start_time, network_seconds, len(boxes)))
        print(json.dumps(timings), flush=True)


def main() -> None:
    # Imported here because Boxwright's environment, which lacks it, imports this module's thresholds.
    import onnxruntime  # type: ignore[import-not-found]

    model_directory, *sources = map(Path, sys.argv[1:])
    options = onnxruntime.SessionOptions()
    if sources:
        # Spinning threads would take the cores from decoding.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model_directory / "model.onnx", options)
    input_size, anchors, scales_xy = json.loads((model_directory / "model.json").read_text())
    model = ModelConfig(input_size, list(map(np.array, anchors)), scales_xy)
    # OpenCV's threads would compete with the runtime's.
    cv2.setNumThreads(1)
    if sources:
        print_detections(session, model, sources[0])
    else:
        serve_timed_passes(session, model, np.load(model_directory / "frames.npy"))


if __name__ == "__main__":
    main()
