"""Edits that apply to many images at once. Each runs in the background as one undo step."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from app.state.dataset.session import DatasetSession
from app.state.notifications import INFO_TOPIC, Notifications
from app.text_format import format_count
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.data.types import ImageLabels, LabelState
from model.errors import FileError, ProgressCallback


class ImageOperations:
    """Applies an operation to the given images, and reports its outcome in a notification."""

    def __init__(self, session: DatasetSession, notifications: Notifications) -> None:
        self._session = session
        self._notifications = notifications

    def set_reviewed(self, image_ids: Sequence[str], is_reviewed: bool) -> None:
        self._mark_images(
            image_ids,
            mark_name="reviewed" if is_reviewed else "not reviewed",
            mark_image=lambda editor, image_id: editor.set_reviewed(image_id, is_reviewed),
            can_mark=lambda dataset, image_id: (
                not is_reviewed or _get_indexed_state(dataset, image_id) != LabelState.UNREADABLE
            ),
            skip_reason="unreadable",
        )

    def mark_as_background(self, image_ids: Sequence[str]) -> None:
        """Mark the images that have no boxes. A bulk action never deletes labels."""
        self._mark_images(
            image_ids,
            mark_name="background",
            mark_image=lambda editor, image_id: editor.mark_as_background(image_id),
            can_mark=_has_no_boxes,
            skip_reason="with labels or unreadable",
        )

    def set_split(self, image_ids: Sequence[str], split: str, *, include_unconfirmed: bool = False) -> None:
        """Move images to `split`. Other trainers take all of train and val for ground truth, so unlabeled
        and model-labeled images enter those only with `include_unconfirmed`.
        """
        if (dataset := self._session.dataset) is None:
            return
        moved_ids: list[str] = []
        skipped_ids: list[str] = []

        def apply_split(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent | None:
            for index, image_id in enumerate(image_ids):
                progress(index, len(image_ids))
                is_allowed = include_unconfirmed or split == "test" or dataset.get_split(image_id) == split
                is_skipped = not is_allowed and _is_unconfirmed(dataset, image_id)
                (skipped_ids if is_skipped else moved_ids).append(image_id)
            return editor.set_splits(dict.fromkeys(moved_ids, split), progress) if moved_ids else None

        def show_summary() -> None:
            text = f"{_count_images(moved_ids)} now in the {split} split. " if moved_ids else ""
            if not skipped_ids:
                self._notifications.show_info(text.strip())
                return
            self._notifications.show_prompt(
                f"{text}Skipped {_count_images(skipped_ids)} without confirmed labels, "
                "which other trainers would take for ground truth.",
                ("Move anyway", lambda: self.set_split(skipped_ids, split, include_unconfirmed=True)),
                topic=INFO_TOPIC,
            )

        self._session.apply_edit_in_background(f"Moving to {split}", apply_split, show_summary)

    def remove_images(self, image_ids: Sequence[str]) -> None:
        text = f"Removed {_count_images(image_ids)}. Undo, or Dataset > Restore removed images, reverts this."
        self._session.apply_edit_in_background(
            "Removing images",
            lambda editor, progress: editor.remove_images(image_ids, progress),
            lambda: self._notifications.show_info(text),
        )

    def restore_images(self, removed_ids: Sequence[str]) -> None:
        self._session.apply_edit_in_background(
            "Restoring images",
            lambda editor, progress: editor.restore_images(removed_ids, progress),
            lambda: self._notifications.show_info(f"Restored {_count_images(removed_ids)}."),
        )

    def _mark_images(
        self,
        image_ids: Sequence[str],
        *,
        mark_name: str,
        mark_image: Callable[[DatasetEditor, str], object],
        can_mark: Callable[[Dataset, str], bool],
        skip_reason: str,
    ) -> None:
        """Call `mark_image` for each image that satisfies `can_mark`. Cancelling changes nothing."""
        if (dataset := self._session.dataset) is None:
            return
        marked_ids: list[str] = []

        def apply_marks(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent | None:
            with editor.group_edits(f"Mark as {mark_name}"):
                for index, image_id in enumerate(image_ids):
                    progress(index, len(image_ids))
                    if can_mark(dataset, image_id):
                        mark_image(editor, image_id)
                        marked_ids.append(image_id)
            return editor.next_undo if marked_ids else None

        def show_summary() -> None:
            text = f"Marked {_count_images(marked_ids)} as {mark_name}."
            if skipped_count := len(image_ids) - len(marked_ids):
                text += f" Skipped {skipped_count:,} {skip_reason}."
            self._notifications.show_info(text)

        self._session.apply_edit_in_background(f"Marking as {mark_name}", apply_marks, show_summary)


def _try_get_labels(dataset: Dataset, image_id: str) -> ImageLabels | None:
    with suppress(FileError):
        return dataset.get_labels(image_id)
    return None


def _get_indexed_state(dataset: Dataset, image_id: str) -> LabelState:
    """Return the image's state from the index if possible, since loading it doubles the cost of marking."""
    summary = dataset.get_summary(image_id) or _try_get_labels(dataset, image_id)
    return summary.state if summary else LabelState.UNREADABLE


def _has_no_boxes(dataset: Dataset, image_id: str) -> bool:
    labels = _try_get_labels(dataset, image_id)
    return labels is not None and labels.state in (LabelState.UNLABELED, LabelState.EMPTY)


def _is_unconfirmed(dataset: Dataset, image_id: str) -> bool:
    labels = _try_get_labels(dataset, image_id)
    return labels is not None and (labels.state == LabelState.UNLABELED or labels.is_model_labeled)


def _count_images(image_ids: Sequence[str]) -> str:
    return format_count(len(image_ids), "image")
