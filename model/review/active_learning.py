"""Active learning: class-balanced uncertainty sampling, diversified by near-duplicate detection."""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import batched
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray
from model.class_names import match_class_ids
from model.data.dataset import Dataset
from model.errors import ProgressCallback, check_cancelled, ignore_progress
from model.evaluation.batch_prediction import predict_images
from model.inference.detector import Detector
from model.near_duplicates import compute_image_descriptors, find_connected_components, find_similar_pairs
from model.review.retraining import is_in_training_split, is_training_example, needs_labeling
from model.sequences import rank_within_groups

_MAX_CLASSES_PER_IMAGE = 4
_DESCRIPTOR_BATCH_SIZE = 20
_FIRST_PARTIAL_RANKING_COUNT = 1000
_PARTIAL_RANKING_GROWTH_FACTOR = 4


class Ranking(NamedTuple):
    """A partition of a dataset's image ids."""

    pending: list[str]
    """The images that need labeling, most informative first."""
    completed: list[str]


class Uncertainties(NamedTuple):
    """The most uncertain classes of each image. Both arrays have the shape (images, classes per image)."""

    class_ids: NDArray[np.int64]
    values: FloatArray

    @classmethod
    def zeros(cls, image_count: int) -> Self:
        shape = image_count, _MAX_CLASSES_PER_IMAGE
        return cls(np.zeros(shape, np.int64), np.zeros(shape))

    def set_image_predictions(self, image_index: int, predictions: Boxes) -> None:
        """Fill one row. A class's uncertainty is the highest Bernoulli variance, p(1 - p), of its boxes."""
        by_class = np.zeros(predictions.class_ids.max(initial=0) + 1)
        np.maximum.at(by_class, predictions.class_ids, predictions.scores * (1 - predictions.scores))
        top_class_ids = np.argsort(-by_class, kind="stable")[:_MAX_CLASSES_PER_IMAGE]
        self.class_ids[image_index, : len(top_class_ids)] = top_class_ids
        self.values[image_index, : len(top_class_ids)] = by_class[top_class_ids]


def rank_images(
    dataset: Dataset,
    detector: Detector,
    progress: ProgressCallback = ignore_progress,
    on_partial_ranking: Callable[[Ranking], object] | None = None,
) -> Ranking:
    """Rank the images that need labeling. Held-out images come last.

    Inference runs on one image at a time, so that `progress` can throttle it by blocking. In a large
    dataset, `on_partial_ranking` receives intermediate results at growing intervals.
    """
    dataset.build_index(lambda *_: check_cancelled(progress))
    pending_ids: list[str] = []
    completed_ids: list[str] = []
    example_ids: list[str] = []
    for image_id in dataset.images:
        check_cancelled(progress)
        (pending_ids if needs_labeling(dataset, image_id) else completed_ids).append(image_id)
        if is_training_example(dataset, image_id):
            example_ids.append(image_id)
    pool_ids = [image_id for image_id in pending_ids if is_in_training_split(dataset, image_id)]
    if not pool_ids:
        return Ranking(pending_ids, completed_ids)

    is_relevant_class, example_counts = dataset.retry_on_class_change(
        lambda: _match_model_classes(dataset, detector.info.classes, example_ids)
    )
    uncertainties = Uncertainties.zeros(len(pool_ids))
    descriptor_batches: list[FloatArray] = []

    def append_descriptors(image_ids: Sequence[str]) -> None:
        paths = list(map(dataset.get_image_path, image_ids))
        descriptor_batches.append(compute_image_descriptors(paths, ignore_progress))

    def build_ranking(scored_count: int) -> Ranking:
        # Replacing the batches frees them before the similarity search.
        descriptor_batches[:] = [np.concatenate(descriptor_batches)]
        similar_pairs = find_similar_pairs(descriptor_batches[0])
        duplicate_groups = find_connected_components(len(example_ids) + scored_count, similar_pairs)
        scored = Uncertainties(uncertainties.class_ids[:scored_count], uncertainties.values[:scored_count])
        order = rank_by_uncertainty(scored, example_counts, duplicate_groups)
        ranked_ids = [pool_ids[index] for index in order.tolist()]
        return Ranking(list(dict.fromkeys(ranked_ids + pending_ids)), completed_ids)

    total = len(example_ids) + len(pool_ids)
    for batch_index, batch in enumerate(batched(example_ids, _DESCRIPTOR_BATCH_SIZE, strict=False)):
        progress(batch_index * _DESCRIPTOR_BATCH_SIZE, total)
        append_descriptors(batch)
    scored_count = 0
    next_partial_ranking_count = _FIRST_PARTIAL_RANKING_COUNT
    with closing(predict_images(detector, map(dataset.get_image_path, pool_ids), prefetch=False)) as results:
        for batch in batched(pool_ids, _DESCRIPTOR_BATCH_SIZE, strict=False):
            if on_partial_ranking and scored_count >= next_partial_ranking_count:
                on_partial_ranking(build_ranking(scored_count))
                next_partial_ranking_count *= _PARTIAL_RANKING_GROWTH_FACTOR
            for _ in batch:
                progress(len(example_ids) + scored_count, total)
                if isinstance(predictions := next(results), Boxes):
                    relevant_predictions = predictions[is_relevant_class[predictions.class_ids]]
                    uncertainties.set_image_predictions(scored_count, relevant_predictions)
                scored_count += 1
            append_descriptors(batch)
    return build_ranking(scored_count)


def rank_by_uncertainty(
    uncertainties: Uncertainties, example_counts: NDArray[np.int64], duplicate_groups: Sequence[Sequence[int]]
) -> NDArray[np.int64]:
    """Return the row indices of `uncertainties`, most informative first, round-robin over duplicate groups.

    `example_counts` is the number of labeled images of each class. `duplicate_groups` partitions the indices
    of the labeled images followed by the rows of `uncertainties`.
    """
    group_ids = np.empty(sum(map(len, duplicate_groups)), np.int64)
    for group_id, members in enumerate(duplicate_groups):
        group_ids[members] = group_id
    labeled_group_ids, pool_group_ids = np.split(group_ids, [len(group_ids) - len(uncertainties.values)])
    labeled_counts = np.bincount(labeled_group_ids, minlength=len(duplicate_groups))
    scores = _compute_acquisition_scores(uncertainties, example_counts)
    rounds = rank_within_groups(pool_group_ids, scores) + labeled_counts[pool_group_ids]
    # Rescore without duplicates, so that copies of one image do not lower the scores of its classes.
    first_round = Uncertainties(uncertainties.class_ids, uncertainties.values * (rounds == 0)[:, None])
    first_round_scores = _compute_acquisition_scores(first_round, example_counts)
    return np.lexsort((-scores, -first_round_scores, rounds))


def _compute_acquisition_scores(
    uncertainties: Uncertainties, example_counts: NDArray[np.int64]
) -> FloatArray:
    """Return (images,) scores: uncertainty over the labeled and higher-ranked images of a class."""
    class_ids, values = uncertainties
    ranks = rank_within_groups(class_ids.ravel(), values.ravel()).reshape(values.shape)
    scores: FloatArray = (values / (1 + example_counts[class_ids] + ranks)).max(axis=1)
    return scores


def _match_model_classes(
    dataset: Dataset, model_classes: Sequence[str], example_ids: Sequence[str]
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Return, for each model class, whether it is relevant and how many of `example_ids` contain it."""
    class_id_map = np.array(match_class_ids(model_classes, dataset.classes))
    is_relevant = class_id_map >= 0
    if not is_relevant.any():
        # A model that shares no class with the dataset still indicates images with varied objects.
        is_relevant[:] = True
    summaries = filter(None, map(dataset.get_summary, example_ids))
    class_ids = np.array([class_id for summary in summaries for class_id in set(summary.class_ids)], np.int64)
    # The appended zero is the count for the id -1 of unmatched classes.
    image_counts = np.append(np.bincount(class_ids, minlength=len(dataset.classes)), 0)
    return is_relevant, image_counts[class_id_map]
