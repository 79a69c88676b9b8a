"""Error counts, the confusion matrix and example boxes, at one score threshold and matching rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from model.boxes import NO_ID, Boxes, box_area, elementwise_iou
from model.evaluation.matching import NO_MATCH, BatchedBoxes, IndexArray, MatchType
from model.evaluation.metrics import DetectionMetrics

ERROR_TYPES = (
    MatchType.WRONG_CLASS,
    MatchType.LOCALIZATION_ERROR,
    MatchType.DUPLICATE,
    MatchType.FALSE_POSITIVE,
    MatchType.FALSE_NEGATIVE,
)
MAX_EXAMPLES = 10_000
"""An `ErrorExamples` holds at most this many predictions: those with the highest scores."""
BACKGROUND_CLASS = -1
"""The confusion matrix's class id for "no label" or "no prediction"."""

_NO_INDICES = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class ErrorExamples:
    """Boxes to inspect, each with its `MatchType`.

    False negatives are labels. The others are predictions, with ids below `NO_ID` that survive label edits.
    """

    batch: BatchedBoxes
    match_types: IndexArray

    def __len__(self) -> int:
        return len(self.match_types)

    def format_caption(self, index: int, classes: Sequence[str]) -> str:
        """Return an example's class name, followed by its score if it is a prediction."""
        boxes = self.batch.boxes
        name = classes[int(boxes.class_ids[index])]
        if self.match_types[index] == MatchType.FALSE_NEGATIVE:
            return name
        return f"{name} {boxes.scores[index]:.2f}"


@dataclass(frozen=True, eq=False)
class ErrorAnalysis:
    """A view of `metrics` that counts only the predictions whose score reaches `score_threshold`."""

    metrics: DetectionMetrics
    score_threshold: float
    rule_index: int = 0

    @cached_property
    def false_negative_indices(self) -> IndexArray:
        """The indices in `metrics.labels` of the unmatched labels."""
        matched_prediction = self._apply_score_threshold(
            self.metrics.matches.matched_prediction[self.rule_index]
        )
        return np.flatnonzero((matched_prediction == NO_MATCH) & (self.metrics.labels.boxes.flags == 0))

    @cached_property
    def counts(self) -> IndexArray:
        """Shape (classes, match types). Each box counts under its own class, whether predicted or labeled."""
        type_count = len(MatchType)
        class_count = self.metrics.class_count
        mask = self._score_mask
        flat_indices = self._predicted_class_ids[mask] * type_count + self._match_types[mask]
        counts = np.bincount(flat_indices, minlength=class_count * type_count).reshape(-1, type_count)
        counts[:, MatchType.FALSE_NEGATIVE] = np.bincount(
            self._false_negative_class_ids, minlength=len(counts)
        )
        return counts

    @cached_property
    def prediction_counts(self) -> IndexArray:
        """The number of predictions of each class, excluding ignored ones."""
        excluded_columns = [MatchType.IGNORED, MatchType.FALSE_NEGATIVE]
        counts: IndexArray = np.delete(self.counts, excluded_columns, axis=1).sum(axis=1)
        return counts

    @cached_property
    def confusion_cells(self) -> IndexArray:
        """The sparse confusion matrix, with shape (nonzero cells, 3): label class, predicted class, count.

        Each label and each prediction is counted once.
        """
        class_ids = np.arange(self.metrics.class_count)
        # Column 0 is the background, so that flat indices are non-negative.
        column_count = len(class_ids) + 1
        columns = self._confused_class_ids - BACKGROUND_CLASS
        flat_indices, false_negative_counts = np.unique(
            self._false_negative_class_ids * column_count + columns, return_counts=True
        )
        true_positive_counts = self.counts[:, MatchType.TRUE_POSITIVE]
        confused_counts = np.bincount(columns, minlength=column_count)[1:]
        background_counts = self.prediction_counts - true_positive_counts - confused_counts
        blocks = [
            (class_ids, class_ids, true_positive_counts),
            (
                flat_indices // column_count,
                flat_indices % column_count + BACKGROUND_CLASS,
                false_negative_counts,
            ),
            (np.full_like(class_ids, BACKGROUND_CLASS), class_ids, background_counts),
        ]
        cells = np.vstack([np.column_stack(block) for block in blocks])
        return cells[np.flatnonzero(cells[:, 2])]

    def compute_confusion_matrix(self, class_ids: Sequence[int]) -> IndexArray:
        """Return the dense matrix for `class_ids`, with labels in rows and predictions in columns.

        `class_ids` may include `BACKGROUND_CLASS`. An extra last row and column aggregate all other classes.
        """
        matrix_indices = np.full(self.metrics.class_count + 1, len(class_ids))
        matrix_indices[list(class_ids)] = np.arange(len(class_ids))
        label_class_ids, predicted_class_ids, counts = self.confusion_cells.T
        matrix = np.zeros((len(class_ids) + 1,) * 2, np.int64)
        np.add.at(matrix, (matrix_indices[label_class_ids], matrix_indices[predicted_class_ids]), counts)
        return matrix

    @cached_property
    def false_positives_per_image(self) -> IndexArray:
        """Counts the false positives of every type."""
        image_indices = self.metrics.predictions.image_indices[self._false_positive_mask]
        return np.bincount(image_indices, minlength=self.metrics.image_count)

    @cached_property
    def errors_per_image(self) -> IndexArray:
        """Counts false positives and false negatives."""
        image_indices = self.metrics.labels.image_indices[self.false_negative_indices]
        return self.false_positives_per_image + np.bincount(image_indices, minlength=self.metrics.image_count)

    def get_examples_by_type(
        self, match_type: MatchType | None, class_id: int | None = None
    ) -> ErrorExamples:
        """Return the boxes of `match_type`, or all errors for `None`, optionally for one class."""
        if match_type is None:
            prediction_mask = self._false_positive_mask
        else:
            prediction_mask = self._score_mask & (self._match_types == match_type.value)
        includes_labels = match_type in (None, MatchType.FALSE_NEGATIVE)
        label_indices = self.false_negative_indices if includes_labels else _NO_INDICES
        if class_id is not None:
            prediction_mask = prediction_mask & (self._predicted_class_ids == class_id)
            label_indices = label_indices[self.metrics.labels.boxes.class_ids[label_indices] == class_id]
        return self._build_examples(np.flatnonzero(prediction_mask), label_indices)

    def get_examples_in_cell(self, label_class_id: int, predicted_class_id: int) -> ErrorExamples:
        """Return the boxes that one cell of the confusion matrix counts."""
        if label_class_id == predicted_class_id != BACKGROUND_CLASS:
            return self.get_examples_by_type(MatchType.TRUE_POSITIVE, label_class_id)
        is_in_column = self._confused_class_ids == predicted_class_id
        if label_class_id == BACKGROUND_CLASS:
            mask = self._false_positive_mask & (self._predicted_class_ids == predicted_class_id)
            prediction_indices = np.setdiff1d(np.flatnonzero(mask), self._confused_predictions[is_in_column])
            return self._build_examples(prediction_indices, _NO_INDICES)
        is_in_cell = is_in_column & (self._false_negative_class_ids == label_class_id)
        if predicted_class_id == BACKGROUND_CLASS:
            return self._build_examples(_NO_INDICES, self.false_negative_indices[is_in_cell])
        return self._build_examples(self._confused_predictions[is_in_cell], _NO_INDICES)

    def get_examples_in_image(self, image_index: int) -> ErrorExamples:
        """Return an image's predictions that reach the threshold, and its false negatives."""
        prediction_indices = self.metrics.get_prediction_indices(image_index)
        label_indices = self.false_negative_indices
        return self._build_examples(
            prediction_indices[self._score_mask[prediction_indices]],
            label_indices[self.metrics.labels.image_indices[label_indices] == image_index],
        )

    def find_related_label(self, examples: ErrorExamples, index: int) -> Boxes:
        """Return the label that explains an example's match type, as `Boxes` with one row or none."""
        match_type = examples.match_types[index]
        if match_type in (MatchType.FALSE_POSITIVE, MatchType.FALSE_NEGATIVE):
            return Boxes.from_arrays()
        prediction = examples.batch.boxes[[index]]
        labels = self.metrics.labels.boxes[self.metrics.get_label_slice(examples.batch.image_indices[index])]
        labels = labels[labels.flags == 0]
        if match_type == MatchType.WRONG_CLASS:
            labels = labels[labels.class_ids != prediction.class_ids]
        elif match_type != MatchType.DUPLICATE:
            labels = labels[labels.class_ids == prediction.class_ids]
        if not len(labels):
            return Boxes.from_arrays()
        return labels[[int(elementwise_iou(prediction.xyxy, labels.xyxy).argmax())]]

    def _build_examples(self, prediction_indices: IndexArray, label_indices: IndexArray) -> ErrorExamples:
        """Sort predictions by descending score and labels by descending area.

        That puts first the examples most likely to reveal a labeling error.
        """
        scores = self.metrics.predictions.boxes.scores[prediction_indices]
        if len(scores) > MAX_EXAMPLES:
            top_indices = np.sort(np.argpartition(-scores, MAX_EXAMPLES)[:MAX_EXAMPLES])
            prediction_indices = prediction_indices[top_indices]
            scores = scores[top_indices]
        prediction_indices = prediction_indices[np.argsort(-scores, kind="stable")]
        label_areas = box_area(self.metrics.labels.boxes.xyxy[label_indices])
        label_indices = label_indices[np.argsort(-label_areas, kind="stable")]
        predictions = self.metrics.predictions[prediction_indices]
        boxes_with_ids = predictions.boxes.replace(ids=NO_ID - 1 - prediction_indices)
        batch = BatchedBoxes.concatenate(
            [BatchedBoxes(boxes_with_ids, predictions.image_indices), self.metrics.labels[label_indices]]
        )
        label_types = np.full(len(label_indices), MatchType.FALSE_NEGATIVE)
        return ErrorExamples(batch, np.append(self._match_types[prediction_indices], label_types))

    @cached_property
    def _match_types(self) -> NDArray[np.int8]:
        """Each prediction's `MatchType`, with `WRONG_CLASS` limited to what the confusion matrix counts.

        That is the best prediction of a label that its own class misses. Any other prediction of a label, in
        whichever class, is a duplicate.
        """
        match_types: NDArray[np.int8] = self.metrics.matches.match_types[self.rule_index].copy()
        match_types[match_types == MatchType.WRONG_CLASS.value] = MatchType.DUPLICATE
        confused_indices = self._confused_predictions
        match_types[confused_indices[confused_indices != NO_MATCH]] = MatchType.WRONG_CLASS
        return match_types

    @property
    def _predicted_class_ids(self) -> IndexArray:
        return self.metrics.predictions.boxes.class_ids

    @cached_property
    def _false_negative_class_ids(self) -> IndexArray:
        return self.metrics.labels.boxes.class_ids[self.false_negative_indices]

    @cached_property
    def _score_mask(self) -> NDArray[np.bool_]:
        return self.metrics.predictions.boxes.scores >= self.score_threshold

    @cached_property
    def _false_positive_mask(self) -> NDArray[np.bool_]:
        return self._score_mask & (self._match_types > MatchType.IGNORED.value)

    @cached_property
    def _confused_predictions(self) -> IndexArray:
        """For each false negative, the index of the prediction that gave it another class, or `NO_MATCH`."""
        confused_prediction = self.metrics.matches.confused_prediction
        return self._apply_score_threshold(confused_prediction[self.rule_index, self.false_negative_indices])

    @cached_property
    def _confused_class_ids(self) -> IndexArray:
        """For each false negative, the class that was predicted instead, or `BACKGROUND_CLASS`."""
        class_ids = np.full(len(self.false_negative_indices), BACKGROUND_CLASS)
        is_confused = self._confused_predictions != NO_MATCH
        class_ids[is_confused] = self._predicted_class_ids[self._confused_predictions[is_confused]]
        return class_ids

    def _apply_score_threshold(self, prediction_indices: IndexArray) -> IndexArray:
        """Replace the indices of predictions below the threshold with `NO_MATCH`."""
        # NO_MATCH is -1, which indexes the appended False.
        return np.where(np.append(self._score_mask, False)[prediction_indices], prediction_indices, NO_MATCH)
