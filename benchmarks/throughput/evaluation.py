"""Measures metric computation against pycocotools, and a whole evaluation against detection alone.

python -m benchmarks.throughput.evaluation metrics [--images N] [--classes N] [--no-baseline]
python -m benchmarks.throughput.evaluation end-to-end DATASET --model M [--copies N]
"""

import argparse
import io
import os
import statistics
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

from app.cli.console import print_table
from app.cli.model_options import add_model_options, build_detector_config
from benchmarks.common.datasets import write_repeated_dataset
from benchmarks.common.measurement import measure_seconds, time_call
from benchmarks.common.synthetic_boxes import generate_labels_and_predictions
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.evaluation.batch_prediction import select_calibration_data
from model.evaluation.bootstrap import compute_bootstrap_intervals
from model.evaluation.error_analysis import ErrorAnalysis
from model.evaluation.metrics import compute_metrics
from model.evaluation.predictions import EVALUATION_NMS_IOU, EVALUATION_SCORE_THRESHOLD
from model.evaluation.runner import EvaluationRequest, evaluate
from model.evaluation.subset import ALL_SPLITS
from model.images import PREVIEW_LONG_SIDE, DecodedImage, read_image
from model.inference.detector_factory import load_detector
from model.inference.nms import non_max_suppression
from tests.support.coco_reference import create_coco_evaluator

_UPDATE_COUNT = 30
_MAX_PRELOADED_IMAGES = 256
_WARM_UP_PASS_COUNT = 2


def measure_pycocotools(
    labels: list[Boxes], predictions: list[Boxes], class_count: int
) -> tuple[float, float]:
    """Return pycocotools' seconds, excluding the construction of its index, and its mAP50:95."""
    evaluator = create_coco_evaluator(labels, predictions, class_count)
    # Restricted to the work that Boxwright does: one area range, and one limit of 100 detections.
    evaluator.params.areaRng = evaluator.params.areaRng[:1]
    evaluator.params.maxDets = [100]
    with redirect_stdout(io.StringIO()):
        seconds = measure_seconds(evaluator.evaluate) + measure_seconds(evaluator.accumulate)
    precision = evaluator.eval["precision"]
    return seconds, float(precision[precision >= 0].mean())


def measure_metrics(arguments: argparse.Namespace) -> None:
    labels, predictions = generate_labels_and_predictions(arguments.images, arguments.classes)
    seconds, metrics = time_call(lambda: compute_metrics(labels, predictions, arguments.classes))

    def delete_label(image_index: int) -> object:
        """Update the metrics incrementally, and compute every lazy value that the panel shows."""
        updated = metrics.replace_labels(image_index, labels[image_index][1:])
        return (
            updated.compute_curve(),
            ErrorAnalysis(updated, updated.best_threshold).confusion_cells,
            updated.map50_95,
        )

    updates_ms = [1000 * measure_seconds(partial(delete_label, index)) for index in range(_UPDATE_COUNT)]
    bootstrap_seconds = measure_seconds(lambda: compute_bootstrap_intervals(metrics))
    rows = [
        ("metrics", f"{seconds:.2f} s", f"mAP50:95 {metrics.map50_95:.6f}"),
        (
            "update for one image",
            f"{statistics.median(updates_ms):.0f} ms",
            f"slowest {max(updates_ms):.0f} ms",
        ),
        ("bootstrap interval", f"{bootstrap_seconds:.2f} s", ""),
    ]
    if not arguments.no_baseline:
        baseline_seconds, baseline_map = measure_pycocotools(labels, predictions, arguments.classes)
        rows.append(("pycocotools", f"{baseline_seconds:.2f} s", f"mAP50:95 {baseline_map:.6f}"))
        rows.append(("ratio", f"{baseline_seconds / seconds:.1f}×", ""))
    print_table(("", "Time", ""), rows)


def measure_end_to_end(arguments: argparse.Namespace) -> None:
    """Compare an evaluation, including model loading and decoding, with a warm detector on decoded images."""
    source = open_dataset(arguments.dataset)
    config = build_detector_config(arguments).with_job(len(source.images), select_calibration_data(source))
    detector = load_detector(config)
    images = [
        read_image(source.get_image_path(image_id), PREVIEW_LONG_SIDE)
        for image_id in source.images[:_MAX_PRELOADED_IMAGES]
    ]

    def detect_objects(image: DecodedImage) -> Boxes:
        candidates = detector.detect_candidates(image, EVALUATION_SCORE_THRESHOLD)
        return non_max_suppression(
            candidates, score_threshold=EVALUATION_SCORE_THRESHOLD, iou_threshold=EVALUATION_NMS_IOU
        )

    def measure_detector_rate() -> float:
        return len(images) / measure_seconds(lambda: list(map(detect_objects, images)))

    def measure_evaluation_rate(root: Path) -> float:
        request = EvaluationRequest([config], ALL_SPLITS)
        seconds, (evaluation,) = time_call(lambda: evaluate(open_dataset(root), request, print))
        return evaluation.image_count / seconds

    with tempfile.TemporaryDirectory() as temporary_name:
        os.environ["BOXWRIGHT_CACHE"] = f"{temporary_name}/cache"
        root = Path(temporary_name, "dataset")
        write_repeated_dataset(root, source, arguments.copies)
        for _ in range(_WARM_UP_PASS_COUNT):
            measure_detector_rate()
        detector_rate_before = measure_detector_rate()
        uncached_rate = measure_evaluation_rate(root)
        detector_rate = (detector_rate_before + measure_detector_rate()) / 2
        cached_rate = measure_evaluation_rate(root)
    rates = {"detector": detector_rate, "evaluation": uncached_rate, "evaluation, cached": cached_rate}
    rows = [(name, f"{rate:.0f}", f"{rate / detector_rate:.0%}") for name, rate in rates.items()]
    print_table((detector.info.precision, "Images per second", "Relative to the detector"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    subparsers = parser.add_subparsers(required=True)
    metrics_parser = subparsers.add_parser("metrics")
    metrics_parser.add_argument("--images", type=int, default=5000)
    metrics_parser.add_argument("--classes", type=int, default=80)
    metrics_parser.add_argument("--no-baseline", action="store_true")
    metrics_parser.set_defaults(run_scenario=measure_metrics)
    end_to_end_parser = subparsers.add_parser("end-to-end")
    end_to_end_parser.add_argument("dataset", type=Path)
    end_to_end_parser.add_argument("--copies", type=int, default=16)
    add_model_options(end_to_end_parser)
    end_to_end_parser.set_defaults(run_scenario=measure_end_to_end)
    arguments = parser.parse_args()
    arguments.run_scenario(arguments)


if __name__ == "__main__":
    main()
