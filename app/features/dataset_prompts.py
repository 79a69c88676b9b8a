"""What the window says about a newly opened dataset: where it is, and what its empty labels mean."""

from functools import partial

from PySide6.QtCore import QObject

from app.commands import Command
from app.features import FeatureContext
from app.state.workspace import Workspace
from model.data.config.config_file import has_config_suffix
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.data.empty_labels import assume_label_state, describe_ambiguous_images, find_ambiguous_images
from model.data.types import STATE_MARK, LabelState
from model.errors import ProgressCallback

_LOCATION_TOPIC = "dataset-location"
_EMPTY_LABELS_TOPIC = "empty-labels"


class DatasetPrompts(QObject):
    """Ambiguous empty images count as unlabeled until the user answers, so that nothing trains on them."""

    def __init__(self, workspace: Workspace, parent: QObject) -> None:
        super().__init__(parent)
        self._session = workspace.session
        self._notifications = workspace.notifications
        self._is_check_pending = False
        self._session.opened.connect(self._show_location)
        self._session.indexed.connect(self._on_indexed)
        self._session.status_changed.connect(self._check_empty_labels)

    def _show_location(self) -> None:
        dataset = self._session.dataset
        if dataset and has_config_suffix(dataset.opened_path.name) and not _is_inside_root(dataset):
            text = f"Opened {dataset.root}, the dataset that {dataset.opened_path.name} points to."
            self._notifications.show_prompt(text, topic=_LOCATION_TOPIC)

    def _on_indexed(self) -> None:
        self._is_check_pending = True
        self._check_empty_labels()

    def _check_empty_labels(self) -> None:
        if not (self._is_check_pending and self._session.is_indexed and self._session.is_idle):
            return
        self._is_check_pending = False
        dataset = self._session.dataset
        if dataset is None or not (image_ids := find_ambiguous_images(dataset)):
            return

        def assume_unlabeled(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent:
            assume_label_state(dataset, image_ids, LabelState.UNLABELED)
            return ChangeEvent("Reload", tuple(image_ids), classes_changed=False)

        def show_prompt() -> None:
            self._notifications.show_prompt(
                f"{describe_ambiguous_images(dataset, image_ids)}. Which are they? "
                "Until you choose, they are not trained on, scored or exported.",
                ("Unlabeled images", partial(self._store_answer, dataset, image_ids, LabelState.UNLABELED)),
                ("Background images", partial(self._store_answer, dataset, image_ids, LabelState.EMPTY)),
                topic=_EMPTY_LABELS_TOPIC,
            )

        self._session.apply_edit_in_background("Reading labels", assume_unlabeled, show_prompt)

    def _store_answer(self, dataset: Dataset, image_ids: list[str], state: LabelState) -> None:
        def set_states(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent:
            # An image that the user has labeled or confirmed in the meantime keeps its state.
            marks = dataset.working_copy.marks
            pending_ids = [
                other for other in image_ids if marks.get((STATE_MARK, other)) == LabelState.UNLABELED
            ]
            if state == LabelState.UNLABELED:
                # Otherwise the edit would change nothing, and would not be stored.
                assume_label_state(dataset, pending_ids, None)
            return editor.set_label_states(pending_ids, state)

        if dataset is self._session.dataset and self._session.can_edit:
            self._session.apply_edit_in_background("Marking images", set_states)


def _is_inside_root(dataset: Dataset) -> bool:
    return dataset.opened_path.parent.resolve().is_relative_to(dataset.root)


def install_feature(context: FeatureContext) -> dict[str, Command]:
    DatasetPrompts(context.workspace, context.window)
    return {}
