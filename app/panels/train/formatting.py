"""Text formatting for durations and training set summaries."""

from collections import Counter

from app.text_format import format_count
from model.evaluation.subset import format_exclusion_counts
from model.training.data.snapshot import SnapshotSummary

_DEFAULT_MAX_CLASSES = 6
_MAX_CLASS_NAME_LENGTH = 24


def format_duration(seconds: float) -> str:
    """Format `seconds` like "45 s", "1 min 30 s" or "2 h 5 min"."""
    minutes, remaining_seconds = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60:,} h {minutes % 60} min"
    if not minutes:
        return f"{remaining_seconds} s"
    return f"{minutes} min {remaining_seconds} s" if remaining_seconds else f"{minutes} min"


def format_split_summary(summary: SnapshotSummary, base_model_name: str) -> str:
    validation_source = "held out" if summary.uses_holdout else "from val"
    return (
        f"Starts from {base_model_name}. Train: {format_count(summary.training_image_count, 'image')}. "
        f"Validation: {summary.validation_image_count:,} {validation_source}."
    )


def format_box_counts(summary: SnapshotSummary, max_classes: int = _DEFAULT_MAX_CLASSES) -> str:
    """List the box counts of the `max_classes` most frequent classes, and any excluded images."""
    counts = Counter(summary.box_counts).most_common()
    parts = [f"{name[:_MAX_CLASS_NAME_LENGTH]} {count:,}" for name, count in counts[:max_classes]]
    if len(counts) > max_classes:
        parts.append(f"and {format_count(len(counts) - max_classes, 'more class', 'more classes')}")
    exclusions = (
        f"\nImages left out: {format_exclusion_counts(Counter(summary.excluded_counts))}"
        if summary.excluded_counts
        else ""
    )
    return f"Train boxes: {' · '.join(parts)}{exclusions}"
