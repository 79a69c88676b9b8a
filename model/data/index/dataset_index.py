"""The class list, per-class box counts, and each image's summary and problems."""

from collections.abc import Sequence
from dataclasses import replace

from model.data.codec import ClassKey, ParsedDocument
from model.data.limits import MAX_CLASSES
from model.data.types import ImageSummary, LabelState, Problem


class DatasetIndex:
    """Modified only under the working copy's lock. Single values may be read without it."""

    def __init__(self) -> None:
        self.classes: tuple[str, ...] = ()
        self.is_open_ended = True
        """Whether a class id past the end of `classes` extends it, as when there is no class list file."""
        self.class_counts: list[int] = []
        self.model_labeled_count = 0
        self.summaries: dict[str, ImageSummary] = {}
        self.problems: dict[str, list[Problem]] = {}
        self.max_unnamed_class_id = -1
        """The highest class id that was past the end of `classes` when its row was read."""
        self._class_id_by_name: dict[str, int] = {}

    def has_classes(self, class_keys: Sequence[ClassKey]) -> bool:
        return all(class_key in self._class_id_by_name for class_key in class_keys)

    def register_class(self, class_key: ClassKey) -> int | None:
        """Append a row's class to `classes` if it is new, and return its id. None if it cannot be added."""
        if isinstance(class_key, str):
            if class_key not in self._class_id_by_name and len(self.classes) < MAX_CLASSES:
                self._class_id_by_name[class_key] = len(self.classes)
                self._append_classes([class_key])
            return self._class_id_by_name.get(class_key)
        if class_key >= len(self.classes):
            self.max_unnamed_class_id = max(self.max_unnamed_class_id, class_key)
            if not self.is_open_ended:
                return None
            self._append_classes([str(class_id) for class_id in range(len(self.classes), class_key + 1)])
        return class_key

    def register_rows(self, document: ParsedDocument) -> tuple[dict[int, int], dict[int, str], LabelState]:
        """Register the classes of a document's boxes.

        Returns the class id of each box by row index, the error message of each other row by row index,
        and the image's state if it has no boxes.
        """
        class_id_by_row = {}
        error_by_row = {}
        is_fully_parsed = True
        for row_index, row in enumerate(document.parsed_rows):
            if row is None:
                continue
            if row.xyxy is None or row.class_key is None:
                error_by_row[row_index] = row.error_message
                is_fully_parsed &= row.is_parsed
            elif (class_id := self.register_class(row.class_key)) is None:
                error_by_row[row_index] = (
                    f"class {row.class_key} is not among the {len(self.classes)} in the class list"
                )
                is_fully_parsed = False
            else:
                class_id_by_row[row_index] = class_id
        if not is_fully_parsed:
            return class_id_by_row, error_by_row, LabelState.UNREADABLE
        return class_id_by_row, error_by_row, LabelState.UNLABELED if error_by_row else LabelState.EMPTY

    def set_image(self, image_id: str, summary: ImageSummary, problems: list[Problem]) -> None:
        self._update_counts(self.summaries.get(image_id), -1)
        self._update_counts(summary, 1)
        self.summaries[image_id] = summary
        if problems:
            self.problems[image_id] = problems
        else:
            self.problems.pop(image_id, None)

    def remove_image(self, image_id: str) -> None:
        self._update_counts(self.summaries.pop(image_id, None), -1)
        self.problems.pop(image_id, None)

    def set_classes(self, names: Sequence[str], *, keep_class_ids: bool) -> None:
        """Replace the class list. Classes that still have boxes are retained after `names`.

        With `keep_class_ids`, boxes keep their class id. Otherwise they keep their class name.
        """
        old_classes = self.classes
        used_class_ids = [class_id for class_id, count in enumerate(self.class_counts) if count]
        if keep_class_ids:
            classes = [*names, *old_classes[len(names) : max(used_class_ids, default=-1) + 1]]
        else:
            classes = list(dict.fromkeys([*names, *(old_classes[class_id] for class_id in used_class_ids)]))
        self._class_id_by_name = {name: class_id for class_id, name in enumerate(classes)}
        class_id_map = {
            class_id: class_id if keep_class_ids else self._class_id_by_name[old_classes[class_id]]
            for class_id in used_class_ids
        }
        class_counts = [0] * len(classes)
        for old_id, new_id in class_id_map.items():
            class_counts[new_id] += self.class_counts[old_id]
        if any(old_id != new_id for old_id, new_id in class_id_map.items()):
            self.summaries = {
                image_id: replace(summary, class_ids=tuple(map(class_id_map.__getitem__, summary.class_ids)))
                for image_id, summary in self.summaries.items()
            }
        self.classes = tuple(classes)
        self.class_counts = class_counts

    def _append_classes(self, names: list[str]) -> None:
        # Counts grow first, so that a reader without the lock never sees a class that has no count.
        self.class_counts = self.class_counts + [0] * len(names)
        self.classes += tuple(names)

    def _update_counts(self, summary: ImageSummary | None, increment: int) -> None:
        if summary is None:
            return
        if summary.is_model_labeled:
            self.model_labeled_count += increment
        class_counts = self.class_counts
        for class_id in summary.class_ids:
            class_counts[class_id] += increment
