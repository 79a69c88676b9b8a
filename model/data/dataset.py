"""The read API of an open dataset."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from model.class_names import is_placeholder_class, match_class_ids
from model.data.codec import ParsedDocument
from model.data.index.edit_state import EditState
from model.data.index.label_cache import LabelCache
from model.data.index.loaded_labels import LoadedLabels
from model.data.layout.naming import SPLITS, get_directory, infer_directory_split
from model.data.layout.splits import SplitResolver
from model.data.storage.base import LabelStorage
from model.data.storage.image_marks import (
    CAPTURED_MARK,
    DELETED_CLASS_MARK,
    FORMER_SPLIT_MARK,
    RENAMED_CLASS_MARK,
)
from model.data.storage.working_copy import WorkingCopy
from model.data.types import (
    COLOR_MARK,
    DISMISSED_MARK,
    CocoIds,
    Corners,
    DocumentKey,
    ImageLabels,
    ImageSummary,
    Problem,
)
from model.errors import OperationCancelledError, ProgressCallback, ignore_progress
from model.files import sort_naturally

HEX_COLOR_PATTERN = re.compile("#[0-9a-fA-F]{6}")


class Dataset:
    """An open dataset. Every method is thread-safe and reflects unsaved edits; `DatasetEditor` makes them.

    An image id is the image's POSIX path relative to `root`.
    """

    def __init__(
        self,
        storage: LabelStorage,
        images: Sequence[str],
        splits: SplitResolver,
        problems: list[Problem],
        is_complete: bool,
        find_problems: Callable[[], list[Problem]],
    ) -> None:
        """`problems` were found while opening. `find_problems` finds those that need a full scan."""
        self.root = storage.root
        self.format = storage.format
        self.images = images
        self.initial_image: str | None = None
        """The image that the dataset was opened through, if any."""
        self.opened_path = self.root
        self.open_path: Callable[[Path], Dataset] | None = None
        """The function that opened `opened_path`. It is called again to list the files after they change."""
        self.is_complete = is_complete
        """False if only a subdirectory of the dataset was opened."""
        self.storage = storage
        self.split_resolver = splits
        self.working_copy = WorkingCopy(storage)
        self.label_cache = LabelCache(self.working_copy, splits.image_ids)
        self._layout_problems = problems
        self._find_storage_problems = find_problems
        self._storage_problems: list[Problem] | None = None
        self._edited_image_ids = self.working_copy.load_sidecar(splits.image_ids)
        if storage.hides_unlisted_images:
            marks = self.working_copy.marks
            captured_ids = [image_id for image_id in splits.image_ids if (CAPTURED_MARK, image_id) in marks]
            self.images = sort_naturally([*{*images, *captured_ids}])
        self.working_copy.count_reviewed_images(self.images)
        self._reset_index()

    @property
    def classes(self) -> tuple[str, ...]:
        """The names that `Boxes.class_ids` index. Reading a label file with a new name appends it."""
        return self.label_cache.index.classes

    @property
    def active_class_ids(self) -> list[int]:
        """The indices of `classes`, without the placeholders of merged and deleted YOLO classes."""
        return [class_id for class_id, name in enumerate(self.classes) if not is_placeholder_class(name)]

    @property
    def splits(self) -> tuple[str, ...]:
        return self.split_resolver.names

    @property
    def is_flat_view(self) -> bool:
        """Whether a lone image was opened, so that the root's subdirectories may be unrelated."""
        return self.initial_image is not None and not any(map(get_directory, self.images))

    @property
    def revision(self) -> int:
        """Increases when an external change to a class list or a multi-image label file is loaded."""
        return self.label_cache.revision

    def translate_class_names(self, names: Sequence[str]) -> list[str | None]:
        """Return the current name of each of a model's class `names`, following renames and merges.

        A deleted class or a placeholder gives None. A name that the dataset never had is unchanged.
        """
        classes = self.classes
        marks = self.working_copy.marks.copy()
        current_by_former = {
            name: value if kind == RENAMED_CLASS_MARK else None
            for (kind, name), value in marks.items()
            if kind in (RENAMED_CLASS_MARK, DELETED_CLASS_MARK)
        }
        # Current names come first, so a name that is in use again is not translated.
        known_names = [*classes, *current_by_former]
        translated_names = [
            name if index < len(classes) else current_by_former[known_names[index]]
            for name, index in zip(names, match_class_ids(names, known_names), strict=True)
        ]
        return [None if name is None or is_placeholder_class(name) else name for name in translated_names]

    def get_image_path(self, image_id: str) -> Path:
        return self.root / image_id

    def get_split(self, image_id: str) -> str | None:
        return self.split_resolver.get_split(image_id)

    def infer_split(self, image_id: str) -> str | None:
        """Return the image's split, falling back to the one that its directory's name implies.

        This keeps a test directory that the split lists omit out of training.
        """
        return (
            self.get_split(image_id)
            or self.get_former_split(image_id)
            or infer_directory_split(get_directory(image_id))
        )

    def get_former_split(self, image_id: str) -> str | None:
        """Return the split that the image left when its last box was deleted, if any."""
        split = self.working_copy.marks.get((FORMER_SPLIT_MARK, image_id), "").partition(" ")[0]
        return split if split in SPLITS else None

    def get_labels(self, image_id: str) -> ImageLabels:
        """Return an image's boxes, in pixels, and state. Raises `FileError` for an unreadable header."""
        labels, summary = self.label_cache.load_labels(image_id)
        return ImageLabels(
            labels.header.size, labels.boxes, summary.state, summary.is_reviewed, summary.is_model_labeled
        )

    def load_labels(self, image_id: str) -> LoadedLabels:
        """Return an image's boxes together with the document and rows that they were parsed from."""
        return self.label_cache.load_labels(image_id)[0]

    def get_summary(self, image_id: str) -> ImageSummary | None:
        """Return the image's entry in the index without any I/O, or None if it is not indexed yet."""
        return self.label_cache.index.summaries.get(image_id)

    def get_class_counts(self) -> list[int]:
        """Return the number of boxes of each class in the indexed images."""
        return list(self.label_cache.index.class_counts)

    def get_reviewed_count(self) -> int:
        return self.working_copy.reviewed_count

    def get_model_labeled_count(self) -> int:
        """Return the number of indexed images that are model-labeled."""
        return self.label_cache.index.model_labeled_count

    def get_problems(self) -> list[Problem]:
        """Return the problems found so far. `build_index` completes the list."""
        # A copy, because the indexing thread may be adding entries.
        problems_by_image = list(self.label_cache.index.problems.values())
        return [
            *self._layout_problems,
            *self.working_copy.get_problems(),
            *self.split_resolver.problems,
            *(self._storage_problems or ()),
            *(problem for problems in problems_by_image for problem in problems),
        ]

    def get_class_color(self, class_name: str) -> str | None:
        """Return the "#rrggbb" color that the user chose for a class, if any."""
        color = self.working_copy.marks.get((COLOR_MARK, class_name), "")
        return color if HEX_COLOR_PATTERN.fullmatch(color) else None

    def get_dismissed_predictions(self, image_id: str) -> list[tuple[str, Corners]]:
        """Return the (class name, xyxy in pixels) of each prediction that the user dismissed."""
        with suppress(ValueError, TypeError, RecursionError, OverflowError):
            rows = json.loads(self.working_copy.marks.get((DISMISSED_MARK, image_id), "[]"))
            return [
                (self._get_current_class_name(str(name)), (float(x1), float(y1), float(x2), float(y2)))
                for name, (x1, y1, x2, y2) in rows
            ]
        return []

    def get_coco_ids(self) -> dict[str, CocoIds]:
        """Return the image and category ids of each COCO file. Other formats have none."""
        return self.storage.get_coco_ids(self.working_copy.read_document, self.images)

    def find_image_by_key(self, key: DocumentKey) -> str | None:
        """Return the id of the image whose document is `key`. Only edited images are found."""
        return self._edited_image_ids.get(key)

    def get_edited_images(self) -> list[str]:
        """Return the ids of the images that have been edited since the dataset was opened."""
        return list(dict.fromkeys(self._edited_image_ids.values()))

    def build_index(self, progress: ProgressCallback = ignore_progress) -> None:
        """Read every label file that is not indexed yet, yielding to other threads regularly."""
        image_ids = self.images
        if image_ids:
            # These build lookup tables on first use, which the editing thread should not wait for.
            self.storage.get_edit_error(image_ids[0])
            self.get_split(image_ids[0])
        self.label_cache.index_images(image_ids, progress)
        if self._storage_problems is None:
            self._storage_problems = self._find_storage_problems()

    def retry_on_class_change[Result](self, read: Callable[[], Result]) -> Result:
        """Call `read` until no class change overlaps the call, so that its class ids are consistent."""
        while True:
            with self.working_copy.lock:
                class_version = self.label_cache.class_version
            try:
                result = read()
            except OperationCancelledError:
                raise
            except Exception:
                if class_version == self.label_cache.class_version:
                    raise
            else:
                if class_version == self.label_cache.class_version:
                    return result

    def reload_if_stale(self, file: str) -> None:
        """Rebuild the index if `file` is a multi-image label file that has changed externally."""
        if self.storage.reload_if_stale(file):
            with self.working_copy.lock:
                self._reset_index()
                self.label_cache.revision += 1
            self.build_index()

    def apply_state(
        self, state: EditState, image_ids: Collection[str], document: ParsedDocument | None = None
    ) -> None:
        """Make one side of an edit visible to readers, without journaling it. For `model.data.editing`."""
        keys = {image_id: self.storage.get_document_key(image_id) for image_id in image_ids}
        self._edited_image_ids.update({key: image_id for image_id, key in keys.items()})
        self.label_cache.apply_state(state, keys, document)

    def replace_layout(self, source: Dataset, image_ids: Sequence[str], changed_ids: Collection[str]) -> None:
        """Adopt the files that the newer `source` has found. For `model.data.editing`, with no unsaved edits.

        `changed_ids` are the images whose entry in the index is out of date.
        """
        with self.working_copy.lock:
            self.storage = source.storage
            self.format = source.format
            self.images = image_ids
            self.split_resolver = source.split_resolver
            self.is_complete = source.is_complete
            self._layout_problems = source._layout_problems
            self._find_storage_problems = source._find_storage_problems
            self._storage_problems = None
            self.working_copy.count_reviewed_images(image_ids)
            if not self.label_cache.replace_storage(self.storage, self.split_resolver.image_ids, changed_ids):
                self._reset_index()
        if self.storage.is_multi_image:
            self.build_index()

    def _get_current_class_name(self, name: str) -> str:
        new_name = self.working_copy.marks.get((RENAMED_CLASS_MARK, name))
        return new_name if new_name and name not in self.classes else name

    def _reset_index(self) -> None:
        self.label_cache.reset(visible_image_ids=None if self.is_complete else set(self.images))
        self._storage_problems = None
