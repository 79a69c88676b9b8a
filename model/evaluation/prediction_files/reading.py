"""The entry point for reading predictions in any supported format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from model.class_names import match_class_ids
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback, ignore_progress
from model.evaluation.matching import NO_MATCH
from model.evaluation.prediction_files.categories import resolve_class_names
from model.evaluation.prediction_files.coco import read_coco_results
from model.evaluation.prediction_files.json_lines import read_json_lines
from model.evaluation.prediction_files.records import MAX_FILE_BYTES, PredictionRecords, read_text
from model.evaluation.prediction_files.yolo import read_yolo_directory
from model.evaluation.predictions import Predictions
from model.evaluation.subset import ALL_SPLITS

PREDICTION_SUFFIXES = (".json", ".jsonl", ".ndjson", ".txt")


@dataclass(frozen=True)
class PredictionFile:
    """A detector's stored predictions, with the options that say how to interpret their category ids."""

    path: Path
    """A COCO results file, `detect --json` lines, or a directory of YOLO text files or any file in it."""
    class_names: Sequence[str] | None = None
    """The detector's classes in its own order, if it did not use the dataset's ids or order."""
    numbering: str | None = None
    """One of `CATEGORY_NUMBERINGS`."""

    def load_predictions(
        self, dataset: Dataset, split: str | None, progress: ProgressCallback = ignore_progress
    ) -> Predictions:
        """Read the predictions for an indexed `dataset`. Raise `FileError` for unknown or ambiguous ids."""
        split_images = {
            image_id
            for image_id in dataset.images
            if split in (None, ALL_SPLITS, dataset.get_split(image_id))
        }
        path, records = self._read_records(dataset, split_images, progress)
        if records.boxes and split_images.isdisjoint(records.boxes):
            raise FileError(path, f"none of its images is in the {split} split")
        names = resolve_class_names(
            path, dataset, records, class_names=self.class_names, numbering=self.numbering
        )
        # A class without predictions still counts as known to the detector.
        known_names = self.class_names or records.class_names or dataset.classes
        predicted_ids = set(match_class_ids(names, known_names)) - {NO_MATCH}
        other_names = [name for index, name in enumerate(known_names) if index not in predicted_ids]
        class_id_by_name = {name: index for index, name in enumerate(dict.fromkeys([*names, *other_names]))}
        class_id_map = np.array([class_id_by_name[name] for name in names], np.int64)
        return Predictions(
            name=path.absolute().name,
            classes=tuple(class_id_by_name),
            boxes={
                image_id: replace(boxes, class_ids=class_id_map[boxes.class_ids])
                for image_id, boxes in records.boxes.items()
            },
            unmatched_images=records.unmatched_names,
        )

    def _read_records(
        self, dataset: Dataset, split_images: set[str], progress: ProgressCallback
    ) -> tuple[Path, PredictionRecords]:
        """Return the file or directory that was read, and its records. The content decides the format."""
        directory = self.path
        if not self.path.is_dir():
            text = read_text(self.path, MAX_FILE_BYTES)
            first_character = text.lstrip()[:1]
            if first_character == "[":
                return self.path, read_coco_results(self.path, text, dataset, split_images, progress)
            if first_character == "{":
                return self.path, read_json_lines(self.path, text, dataset, split_images, progress)
            if self.path.suffix.lower() != ".txt":
                cause = (
                    "this is not a COCO results file, a YOLO text file or `boxwright detect --json` output"
                )
                raise FileError(self.path, cause)
            directory = self.path.parent
        return directory, read_yolo_directory(directory, dataset, split_images, progress)


def is_prediction_path(path: Path) -> bool:
    """Return whether `path` names predictions rather than a model, without reading it."""
    return path.suffix.lower() in PREDICTION_SUFFIXES or path.is_dir()
