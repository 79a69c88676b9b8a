"""The class of new boxes."""

from collections import Counter

from PySide6.QtCore import QObject, Signal

from app.state.dataset.session import DatasetSession
from model.review.proposals import find_dataset_class_id


class ClassSelection(QObject):
    """Holds the class that the user last selected, and follows it through renames and merges."""

    changed = Signal()

    def __init__(self, session: DatasetSession) -> None:
        super().__init__()
        self._session = session
        self._selection: tuple[int, tuple[str, ...]] | None = None
        """A class id, and the class list that it indexes."""
        session.opened.connect(self._clear_selection)

    @property
    def class_id(self) -> int | None:
        """The selected class, or else the first that has labels. None if the dataset has no classes."""
        dataset = self._session.dataset
        if dataset is None:
            return None
        if self._selection:
            class_id = find_dataset_class_id(dataset, *self._selection)
            if class_id is not None:
                self._selection = (class_id, dataset.classes)
                return class_id
            self._selection = None
        # Roboflow and COCO exports begin with a parent category that no label uses.
        class_counts = dataset.get_class_counts()
        used_class_id = next((class_id for class_id, count in enumerate(class_counts) if count), None)
        return next(iter(dataset.active_class_ids), None) if used_class_id is None else used_class_id

    def select_class(self, class_id: int) -> None:
        if self._session.dataset and self._session.get_class_name(class_id) is not None:
            self._selection = (class_id, self._session.dataset.classes)
            self.changed.emit()

    def _clear_selection(self) -> None:
        self._selection = None


def get_class_ids_by_title(session: DatasetSession) -> dict[str, int]:
    """Return the id of each class by its name, to which the id is appended if the name is not unique."""
    dataset = session.dataset
    if dataset is None:
        return {}
    classes = dataset.classes
    name_counts = Counter(classes)
    class_ids_by_title = {}
    for class_id in dataset.active_class_ids:
        name = classes[class_id]
        class_ids_by_title[f"{name} (id {class_id})" if name_counts[name] > 1 else name] = class_id
    return class_ids_by_title
