"""Filtering and sorting of a dataset's image list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from model.data.dataset import Dataset
from model.data.types import ImageSummary, LabelState

STATE_FILTERS: dict[str, Callable[[ImageSummary], bool]] = {
    "Not reviewed": lambda summary: not summary.is_reviewed,
    "Reviewed": lambda summary: summary.is_reviewed,
    "Unlabeled": lambda summary: summary.state == LabelState.UNLABELED,
    "Labeled": lambda summary: summary.state == LabelState.LABELED,
    "Model-labeled": lambda summary: summary.is_model_labeled,
    "Background": lambda summary: summary.state == LabelState.EMPTY,
    "Unreadable": lambda summary: summary.state == LabelState.UNREADABLE,
}
UNCERTAINTY_ORDER = "Most uncertain first"
_BOX_COUNT_SORT_SIGNS = {"Most boxes": -1, "Fewest boxes": 1}
SORT_ORDERS = (UNCERTAINTY_ORDER, *_BOX_COUNT_SORT_SIGNS)


@dataclass(frozen=True)
class ImageFilter:
    """Filter and sort criteria. An empty field matches every image, and an empty `order` sorts by name."""

    text: str = ""
    state: str = ""
    split: str = ""
    class_name: str = ""
    order: str = ""


def filter_images(dataset: Dataset, image_filter: ImageFilter, ranking: Sequence[str] = ()) -> Sequence[str]:
    """Return the ids of the images that match `image_filter`, in its order.

    An image that is not indexed yet matches no state and no class. `ranking` lists every image in
    `UNCERTAINTY_ORDER`, or is empty while that is unknown.
    """
    image_ids = ranking if ranking and image_filter.order == UNCERTAINTY_ORDER else dataset.images
    for word in image_filter.text.casefold().split():
        image_ids = [image_id for image_id in image_ids if word in image_id.casefold()]
    if image_filter.split:
        image_ids = [image_id for image_id in image_ids if dataset.get_split(image_id) == image_filter.split]
    if image_filter.state:
        predicate = STATE_FILTERS[image_filter.state]
        image_ids = [
            image_id
            for image_id in image_ids
            if (summary := dataset.get_summary(image_id)) and predicate(summary)
        ]
    if image_filter.class_name:
        class_ids = {index for index, name in enumerate(dataset.classes) if name == image_filter.class_name}
        image_ids = [
            image_id for image_id in image_ids if not class_ids.isdisjoint(_get_class_ids(dataset, image_id))
        ]
    if sign := _BOX_COUNT_SORT_SIGNS.get(image_filter.order):
        image_ids = sorted(image_ids, key=lambda image_id: sign * len(_get_class_ids(dataset, image_id)))
    return image_ids


def _get_class_ids(dataset: Dataset, image_id: str) -> Sequence[int]:
    summary = dataset.get_summary(image_id)
    return summary.class_ids if summary else ()
