"""Adding captured images and extracted video frames to a dataset."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from model.data.dataset import Dataset
from model.data.editing.files.split_directories import PROBE_NAME, SplitDirectories
from model.data.editing.image_edits import build_marks_edit
from model.data.editing.transactions import TransactionManager
from model.data.layout.naming import casefold_name, get_directory, get_stem
from model.data.storage.base import resolve_write_path
from model.data.storage.image_marks import CAPTURED_MARK
from model.data.types import Marks
from model.errors import BoxwrightError, ProgressCallback, ignore_progress
from model.files import sort_naturally
from model.images import Pixels, write_image
from model.video.frames import ExtractionResult, FrameNamer, FrameSampling, extract_frames, sanitize_stem

_SPLIT_PRIORITIES = {"train": 3, None: 2, "val": 1}


def select_capture_directory(dataset: Dataset) -> tuple[str, str | None]:
    """Return the directory for new images, relative to the root, and its split.

    It is the largest training directory, so that new images do not change the evaluation set. If trainers
    read every image there, it is a directory in no split, since they take unlabeled images for background.
    """
    image_counts = Counter(map(get_directory, dataset.images))
    splits = {directory: dataset.infer_split(directory) for directory in image_counts}
    selected = max(
        image_counts,
        key=lambda directory: (_SPLIT_PRIORITIES.get(splits[directory], 0), image_counts[directory]),
        default="",
    )
    if not dataset.storage.is_multi_image and dataset.get_split(selected + PROBE_NAME):
        return SplitDirectories(dataset).find_directory(selected, None), None
    return selected, splits.get(selected)


class ImageImporter:
    """Writes new image files. Each call that adds any is one undo step."""

    def __init__(
        self, dataset: Dataset, transactions: TransactionManager, record_step: Callable[[Sequence[str]], None]
    ) -> None:
        self._dataset = dataset
        self._transactions = transactions
        self._record_step = record_step

    def add_image(self, pixels: Pixels, stem: str) -> str:
        """Save (H, W, 3) RGB `pixels` as a JPEG with an unused name based on `stem`. Return its image id."""
        self._ensure_writable()
        image_id = self._find_unused_image_id(sanitize_stem(stem))
        write_image(resolve_write_path(self._dataset.root, image_id), pixels)
        self._register_images([image_id])
        return image_id

    def add_frame(self, pixels: Pixels, video_path: Path, frame_index: int) -> str:
        """Save one frame of a video, unless the dataset already has it. Return its image id."""
        self._ensure_writable()
        dataset = self._dataset
        namer = FrameNamer(video_path, dataset.images)
        if frame_index in namer.existing:
            return namer.existing[frame_index]
        directory, _ = select_capture_directory(dataset)
        image_id = directory + namer.get_file_name(frame_index)
        path = resolve_write_path(dataset.root, image_id)
        if not path.exists():
            write_image(path, pixels)
        self._register_images([image_id])
        return image_id

    def add_frames(
        self, video_path: Path, sampling: FrameSampling, progress: ProgressCallback = ignore_progress
    ) -> ExtractionResult:
        """Extract the frames that `sampling` selects, skipping those that the dataset already has."""
        self._ensure_writable()
        dataset = self._dataset
        # Frames outside the opened subdirectory also count as existing.
        image_ids = [*dataset.split_resolver.image_ids, *dataset.images]
        directory, _ = select_capture_directory(dataset)
        resolve_path = partial(resolve_write_path, dataset.root)
        result = extract_frames(video_path, sampling, image_ids, directory, resolve_path, progress)
        self._register_images(result.added)
        return result

    def _find_unused_image_id(self, stem: str) -> str:
        """Return an id whose stem no image or label file uses, appending a number to `stem` if necessary."""
        dataset = self._dataset
        directory, _ = select_capture_directory(dataset)
        used_stems = {casefold_name(get_stem(image_id)) for image_id in dataset.images}
        for number in count(1):
            candidate_stem = stem if number == 1 else f"{stem}-{number}"
            image_id = f"{directory}{candidate_stem}.jpg"
            if (
                resolve_write_path(dataset.root, image_id).exists()
                or casefold_name(candidate_stem) in used_stems
            ):
                continue
            if dataset.working_copy.read_document(dataset.storage.get_document_key(image_id)) is None:
                break
        return image_id

    def _register_images(self, image_ids: Sequence[str]) -> None:
        """Add image files to `Dataset.images` and to the index."""
        dataset = self._dataset
        known_image_ids = set(dataset.images)
        new_image_ids = [image_id for image_id in image_ids if image_id not in known_image_ids]
        if not new_image_ids:
            return
        dataset.images = sort_naturally([*known_image_ids.union(new_image_ids)])
        if dataset.is_complete and not dataset.storage.hides_unlisted_images:
            dataset.split_resolver.image_ids = dataset.images
        for image_id in new_image_ids:
            dataset.load_labels(image_id)
        if dataset.storage.hides_unlisted_images:
            # A COCO entry without annotations would make trainers take the images for background.
            marks: Marks = {(CAPTURED_MARK, image_id): "1" for image_id in new_image_ids}
            with self._transactions.begin():
                self._transactions.apply_edit(build_marks_edit(dataset, marks))
        self._record_step(new_image_ids)

    def _ensure_writable(self) -> None:
        with self._transactions.begin():
            # Unlike a nested edit, a written image would not be rolled back with the outer step.
            if self._transactions.depth > 1:
                raise BoxwrightError("Images cannot be added as a part of another edit")
