"""A `Detector` that replays stored predictions, so that a file can stand in for a model."""

import uuid
from pathlib import Path

import numpy as np

from model.boxes import Boxes, Size, box_area, clip_boxes_to_image
from model.errors import FileError
from model.evaluation.predictions import Predictions
from model.images import DecodedImage, read_image_header
from model.inference.config import Capabilities, DetectorConfig, DetectorInfo
from model.inference.detector import MIN_CANDIDATE_SCORE

_CAPABILITIES = Capabilities(
    can_train=False, can_export=False, can_quantize=False, can_tile=False, can_resize=False, needs_nms=False
)


class StoredDetector:
    """Looks boxes up by an image's path. Other images and video frames have none."""

    def __init__(self, predictions: Predictions, dataset_root: Path) -> None:
        self.predictions = predictions
        self.info = DetectorInfo(
            name=predictions.name,
            classes=predictions.classes,
            input_size=0,
            device="",
            precision="",
            fingerprint=uuid.uuid4().hex,
            capabilities=_CAPABILITIES,
        )
        self._boxes_by_path = {dataset_root / key: boxes for key, boxes in predictions.boxes.items()}

    def create_config(self, path: Path) -> DetectorConfig:
        """Return the config for which `load_detector` returns this detector, whose file is `path`."""
        return DetectorConfig(source=str(path), stored_detector=self)

    def detect_candidates(self, image: DecodedImage, score_threshold: float = MIN_CANDIDATE_SCORE) -> Boxes:
        boxes = self._get_clipped_boxes(image.path, image.size)
        return boxes[boxes.scores >= score_threshold]

    def read_boxes(self, path: Path) -> Boxes | FileError:
        """Return an image's boxes or its read error, without decoding its pixels."""
        try:
            return self._get_clipped_boxes(path, read_image_header(path).size)
        except FileError as error:
            return error

    def close(self) -> None:
        """Do nothing: the window and its jobs share one instance."""

    def _get_clipped_boxes(self, path: Path | None, size: Size) -> Boxes:
        boxes = (path and self._boxes_by_path.get(path)) or Boxes.from_arrays()
        boxes = boxes.replace(xyxy=clip_boxes_to_image(boxes.xyxy, size))
        boxes = boxes[box_area(boxes.xyxy) > 0]
        return boxes[np.argsort(-boxes.scores, kind="stable")]
