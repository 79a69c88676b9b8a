"""Records the labels that the window displayed for each image, and compares the label files with them."""

import re
from collections import Counter
from pathlib import Path

from app.state.workspace import Workspace
from model.data.editing.editor import ChangeEvent
from model.data.layout.naming import SPLITS
from tests.support.label_files import Label, read_labels

_TOLERANCE_PIXELS = 0.02
"""Label files store rounded coordinates."""
_SPLIT_DIRECTORY = re.compile(f"({'|'.join(SPLITS)}|unsplit)/")


class LabelOracle:
    """Asserts that labels change only through edits, and that every displayed label reaches its file."""

    def __init__(self, workspace: Workspace, event_counts: Counter[str]) -> None:
        self.root: Path | None = None
        self.initial_labels: dict[str, list[Label]] = {}
        """The contents of the label files when the dataset was opened."""
        self._displayed_labels: dict[str, list[Label]] = {}
        """An edit removes the entries of the images that it affects."""
        self._workspace = workspace
        self._event_counts = event_counts
        self._on_dataset_opened()
        workspace.session.opened.connect(self._on_dataset_opened)
        workspace.session.edited.connect(self._on_edited)

    def record_displayed_labels(self) -> None:
        """Record the current image's labels, and assert that they have not changed without an edit."""
        image_id = self._workspace.display.image_id
        overlay = self._workspace.overlay
        if image_id and overlay.labels and self._workspace.session.is_idle:
            boxes = overlay.labels.boxes
            rows = zip(boxes.class_ids, boxes.xyxy.tolist(), strict=True)
            labels = [(overlay.scene.class_names[class_id], *xyxy) for class_id, xyxy in rows]
            previous_labels = self._displayed_labels.get(image_id, labels)
            _assert_same_labels(previous_labels, labels, f"{image_id} changed without an edit")
            self._displayed_labels[image_id] = labels

    def assert_files_match_display(self) -> None:
        """Compare the files with the recorded labels. All edits must have been saved."""
        stored_labels = read_labels(self.root) if self.root else {}
        for image_id, labels in self._displayed_labels.items():
            if self.root and not (self.root / image_id).exists():
                # Closing the dataset has finished a move, or returned a relabeled image to its former split.
                candidates = (_SPLIT_DIRECTORY.sub(f"{split}/", image_id) for split in SPLITS)
                image_id = next((item for item in candidates if item in stored_labels), image_id)
            _assert_same_labels(
                labels, stored_labels.get(image_id, []), f"the files in {self.root} differ for {image_id}"
            )
        self._event_counts["images compared with their files"] += len(self._displayed_labels)

    def assert_files_equal(self, expected_labels: dict[str, list[Label]], last_action: str) -> None:
        assert self.root
        stored_labels = read_labels(self.root)
        for image_id in expected_labels.keys() | stored_labels.keys():
            context = f"{image_id} is wrong after {last_action}"
            _assert_same_labels(expected_labels.get(image_id, []), stored_labels.get(image_id, []), context)

    def _on_dataset_opened(self) -> None:
        dataset = self._workspace.session.dataset
        try:
            # Checks the previous dataset, which has been saved and closed by now.
            self.assert_files_match_display()
        finally:
            self.root = dataset.root if dataset else None
            self._displayed_labels = {}
            self.initial_labels = read_labels(self.root) if self.root else {}

    def _on_edited(self, change: ChangeEvent) -> None:
        # An image that moves to another split must keep its labels.
        moved_labels = {
            new_id: self._displayed_labels[old_id]
            for old_id, new_id in change.moved_images.items()
            if new_id and old_id in self._displayed_labels and not change.classes_changed
        }
        for image_id in list(self._displayed_labels) if change.classes_changed else change.images:
            self._displayed_labels.pop(image_id, None)
        self._displayed_labels |= moved_labels
        self._event_counts["moved images followed"] += len(moved_labels)


def _assert_same_labels(expected_labels: list[Label], actual_labels: list[Label], context: str) -> None:
    """Assert that the lists are equal, ignoring order and rounding."""
    unmatched_labels = list(actual_labels)
    for expected in expected_labels:
        match = next((actual for actual in unmatched_labels if _are_labels_close(expected, actual)), None)
        assert match, f"{context}: {expected} is not among {actual_labels}"
        unmatched_labels.remove(match)
    assert not unmatched_labels, f"{context}: unexpected labels {unmatched_labels}"


def _are_labels_close(first: Label, second: Label) -> bool:
    return first[0] == second[0] and all(
        abs(a - b) <= _TOLERANCE_PIXELS for a, b in zip(first[1:], second[1:], strict=True)
    )
