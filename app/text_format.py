"""Text formatting shared by panels and controllers."""

from model.data.types import LabelState

_LABEL_STATE_TEXTS = {
    LabelState.UNLABELED: "Unlabeled",
    LabelState.EMPTY: "Background image",
    LabelState.UNREADABLE: "Labels unreadable",
}


def format_count(count: int, singular: str, plural: str = "") -> str:
    """Return `count` with its noun, such as "1 image" or "1,200 images". `plural` defaults to adding "s"."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def format_label_state(state: LabelState, box_count: int) -> str:
    """Return the label count of a labeled image, or else the name of its `state`."""
    return _LABEL_STATE_TEXTS.get(state) or format_count(box_count, "label")
