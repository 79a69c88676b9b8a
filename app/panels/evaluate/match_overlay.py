"""The canvas overlay that colors boxes by match type: true positive, false positive, false negative."""

from app.state.display.scene import BoxHighlight, ReviewOverlay
from app.state.evaluation import EvaluationResult
from model.data.dataset import Dataset
from model.evaluation.matching import MatchType

# Light in both themes, because they are drawn over photographs and behind dark caption text.
_MATCH_COLORS = {
    MatchType.TRUE_POSITIVE: "#5fe08c",
    MatchType.FALSE_NEGATIVE: "#ffd23f",
    MatchType.IGNORED: "#c3c9d4",
}
_ERROR_COLOR = "#ff8078"


def get_match_color(match_type: MatchType) -> str:
    return _MATCH_COLORS.get(match_type, _ERROR_COLOR)


def build_match_overlay(result: EvaluationResult, dataset: Dataset, image_id: str) -> ReviewOverlay | None:
    """Return the overlay for `image_id`, or None if it was not evaluated or the classes have changed."""
    metrics = result.primary_evaluation.metrics
    image_index = result.primary_evaluation.subset.index_by_image_id.get(image_id)
    if (
        image_index is None
        or image_index in metrics.excluded_images
        or result.primary_evaluation.classes != dataset.classes
    ):
        return None
    labels = metrics.labels.boxes[metrics.get_label_slice(image_index)]
    highlights = {
        box_id: BoxHighlight("ignored", get_match_color(MatchType.IGNORED))
        if flags
        else BoxHighlight("detected", get_match_color(MatchType.TRUE_POSITIVE))
        for box_id, flags in zip(labels.ids.tolist(), labels.flags, strict=True)
    }
    examples = result.error_analysis.get_examples_in_image(image_index)
    for box_id, match_type in zip(
        examples.batch.boxes.ids.tolist(), map(MatchType, examples.match_types), strict=True
    ):
        highlights[box_id] = BoxHighlight(match_type.title.lower(), get_match_color(match_type))
    return ReviewOverlay(examples.batch.boxes[examples.match_types != MatchType.FALSE_NEGATIVE], highlights)
