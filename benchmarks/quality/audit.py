"""Injects label errors into datasets, and measures the recall and calibration of the audit.

python -m benchmarks.quality.audit DATASET... [--seeds 1] [--ablate]

The audit runs with its defaults: it cross-validates on the noisy labels. Test splits are not used.
Real errors in a dataset count as false findings, so precision is a lower bound. Seed 0 was used for tuning.
"""

import argparse
import tempfile
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.common.datasets import load_samples
from benchmarks.quality.label_noise import InjectedError, inject_label_errors, write_coco_samples
from model.boxes import elementwise_iou
from model.data.discovery.open import open_dataset
from model.errors import ignore_progress
from model.inference.config import DetectorConfig
from model.iou_thresholds import SAME_OBJECT_IOU
from model.review.audit import AuditResult, audit_dataset
from model.review.label_issues import LabelIssue, LabelIssueType

ERROR_COUNT = 40
TOP_ISSUE_COUNT = 80
MAX_IMAGE_COUNT = 300
_MIN_IDENTICAL_IOU = 0.99
_PROBABILITY_BIN_EDGES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.01)
_ABLATIONS = {
    "error_classifier._L2_PENALTY": (0.1, 10.0),
    "issue_scoring._MIN_PRIOR_ERROR_COUNT": (3, 30),
    "issue_scoring._PRIOR_ERROR_RATE": (0.001, 0.05),
    "issue_scoring._CALIBRATION_LABEL_COUNT": (1000,),
    "error_simulation._CORRUPTED_FRACTION": (0.1, 0.6),
}
"""Other values for the constants of `model.review`."""


def matches_error(issue: LabelIssue, error: InjectedError) -> bool:
    """Return whether `issue` reports the corrupted label itself, or proposes the deleted box."""
    is_missing = error.error_type is LabelIssueType.MISSING_LABEL
    if issue.image != error.file_name or (issue.label is None) != is_missing:
        return False
    xyxy = np.array(issue.box.xyxy)
    if is_missing:
        return bool(elementwise_iou(xyxy, error.xyxy) >= SAME_OBJECT_IOU)
    # Either box of a duplicate pair may be reported.
    is_duplicate = error.error_type is LabelIssueType.DUPLICATE
    expected_xyxy = [error.xyxy, error.source_xyxy] if is_duplicate else [error.xyxy]
    return bool(elementwise_iou(xyxy, np.array(expected_xyxy)).max() >= _MIN_IDENTICAL_IOU)


def count_found_errors(issues: Sequence[LabelIssue], errors: Sequence[InjectedError]) -> Counter[str]:
    """Count, by type, the errors among the first `TOP_ISSUE_COUNT` issues."""
    return Counter(
        error.error_type.value
        for error in errors
        if any(matches_error(issue, error) for issue in issues[:TOP_ISSUE_COUNT])
    )


def format_recall(issues: Sequence[LabelIssue], errors: Sequence[InjectedError]) -> str:
    counts = count_found_errors(issues, errors)
    likely_issues = [issue for issue in issues if issue.is_likely]
    return (
        f"{counts.total()} of {len(errors)} in the top {TOP_ISSUE_COUNT} {dict(counts)}; "
        f"{count_found_errors(likely_issues, errors).total()} among the {len(likely_issues)} likely issues"
    )


def print_calibration(outcomes: Sequence[tuple[float, bool]]) -> None:
    """Print how many issues in each range of probability are injected errors."""
    for lower, upper in pairwise(_PROBABILITY_BIN_EDGES):
        hits = [is_injected for probability, is_injected in outcomes if lower <= probability < upper]
        print(f"Probability {lower:.0%} to {min(upper, 1):.0%}: {sum(hits)} of {len(hits)} are injected")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--ablate", action="store_true", help="also score with other values of each constant")
    arguments = parser.parse_args()
    outcomes: list[tuple[float, bool]] = []
    ablation_counts = Counter[str]()
    for path in arguments.datasets:
        source = open_dataset(path)
        source.build_index()
        samples = (load_samples(source, "train") + load_samples(source, "val"))[:MAX_IMAGE_COUNT]
        for seed in arguments.seeds:
            rng = np.random.default_rng(seed)
            noisy_samples, errors = inject_label_errors(samples, len(source.classes), ERROR_COUNT, rng)
            with tempfile.TemporaryDirectory() as directory:
                write_coco_samples(Path(directory, "noisy"), source.classes, noisy_samples)
                dataset = open_dataset(Path(directory, "noisy"))
                dataset.build_index()
                result = audit_dataset(dataset, DetectorConfig(), print)
                print(f"{path.name}, seed {seed}: {format_recall(result.issues, errors)}", flush=True)
                outcomes += [
                    (issue.probability, any(matches_error(issue, error) for error in errors))
                    for issue in result.issues
                ]
                ablation_counts["Default"] += count_found_errors(result.issues, errors).total()
                for name, values in _ABLATIONS.items() if arguments.ablate else ():
                    for value in values:
                        with patch(f"model.review.{name}", value):
                            issues = AuditResult.from_predictions(
                                dataset, sorted(result.images), result.predictions, ignore_progress
                            ).issues
                        ablation_counts[f"{name} = {value}"] += count_found_errors(issues, errors).total()
    print_calibration(outcomes)
    for name, count in ablation_counts.items():
        print(f"{name}: {count} errors found")


if __name__ == "__main__":
    main()
