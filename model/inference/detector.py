"""The interface that every kind of model implements for inference."""

import hashlib
from typing import Protocol, runtime_checkable

import msgspec

from model.boxes import Boxes
from model.images import DecodedImage
from model.inference.config import DetectorInfo

MIN_CANDIDATE_SCORE = 0.005
THROUGHPUT_STREAM_COUNT = 2
"""The number of images that a detector in throughput mode processes concurrently."""


@runtime_checkable
class Detector(Protocol):
    """A loaded model. `detect_candidates` must be thread-safe."""

    info: DetectorInfo

    def detect_candidates(self, image: DecodedImage, score_threshold: float = MIN_CANDIDATE_SCORE) -> Boxes:
        """Return the boxes scoring at least `score_threshold`, before NMS, sorted by descending score.

        Coordinates are in pixels of `image.size`, even if `image.pixels` is downscaled.
        """

    def close(self) -> None:
        """Release the model's memory."""


def compute_fingerprint(*parts: object) -> str:
    """Return the SHA-256 of the JSON-encodable values that determine a detector's output."""
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()
