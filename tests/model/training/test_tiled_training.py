"""Training on images whose objects are too small to detect at the network's input size."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from model.boxes import Boxes
from model.evaluation.metrics import compute_metrics
from model.images import read_image
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.nms import non_max_suppression
from model.training.data.sample import TrainingSample
from model.training.data.snapshot import create_snapshot_from_samples
from model.training.events import StartEvent
from model.training.options import TrainingOptions
from model.training.train import train


@pytest.fixture
def samples(tmp_path):
    """Images 448 px wide with 16 px squares, which are 2 px at the toy model's input size."""
    rng = np.random.default_rng(0)
    samples = []
    for index in range(6):
        image = Image.fromarray(rng.integers(90, 170, (12, 16, 3), np.uint8)).resize((448, 336))
        cells = np.column_stack(np.divmod(rng.permutation(48)[:20], 6))
        top_left = cells * 56 + rng.integers(0, 36, cells.shape)
        for left, top in top_left.tolist():
            ImageDraw.Draw(image).rectangle((left, top, left + 15, top + 15), (220, 40, 40))
        path = tmp_path / f"{index}.png"
        image.save(path)
        boxes = Boxes.from_arrays(np.hstack([top_left, top_left + 16]))
        samples.append(TrainingSample(path.name, path, image.size, boxes))
    return samples


def test_model_trained_with_tiling_uses_tiling_by_default(toy_config, samples, tmp_path):
    output_path = tmp_path / "tiled.safetensors"
    base_model = DetectorConfig(toy_config.source, input_size=64, tile_count=8, device="cpu")
    snapshot = create_snapshot_from_samples(["red"], samples[:4], samples[4:5])
    events = []
    result = train(snapshot, TrainingOptions(output_path, base_model, epochs=8), events.append)
    start_event = next(event for event in events if isinstance(event, StartEvent))
    assert start_event.input_description == "64 px, 8 tiles across"
    assert result.epochs == pytest.approx(8, abs=0.1)

    def compute_map50(sample, tile_count):
        config = DetectorConfig(str(output_path), tile_count=tile_count, device="cpu", precision="fp32")
        candidates = load_detector(config).detect_candidates(read_image(sample.path, 64))
        detections = non_max_suppression(candidates, score_threshold=0.005, iou_threshold=0.45)
        return compute_metrics([sample.boxes], [detections], 1).map50

    assert compute_map50(samples[4], tile_count=None) == pytest.approx(result.after.map50, abs=0.03)
    assert compute_map50(samples[5], tile_count=None) > 0.7
    assert compute_map50(samples[5], tile_count=1) < 0.1
