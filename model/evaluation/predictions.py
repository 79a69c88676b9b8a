"""One detector's predictions for a dataset, and the mapping from its classes to the dataset's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from model.boxes import Boxes
from model.class_names import format_name_list, match_class_ids
from model.evaluation.matching import NO_MATCH
from model.evaluation.subset import ClassNameTranslator
from model.inference.config import DetectorInfo
from model.inference.nms import non_max_suppression
from model.iou_thresholds import DEFAULT_NMS_IOU

# Evaluation uses fixed thresholds, so that the window's sliders never change mAP.
EVALUATION_SCORE_THRESHOLD = 0.005
EVALUATION_NMS_IOU = DEFAULT_NMS_IOU

type ClassMapping = Mapping[str, str | None]
"""The user's overrides: a model's class name to a dataset's class name, or to `None` to exclude it."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """The boxes that a model or a predictions file gives for a dataset's images."""

    name: str
    classes: tuple[str, ...]
    boxes: Mapping[str, Boxes]
    """By image id, with class ids that index `classes`. A missing image has no predictions."""
    info: DetectorInfo | None = None
    """`None` for a predictions file."""
    unmatched_images: Sequence[str] = ()
    """The names in a predictions file that match no image of the dataset."""

    @property
    def unmatched_image_warning(self) -> str:
        if not self.unmatched_images:
            return ""
        return (
            f"In {self.name} but not in the dataset, so skipped: {format_name_list(self.unmatched_images)}."
        )

    def build_class_id_map(
        self,
        dataset_classes: Sequence[str],
        class_mapping: ClassMapping,
        translate_class_names: ClassNameTranslator = list,
    ) -> list[int]:
        """Return, for each of the detector's classes, its index in the dataset's, or `NO_MATCH`.

        Classes match by name, after `translate_class_names`, unless `class_mapping` overrides that. An
        override whose target is not in the dataset is ignored.
        """
        target_ids = _match_optional_names(list(class_mapping.values()), dataset_classes)
        overrides = {
            source: target
            for (source, target), class_id in zip(class_mapping.items(), target_ids, strict=True)
            if target is None or class_id != NO_MATCH
        }
        override_targets = list(overrides.values())
        override_indices = match_class_ids(self.classes, list(overrides))
        target_names = [
            name if index == NO_MATCH else override_targets[index]
            for name, index in zip(translate_class_names(self.classes), override_indices, strict=True)
        ]
        return _match_optional_names(target_names, dataset_classes)

    def remap_classes(self, image_ids: Sequence[str], class_id_map: Sequence[int]) -> list[Boxes]:
        """Return each image's boxes with their class ids mapped, dropping those mapped to `NO_MATCH`."""
        lookup = np.array(class_id_map, np.int64)
        merged_class_ids = np.flatnonzero(np.bincount(lookup[lookup != NO_MATCH]) > 1)
        no_boxes = Boxes.from_arrays()
        boxes_per_image = []
        for image_id in image_ids:
            source = self.boxes.get(image_id, no_boxes)
            boxes = Boxes(source.xyxy, lookup[source.class_ids], source.scores, source.flags, source.ids)
            if len(merged_class_ids):
                # Repeat NMS: one object detected as both car and truck is one vehicle, not a duplicate.
                is_merged = np.isin(boxes.class_ids, merged_class_ids)
                merged = non_max_suppression(
                    boxes[is_merged], score_threshold=0, iou_threshold=EVALUATION_NMS_IOU
                )
                boxes = Boxes.concatenate([boxes[~is_merged], merged])
            boxes_per_image.append(boxes[boxes.class_ids != NO_MATCH])
        return boxes_per_image


def _match_optional_names(names: Sequence[str | None], classes: Sequence[str]) -> list[int]:
    """Return each name's index in `classes`, or `NO_MATCH` if it is `None` or matches none."""
    class_ids = match_class_ids([name or "" for name in names], classes)
    return [NO_MATCH if name is None else class_id for name, class_id in zip(names, class_ids, strict=True)]
