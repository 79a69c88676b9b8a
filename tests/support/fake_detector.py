"""A `Detector` that returns scripted boxes, for tests that need no network."""

from model.boxes import Boxes
from model.inference.config import DetectorInfo


class FakeDetector:
    """Returns `predict`, which is either fixed `Boxes` or a function from a `DecodedImage` to `Boxes`."""

    def __init__(self, classes, predict, *, name="fake", fingerprint=None, training_image_digests=()):
        self.info = DetectorInfo(
            name=name,
            classes=tuple(classes),
            input_size=64,
            device="CPU",
            precision="fp32",
            fingerprint=fingerprint or name,
            training_image_digests=frozenset(training_image_digests),
        )
        self.call_count = 0
        self.is_closed = False
        self._predict = predict

    def detect_candidates(self, image, score_threshold=0.005):
        self.call_count += 1
        return self._predict if isinstance(self._predict, Boxes) else self._predict(image)

    def close(self):
        self.is_closed = True
