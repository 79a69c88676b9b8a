"""Simulates labeling an unlabeled dataset, with the ground truth as the annotator."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from model.boxes import NO_ID
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.inference.config import DetectorConfig
from model.training.data.sample import TrainingSample
from model.training.data.snapshot import create_snapshot
from model.training.events import TrainingResult
from model.training.options import TrainingOptions
from model.training.train import train

_INITIAL_SCORE_THRESHOLD = 0.25
_SAVE_TIMEOUT_SECONDS = 30


class LabelingSimulation:
    """A copy of `samples` without labels, which is edited and trained on in the same way as in the window."""

    def __init__(
        self, root: Path, samples: Sequence[TrainingSample], class_names: Sequence[str], base_model: str
    ) -> None:
        (root / "images").mkdir(parents=True)
        samples_by_file_name = {sample.path.name: sample for sample in samples}
        for file_name, sample in samples_by_file_name.items():
            shutil.copyfile(sample.path, root / "images" / file_name)
        (root / "classes.txt").write_text("\n".join(class_names))
        self.dataset = open_dataset(root)
        self.ground_truth = {
            image_id: samples_by_file_name[Path(image_id).name].boxes for image_id in self.dataset.images
        }
        self.labeled_image_ids: list[str] = []
        self.detector_config = DetectorConfig(base_model)
        self.score_threshold = _INITIAL_SCORE_THRESHOLD
        self._editor = DatasetEditor(self.dataset, lambda _: None)

    @property
    def is_complete(self) -> bool:
        return len(self.labeled_image_ids) == len(self.dataset.images)

    def label_image(self, image_id: str) -> None:
        if len(boxes := self.ground_truth[image_id]):
            self._editor.set_boxes(image_id, boxes.replace(ids=NO_ID), "Label")
        else:
            self._editor.mark_as_background(image_id)
        self.labeled_image_ids.append(image_id)

    def train_model(self, seconds: float, images_per_second: float | None, seed: int) -> TrainingResult:
        """Fine-tune the current model, and switch to the result if its validation score is higher.

        With `images_per_second`, the budget is the epoch count that a machine of that speed would reach.
        """
        snapshot = create_snapshot(self.dataset)
        epochs = (
            math.ceil(seconds * images_per_second / len(snapshot.training)) if images_per_second else None
        )
        checkpoint = self.dataset.root / f"after-{len(self.labeled_image_ids)}.safetensors"
        result = train(snapshot, TrainingOptions(checkpoint, self.detector_config, seconds, epochs, seed))
        if result.has_improved:
            self.detector_config = DetectorConfig(str(checkpoint))
            self.score_threshold = round(result.after.best_threshold, 2)
        return result

    def close(self) -> None:
        self._editor.close(_SAVE_TIMEOUT_SECONDS)
