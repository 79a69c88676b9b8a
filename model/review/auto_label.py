"""Auto-labeling: accepting a model's predictions in many images as one undo step."""

from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.data.types import LabelState
from model.errors import BoxwrightError, FileError, ProgressCallback, check_cancelled, ignore_progress
from model.evaluation.batch_prediction import predict_images
from model.evaluation.matching import BatchedBoxes
from model.files import FileSignature, get_file_signature, try_get_file_signature
from model.inference.detector import Detector
from model.inference.nms import compute_keep_mask
from model.iou_thresholds import SAME_OBJECT_IOU
from model.review.label_priors import LabelPriors
from model.review.proposals import (
    StackedClasses,
    compute_label_iou,
    find_competing_pairs,
    get_dismissed_mask,
    group_by_object,
    map_model_classes,
    resolve_classes,
)

MIN_SCORE_THRESHOLD = 0.1
# Formats that store integer coordinates cannot represent a thinner box.
_MIN_BOX_SIDE_PIXELS = 2
# A small array costs several times its data in overhead, so per-image results are concatenated in chunks.
_IMAGES_PER_CHUNK = 1000


class AutoLabelOptions(NamedTuple):
    score_threshold: float
    class_ids: Collection[int]
    """Indices into `AutoLabelCandidates.classes`."""
    include_labeled: bool = False
    """Whether to add boxes to images that have manual labels but are not reviewed."""


@dataclass(frozen=True, eq=False)
class AutoLabelCandidates:
    """Every prediction that could be accepted, so that options can be previewed without inference."""

    images: Sequence[str]
    classes: Sequence[str]
    """The dataset's classes, followed by those that only the model has."""
    predictions: BatchedBoxes
    """By image, in descending order of score."""
    competing_pairs: NDArray[np.intp]
    """(2, pairs) the higher- and lower-scoring row of predictions that give one object different classes."""
    stacked_classes: StackedClasses
    is_labeled: NDArray[np.bool_]
    """(images,) whether each image has manual labels."""
    image_signatures: Sequence[FileSignature | None]
    """The signature of each image file before inference."""
    unreadable_count: int

    def select_predictions(self, options: AutoLabelOptions) -> BatchedBoxes:
        """Return the predictions that `options` accept, with only the best class of each object."""
        boxes = self.predictions.boxes
        is_selected_class = np.zeros(len(self.classes), bool)
        is_selected_class[list(options.class_ids)] = True
        is_eligible_image = options.include_labeled | ~self.is_labeled
        is_selected = (
            (boxes.scores >= options.score_threshold)
            & is_selected_class[boxes.class_ids]
            & is_eligible_image[self.predictions.image_indices]
        )
        higher, lower = self.competing_pairs[:, is_selected[self.competing_pairs].all(axis=0)]
        return self.predictions[np.flatnonzero(is_selected & compute_keep_mask(len(boxes), higher, lower))]


def find_auto_label_candidates(
    dataset: Dataset,
    image_ids: Sequence[str],
    detector: Detector,
    progress: ProgressCallback = ignore_progress,
) -> AutoLabelCandidates:
    """Run `detector` on `image_ids`, except reviewed and background images. The dataset is not changed."""
    stacked_classes = LabelPriors.from_dataset(dataset, progress).stacked_classes
    image_ids = [image_id for image_id in image_ids if _is_eligible(dataset, image_id, include_labeled=True)]
    classes, class_id_map = map_model_classes(dataset, detector.info.classes)
    signatures = []
    for image_id in image_ids:
        check_cancelled(progress)
        signatures.append(try_get_file_signature(dataset.get_image_path(image_id)))
    is_labeled = np.zeros(len(image_ids), bool)
    chunks = [BatchedBoxes.from_images([])]
    unmerged: list[BatchedBoxes] = []
    competing_pairs = [np.zeros((2, 0), np.intp)]
    box_count = 0
    unreadable_count = 0
    with closing(predict_images(detector, map(dataset.get_image_path, image_ids))) as results:
        for image_index, (image_id, result) in enumerate(zip(image_ids, results, strict=True)):
            progress(image_index, len(image_ids))
            try:
                if isinstance(result, FileError):
                    raise result
                boxes = result[(result.scores >= MIN_SCORE_THRESHOLD) & (class_id_map[result.class_ids] >= 0)]
                boxes = boxes[np.argsort(-boxes.scores, kind="stable")]
                boxes = boxes.replace(class_ids=class_id_map[boxes.class_ids])
                boxes = _select_new_objects(dataset, image_id, boxes, classes, stacked_classes)
            except FileError:
                unreadable_count += 1
                continue
            is_labeled[image_index] = not _is_eligible(dataset, image_id, include_labeled=False)
            if (pairs := np.array(find_competing_pairs(boxes, stacked_classes))).size:
                competing_pairs.append(pairs + box_count)
            box_count += len(boxes)
            unmerged.append(BatchedBoxes(boxes, np.full(len(boxes), image_index)))
            if len(unmerged) == _IMAGES_PER_CHUNK:
                chunks.append(BatchedBoxes.concatenate(unmerged))
                unmerged = []
    return AutoLabelCandidates(
        images=image_ids,
        classes=classes,
        predictions=BatchedBoxes.concatenate(chunks + unmerged),
        competing_pairs=np.hstack(competing_pairs),
        stacked_classes=stacked_classes,
        is_labeled=is_labeled,
        image_signatures=signatures,
        unreadable_count=unreadable_count,
    )


def apply_auto_labels(
    dataset: Dataset,
    editor: DatasetEditor,
    candidates: AutoLabelCandidates,
    options: AutoLabelOptions,
    progress: ProgressCallback = ignore_progress,
) -> ChangeEvent | None:
    """Add the selected predictions atomically, and return the undo step, or None if nothing was added.

    Manual edits made after `candidates` was computed take precedence.
    """
    selected = candidates.select_predictions(options)
    image_indices, starts, counts = np.unique(selected.image_indices, return_index=True, return_counts=True)
    has_changed = False
    with editor.group_edits("Auto-label"):
        for position, (image_index, start, count) in enumerate(
            zip(image_indices, starts, counts, strict=True)
        ):
            progress(position, len(image_indices))
            image_id = candidates.images[image_index]
            if (
                get_file_signature(dataset.get_image_path(image_id))
                != candidates.image_signatures[image_index]
            ):
                raise BoxwrightError(f"{image_id} has changed since the preview, so nothing was accepted")
            # This loads the labels, which refreshes the summary that `_is_eligible` reads.
            boxes = selected.boxes[start : start + count]
            boxes = _select_new_objects(
                dataset, image_id, boxes, candidates.classes, candidates.stacked_classes
            )
            if len(boxes) and _is_eligible(dataset, image_id, include_labeled=options.include_labeled):
                editor.add_model_boxes(image_id, resolve_classes(dataset, editor, boxes, candidates.classes))
                has_changed = True
    return editor.next_undo if has_changed else None


def _is_eligible(dataset: Dataset, image_id: str, *, include_labeled: bool) -> bool:
    summary = dataset.get_summary(image_id)
    if summary is None or summary.is_reviewed or dataset.storage.get_edit_error(image_id):
        return False
    if summary.state == LabelState.LABELED:
        return include_labeled or summary.is_model_labeled
    return summary.state == LabelState.UNLABELED


def _select_new_objects(
    dataset: Dataset,
    image_id: str,
    predictions: Boxes,
    classes: Sequence[str],
    stacked_classes: StackedClasses,
) -> Boxes:
    """Drop the predictions that are too thin, or whose object was dismissed or has a label."""
    labels = dataset.get_labels(image_id).boxes
    is_dismissed = get_dismissed_mask(predictions, classes, dataset.get_dismissed_predictions(image_id))
    if is_dismissed.any():
        is_dismissed |= is_dismissed[group_by_object(predictions, stacked_classes)]
    overlaps_label = (compute_label_iou(predictions, labels, stacked_classes) >= SAME_OBJECT_IOU).any(axis=1)
    is_too_thin = (predictions.xyxy[:, 2:] - predictions.xyxy[:, :2] < _MIN_BOX_SIDE_PIXELS).any(axis=1)
    return predictions[np.flatnonzero(~is_dismissed & ~overlaps_label & ~is_too_thin)]
