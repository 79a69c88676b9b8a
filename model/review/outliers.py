"""Model-free outlier scores: how much each label differs from the others of its class."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from model.boxes import FloatArray
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback, check_cancelled
from model.evaluation.matching import IndexArray
from model.images import DecodedImage, read_image
from model.review.label_statistics import LabelStatistics

_DECODE_LONG_SIDE = 320
_PATCH_SIZE = 16
_GRID_SIZE = 4
_ORIENTATION_COUNT = 4
_COLOR_FEATURE_COUNT = _GRID_SIZE**2 * 3
_GRADIENT_FEATURE_COUNT = _GRID_SIZE**2 * _ORIENTATION_COUNT
# Each label is compared with a sample of its class, which keeps the cost linear.
_MAX_REFERENCE_COUNT = 600
# k as a fraction of the sample: above typical error rates, so that errors cannot mask each other.
_NEIGHBOR_FRACTION = 0.1
_MIN_NEIGHBOR_COUNT = 4
_DISTANCE_BATCH_SIZE = 2000


def compute_shape_outlier_scores(statistics: LabelStatistics, label_indices: IndexArray) -> FloatArray:
    """Return (N,) scores from the size and aspect ratio of each label. The median of a class is about 1.

    Deviations from the class median are scaled by the median absolute deviation (MAD).
    """
    shapes = _compute_shape_features(statistics, label_indices)
    scores = np.zeros(len(label_indices))
    for members in _group_by_class(statistics, label_indices):
        deviations = np.abs(shapes[members] - np.median(shapes[members], axis=0))
        scores[members] = _divide_by_median(np.linalg.norm(_divide_by_median(deviations), axis=1))
    return scores


def compute_appearance_outlier_scores(
    dataset: Dataset, statistics: LabelStatistics, label_indices: IndexArray, progress: ProgressCallback
) -> FloatArray:
    """Return (N,) k-nearest-neighbor scores from color, gradient and shape features. Decodes the images.

    `label_indices` must be ascending. The median of a class is about 1.
    """
    appearance = np.zeros((len(label_indices), _COLOR_FEATURE_COUNT + _GRADIENT_FEATURE_COUNT), np.float32)
    indices_by_image = statistics.group_by_image(label_indices)
    for position, (image_id, indices) in enumerate(indices_by_image.items()):
        progress(position, len(indices_by_image))
        # The features of an unreadable image stay zero, which makes its labels outliers.
        with suppress(FileError):
            image = read_image(dataset.get_image_path(image_id), _DECODE_LONG_SIDE)
            xyxy = statistics.labels.boxes.xyxy[indices]
            appearance[label_indices.searchsorted(indices)] = _compute_appearance_features(image, xyxy)
    colors, gradients = np.split(appearance, [_COLOR_FEATURE_COUNT], axis=1)
    shapes = _compute_shape_features(statistics, label_indices).astype(np.float32)
    scores = np.zeros(len(label_indices))
    for members in _group_by_class(statistics, label_indices):
        features = np.hstack([_standardize_block(block[members]) for block in (colors, gradients, shapes)])
        scores[members] = _divide_by_median(_compute_knn_distance(features, progress))
    return scores


def _group_by_class(statistics: LabelStatistics, label_indices: IndexArray) -> Sequence[IndexArray]:
    """Return, for each class present, its positions in `label_indices`."""
    class_ids = statistics.labels.boxes.class_ids[label_indices]
    order = class_ids.argsort(kind="stable")
    return np.split(order, np.unique(class_ids[order], return_index=True)[1])[1:]


def _compute_shape_features(statistics: LabelStatistics, label_indices: IndexArray) -> FloatArray:
    """Return (N, 2) logarithms of relative size and aspect ratio."""
    xyxy = statistics.labels.boxes.xyxy[label_indices]
    widths, heights = np.maximum(xyxy[:, 2:] - xyxy[:, :2], 1).T
    sizes = np.maximum(statistics.relative_sizes[label_indices], 1e-4)
    features: FloatArray = np.log(np.column_stack([sizes, widths / heights]))
    return features


def _compute_appearance_features(image: DecodedImage, xyxy: FloatArray) -> FloatArray:
    """Return, for (N, 4) boxes, the mean color and the HOG-like oriented gradients in a grid of cells."""
    pil_image = Image.fromarray(image.pixels)
    scaled_xyxy = np.clip(xyxy / (image.size * 2), 0, 1) * (pil_image.size * 2)
    crops = [
        np.asarray(pil_image.resize((_PATCH_SIZE, _PATCH_SIZE), Image.Resampling.BOX, tuple(box)))
        for box in scaled_xyxy.tolist()
    ]
    patches = np.stack(crops).astype(np.float32)
    dy, dx = np.gradient(patches.mean(axis=3), axis=(1, 2))
    gradients = np.abs(np.stack([dy, dx, (dy + dx) / 2**0.5, (dy - dx) / 2**0.5], axis=3))
    return np.hstack([_average_pool(patches), np.sqrt(_average_pool(gradients))])


def _average_pool(patches: FloatArray) -> FloatArray:
    """Pool (N, patch size, patch size, C) to the grid, and flatten to (N, grid size² × C)."""
    cell_size = _PATCH_SIZE // _GRID_SIZE
    cells = patches.reshape(len(patches), _GRID_SIZE, cell_size, _GRID_SIZE, cell_size, -1)
    means: FloatArray = cells.mean(axis=(2, 4))
    return means.reshape(len(patches), -1)


def _standardize_block(features: FloatArray) -> FloatArray:
    """Center (N, D) features and scale them to a total variance of 1, so that blocks weigh equally."""
    centered: FloatArray = features - features.mean(axis=0)
    return centered / max(float(np.sqrt(centered.var(axis=0).sum())), 1e-6)


def _compute_knn_distance(features: FloatArray, progress: ProgressCallback) -> FloatArray:
    """Return each row's mean Euclidean distance to its k nearest neighbors in a fixed random sample."""
    references = features[np.random.default_rng(0).permutation(len(features))[:_MAX_REFERENCE_COUNT]]
    reference_norms = (references**2).sum(axis=1)
    k = min(max(round(_NEIGHBOR_FRACTION * len(references)), _MIN_NEIGHBOR_COUNT), len(references))
    distances = np.empty(len(features))
    for start in range(0, len(features), _DISTANCE_BATCH_SIZE):
        check_cancelled(progress)
        batch = features[start : start + _DISTANCE_BATCH_SIZE]
        squared_distances = (batch**2).sum(axis=1)[:, None] - 2 * batch @ references.T + reference_norms
        nearest = np.partition(squared_distances, k - 1, axis=1)[:, :k]
        distances[start : start + len(batch)] = np.sqrt(nearest.clip(0)).mean(axis=1)
    return distances


def _divide_by_median(values: FloatArray) -> FloatArray:
    ratios: FloatArray = values / np.maximum(np.median(values, axis=0), 0.01)
    return ratios
