"""The filtered image list, the current image, and the prefetching of its neighbors."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.dataset.image_filter import UNCERTAINTY_ORDER, ImageFilter, filter_images
from app.state.dataset.session import DatasetSession
from app.state.jobs import JobManager
from app.state.notifications import format_error
from app.workers.image_loader import DisplayImage, load_display_image
from app.workers.latest_request import LatestRequestWorker
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.data.types import Problem
from model.errors import FileError
from model.files import try_get_file_signature

_PREFETCH_OFFSETS = (1, 2, -1, 3)
"""From the current image, in the direction of the last step, highest priority first."""
_PREFETCH_DELAY_MILLISECONDS = 8
"""Lets the current image be painted before prefetching starts."""
_POLL_INTERVAL_MILLISECONDS = 1000


class ImageNavigator(QObject):
    """Moves through the images that pass `filter`, and decodes them in the background."""

    list_changed = Signal()
    """`image_ids` or `filter` changed."""
    current_image_changed = Signal()
    """`current_image_id` changed. The image may not be decoded yet."""
    image_loaded = Signal()
    """The current image was decoded, or failed to decode, or the last image was removed."""
    neighbors_changed = Signal()
    images_moved = Signal(object)
    """A mapping from old image id to new id, or to None for a removed image. `list_changed` follows."""

    def __init__(self, session: DatasetSession, jobs: JobManager) -> None:
        super().__init__()
        self.image_ids: Sequence[str] = ()
        self.filter = ImageFilter()
        self.current_index = -1
        """The current image's index in `image_ids`, or -1 if the filter excludes it."""
        self.current_image_id: str | None = None
        self.is_change_automatic = False
        """While a signal is emitted: whether the current image changed without the user navigating."""
        self.decode_errors: dict[str, Problem] = {}
        """By image id."""
        self._session = session
        self._jobs = jobs
        self._ranking: Sequence[str] = ()
        """Every image in `UNCERTAINTY_ORDER`; empty unless that order is selected and computed."""
        self._direction = 1
        self._image_cache: dict[str, DisplayImage | None] = {}
        """The current image and its neighbors. None marks a decoding failure."""
        self._loader = LatestRequestWorker(
            "image loader", _load_image, self._on_image_decoded, thread_count=2, niceness=2
        )
        self._prefetch_timer = QTimer(self, singleShot=True, interval=_PREFETCH_DELAY_MILLISECONDS)
        self._prefetch_timer.timeout.connect(self._request_images)
        # Polling also works on network shares, which send no change notifications.
        self._poll_timer = QTimer(self, interval=_POLL_INTERVAL_MILLISECONDS)
        self._poll_timer.timeout.connect(self._reload_changed_files)
        self._poll_timer.start()
        session.opened.connect(self._on_dataset_opened)
        session.indexed.connect(self.refresh_list)
        session.images_changed.connect(self._on_images_changed)
        session.image_reverted.connect(self.go_to_image)

    @property
    def is_image_loaded(self) -> bool:
        return self.current_image_id in self._image_cache

    @property
    def display_image(self) -> DisplayImage | None:
        return self._image_cache.get(self.current_image_id or "")

    def get_neighbor_images(self) -> list[DisplayImage]:
        """Return the prefetched images, highest priority first."""
        return [image for image_id in self._get_neighbor_ids() if (image := self._image_cache.get(image_id))]

    def can_step_by(self, offset: int) -> bool:
        return 0 <= self.current_index + offset < len(self.image_ids)

    def step_by(self, offset: int) -> None:
        if self.can_step_by(offset):
            self._direction = 1 if offset > 0 else -1
            self.go_to_index(self.current_index + offset)

    def go_to_index(self, index: int) -> None:
        if 0 <= index < len(self.image_ids):
            self._set_current_image(self.image_ids[index], index)

    def go_to_image(self, image_id: str) -> None:
        """Make `image_id` current, and clear the filter if it excludes that image."""
        if self._session.dataset and image_id not in self.image_ids:
            self.filter = ImageFilter()
            self._set_image_ids(self._session.dataset.images)
        if image_id in self.image_ids:
            self._set_current_image(image_id, self.image_ids.index(image_id))

    def restore_position(self, image_id: str, image_filter: ImageFilter) -> None:
        """Apply `image_filter`, and go to `image_id` if it exists, even if the filter excludes it."""
        if image_id in self.image_ids:
            with self._change_automatically():
                self.go_to_image(image_id)
        if image_filter != self.filter:
            self.filter = image_filter
            self.refresh_list()

    def set_filter(self, image_filter: ImageFilter) -> None:
        if image_filter != self.filter:
            self.filter = image_filter
            self.refresh_list(select_first_if_hidden=True)

    def set_ranking(self, pending_ids: Sequence[str], completed_ids: Sequence[str]) -> None:
        """Sort the list by `pending_ids`, the images that need labels, most uncertain first.

        The first ranking puts `completed_ids` before the current image and `pending_ids` after it. Later
        rankings do not move the images up to the last prefetched one.
        """
        if self.filter.order != UNCERTAINTY_ORDER:
            return
        prefix: Sequence[str] = ()
        if not self._ranking:
            current_ids = [self.current_image_id] if self.current_image_id else []
            prefix = [
                image_id for image_id in completed_ids if image_id != self.current_image_id
            ] + current_ids
        elif self.current_index >= 0:
            last_index = min(self.current_index + max(_PREFETCH_OFFSETS), len(self.image_ids) - 1)
            prefix = self._ranking[: self._ranking.index(self.image_ids[last_index]) + 1]
        self._ranking = self._complete_ranking(chain(prefix, pending_ids, completed_ids))
        if len(self.image_ids) == len(self._ranking):
            self._set_image_ids(self._ranking)
        else:
            listed_ids = set(self.image_ids)
            self._set_image_ids([image_id for image_id in self._ranking if image_id in listed_ids])
        self._prefetch_timer.start()

    def refresh_list(self, select_first_if_hidden: bool = False) -> None:
        """Apply the filter again. Edits do not call this, so an image never disappears while it is edited."""
        if (dataset := self._session.dataset) is None:
            return
        image_filter = self.filter
        ranking = self._ranking
        all_image_ids = dataset.images

        def on_filtered(image_ids: Sequence[str]) -> None:
            if dataset is not self._session.dataset or image_filter != self.filter:
                return
            if ranking is not self._ranking or all_image_ids is not dataset.images:
                self.refresh_list(select_first_if_hidden)
                return
            self._set_image_ids(image_ids)
            if select_first_if_hidden and self.current_index < 0:
                self.go_to_index(0)

        if image_filter == ImageFilter():
            on_filtered(dataset.images)
        else:
            # Not a JobSlot: the list must match `filter` even if the user cancels the job.
            self._jobs.start_job(
                "Filtering", lambda _: filter_images(dataset, image_filter, ranking), on_filtered
            )

    def close(self) -> None:
        self._prefetch_timer.stop()
        self._poll_timer.stop()
        self._loader.close()

    def _reload_changed_files(self) -> None:
        """Pick up external changes to the current image and its labels, and request it if it is missing."""
        dataset = self._session.dataset
        image_id = self.current_image_id
        if dataset is None or not image_id:
            return
        image = self.display_image
        if image and image.file_signature != try_get_file_signature(dataset.get_image_path(image_id)):
            del self._image_cache[image_id]
        if self.display_image:
            self._session.reload_if_changed(image_id)
        elif not self.is_image_loaded:
            self._request_images()

    def _on_dataset_opened(self) -> None:
        dataset = self._session.dataset
        self._image_cache = {}
        self.decode_errors = {}
        self.filter = ImageFilter()
        self.current_image_id = None
        self._set_image_ids(dataset.images if dataset else ())
        if dataset and self.image_ids:
            with self._change_automatically():
                self.go_to_image(dataset.initial_image or self.image_ids[0])
        else:
            self.current_image_changed.emit()

    def _on_images_changed(self, change: ChangeEvent) -> None:
        """Follow renamed images at once, then filter again to list the added ones."""
        new_ids = change.moved_images

        def rename_ids(image_ids: Iterable[str]) -> list[str]:
            return [new_id for image_id in image_ids if (new_id := new_ids.get(image_id, image_id))]

        previous_id = self.current_image_id
        # If the current image is gone, its successor takes over, or else its predecessor.
        index = max(self.current_index, 0)
        candidate_ids = chain([previous_id or ""], self.image_ids[index:], reversed(self.image_ids[:index]))
        current_id = next(filter(None, (new_ids.get(image_id, image_id) for image_id in candidate_ids)), None)
        for image_id in new_ids:
            self._image_cache.pop(image_id, None)
            self.decode_errors.pop(image_id, None)
        if self._ranking:
            self._ranking = self._complete_ranking(rename_ids(self._ranking))
        self.current_image_id = current_id
        self.images_moved.emit(new_ids)
        self._set_image_ids(rename_ids(self.image_ids))
        with self._change_automatically():
            if current_id is None:
                self.current_image_changed.emit()
                self.image_loaded.emit()
            elif current_id != previous_id:
                self._set_current_image(current_id, self.current_index)
            self.refresh_list(select_first_if_hidden=current_id is None)

    @contextmanager
    def _change_automatically(self) -> Iterator[None]:
        self.is_change_automatic = True
        try:
            yield
        finally:
            self.is_change_automatic = False

    def _complete_ranking(self, ranked_ids: Iterable[str]) -> list[str]:
        """Return each of the dataset's images once: those in `ranked_ids` in that order, then the others."""
        image_ids = self._session.dataset.images if self._session.dataset else ()
        existing_ranked_ids = filter(set(image_ids).__contains__, ranked_ids)
        return list(dict.fromkeys(chain(existing_ranked_ids, image_ids)))

    def _set_image_ids(self, image_ids: Sequence[str]) -> None:
        self.image_ids = image_ids
        if self.filter.order != UNCERTAINTY_ORDER:
            self._ranking = ()
        current_id = self.current_image_id
        self.current_index = image_ids.index(current_id) if current_id and current_id in image_ids else -1
        self.list_changed.emit()

    def _set_current_image(self, image_id: str, index: int) -> None:
        self._session.pause_background_work()
        self.current_image_id = image_id
        self.current_index = index
        self._reload_changed_files()
        self.current_image_changed.emit()
        if self.is_image_loaded:
            self.image_loaded.emit()
            self._prefetch_timer.start()

    def _get_neighbor_ids(self) -> list[str]:
        offsets = [offset * self._direction for offset in _PREFETCH_OFFSETS]
        return [self.image_ids[self.current_index + offset] for offset in offsets if self.can_step_by(offset)]

    def _request_images(self) -> None:
        """Decode the current image and its neighbors, and evict all others."""
        dataset = self._session.dataset
        if dataset is None or self.current_image_id is None:
            return
        needed_ids = [self.current_image_id, *self._get_neighbor_ids()]
        self._image_cache = {
            image_id: image for image_id, image in self._image_cache.items() if image_id in needed_ids
        }
        self._loader.replace_requests(
            (dataset, image_id) for image_id in needed_ids if image_id not in self._image_cache
        )
        self.neighbors_changed.emit()

    def _on_image_decoded(self, request: tuple[Dataset, str], result: DisplayImage | Exception) -> None:
        dataset, image_id = request
        if dataset is not self._session.dataset:
            return
        if isinstance(result, DisplayImage):
            self._image_cache[image_id] = result
            self.decode_errors.pop(image_id, None)
        else:
            self._image_cache[image_id] = None
            cause = result.cause if isinstance(result, FileError) else format_error(result)
            self.decode_errors[image_id] = Problem(image_id, cause, image_id)
        if image_id == self.current_image_id:
            self.image_loaded.emit()
        if not self._prefetch_timer.isActive():
            self._prefetch_timer.start()


def _load_image(request: tuple[Dataset, str]) -> DisplayImage:
    dataset, image_id = request
    image = load_display_image(dataset.get_image_path(image_id))
    # Warm the label cache, so that the GUI thread does not read the file.
    with suppress(FileError):
        dataset.get_labels(image_id)
    return image
