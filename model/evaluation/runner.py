"""The entry point of evaluation: run detectors on a dataset and compute their metrics."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback, check_cancelled, ignore_progress
from model.evaluation.batch_prediction import load_dataset_detector, predict_labeled_images
from model.evaluation.evaluation import Evaluation
from model.evaluation.predictions import ClassMapping, Predictions
from model.evaluation.stored_detector import StoredDetector
from model.evaluation.subset import ALL_SPLITS, count_split_images, select_subset
from model.inference.config import DetectorConfig
from model.inference.detector import Detector


@dataclass(frozen=True)
class EvaluationRequest:
    """What to evaluate, and on which split."""

    sources: Sequence[DetectorConfig | Detector | Predictions]
    split: str | None = None
    """`None` selects the split that stored predictions cover, or else the default of `select_subset`."""
    class_mapping: ClassMapping = field(default_factory=dict)


def evaluate(
    dataset: Dataset,
    request: EvaluationRequest,
    on_error: Callable[[FileError], object],
    progress: ProgressCallback = ignore_progress,
) -> list[Evaluation]:
    """Return one evaluation per source, all on the same images: those that none of them was trained on.

    An image that cannot be decoded is reported to `on_error` and excluded.
    """

    def report_overall_progress(completed_count: int, _: int) -> None:
        progress(progress_offset + completed_count, progress_total)

    with ExitStack() as stack:
        sources = [
            source.predictions if isinstance(source, StoredDetector) else source
            for source in _load_sources(dataset, request, stack, progress)
        ]
        split = request.split or _infer_split(dataset, sources)
        detectors = [source for source in sources if not isinstance(source, Predictions)]
        digests = frozenset[str]().union(*(detector.info.training_image_digests for detector in detectors))
        subset, ground_truth = select_subset(dataset, split, digests, lambda *_: check_cancelled(progress))
        progress_offset = 0
        progress_total = len(detectors) * len(subset.image_ids)
        predictions_per_source = []
        for source in sources:
            if isinstance(source, Predictions):
                predictions_per_source.append(source)
                continue
            boxes = predict_labeled_images(
                source, dataset, subset.image_ids, ground_truth, on_error, report_overall_progress
            )
            progress_offset += len(subset.image_ids)
            subset = subset.exclude_unreadable(set(subset.image_ids) - boxes.keys())
            info = source.info
            predictions_per_source.append(Predictions(info.name, info.classes, boxes, info))
    return [
        Evaluation.from_predictions(subset, ground_truth, predictions, request.class_mapping)
        for predictions in predictions_per_source
    ]


def _load_sources(
    dataset: Dataset, request: EvaluationRequest, stack: ExitStack, progress: ProgressCallback
) -> list[Detector | Predictions]:
    """Load the configs among the sources, in INT8 only if all use it, so that a comparison is fair."""

    def load_config(config: DetectorConfig) -> Detector:
        return stack.enter_context(closing(load_dataset_detector(config, dataset, image_count, progress)))

    image_count = count_split_images(dataset, request.split)
    sources = [
        load_config(source) if isinstance(source, DetectorConfig) else source for source in request.sources
    ]
    precisions = {
        index: source.info.precision
        for index, source in enumerate(sources)
        if not isinstance(source, Predictions | StoredDetector)
    }
    if len(set(precisions.values())) > 1:
        for index, precision in precisions.items():
            if precision == "int8" and isinstance(config := request.sources[index], DetectorConfig):
                sources[index] = load_config(config.without_int8())
    return sources


def _infer_split(dataset: Dataset, sources: Sequence[Detector | Predictions]) -> str | None:
    """Return the only split that all stored predictions cover, `ALL_SPLITS` for several, or else `None`."""
    splits_per_source = [
        {dataset.get_split(image_id) for image_id in source.boxes}
        for source in sources
        if isinstance(source, Predictions) and source.boxes
    ]
    splits = set.intersection(*splits_per_source) if splits_per_source else set()
    if not splits:
        return None
    return (splits.pop() or ALL_SPLITS) if len(splits) == 1 else ALL_SPLITS
