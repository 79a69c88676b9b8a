"""A value derived from the labels, with invalidation and incremental recomputation after edits."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.dataset.session import DatasetSession
from app.state.jobs import Job, JobManager, JobSlot
from app.state.notifications import format_error
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.errors import ProgressCallback, ignore_progress

type Task[Value] = Callable[[ProgressCallback], Value]

_MAX_INLINE_IMAGES = 3
"""An update of more images runs as a background job."""


@dataclass
class Invalidation:
    """The changes that a value does not reflect yet. It is false when there are none."""

    image_ids: set[str] = field(default_factory=set)
    affects_all_images: bool = False

    def __bool__(self) -> bool:
        return self.affects_all_images or bool(self.image_ids)

    @property
    def has_few_images(self) -> bool:
        return not self.affects_all_images and len(self.image_ids) <= _MAX_INLINE_IMAGES


class IncrementalResult[Value](QObject):
    """Tracks which images were edited since `value` was computed, and updates it while it is active.

    An inactive result only accumulates invalidations, which leaves the CPU to labeling. Subclasses implement
    `_create_update_task`, and may override the other methods under "Hooks".
    """

    changed = Signal()
    """`value`, `job`, `error_message` or `is_up_to_date` changed."""
    computed = Signal()
    """`compute` succeeded. Emitted after `changed`."""

    def __init__(self, session: DatasetSession, jobs: JobManager, update_title: str) -> None:
        super().__init__()
        self.value: Value | None = None
        self.error_message = ""
        self.is_active = False
        self._session = session
        self._slot = JobSlot(jobs)
        self._update_title = update_title
        self._pending = Invalidation()
        self._in_progress = Invalidation()
        """What the running job will resolve. It becomes pending again if the job does not succeed."""
        self._was_busy = session.is_busy
        self._update_timer = QTimer(self, singleShot=True)
        self._update_timer.timeout.connect(self.update_now)
        session.opened.connect(self.reset_state)
        session.edited.connect(self._on_edited)
        session.status_changed.connect(self._on_status_changed)

    @property
    def job(self) -> Job | None:
        return self._slot.job

    @property
    def is_up_to_date(self) -> bool:
        return self.value is not None and not (self.job or self._pending or self._session.is_busy)

    def compute(self, title: str, task: Task[Value], on_success: Callable[[], object] | None = None) -> None:
        """Compute a new value in the background. `on_success` runs just before `changed` announces it."""

        def on_computed(value: Value) -> None:
            if on_success:
                on_success()
            self._on_job_succeeded(value)
            self.computed.emit()

        def on_interrupted(error: Exception | None = None) -> None:
            self._on_job_interrupted(error)
            self.schedule_update()

        self._start_job(title, task, on_computed, on_interrupted)

    def set_value(self, value: Value) -> None:
        self.value = value
        self.changed.emit()

    def set_active(self, is_active: bool) -> None:
        self.is_active = is_active
        self.schedule_update()

    def invalidate_images(self, image_ids: Collection[str], *, affects_all_images: bool = False) -> None:
        """Record that the labels of `image_ids` may have changed, and schedule an update."""
        if self._is_updatable or self.job:
            self._pending.image_ids.update(image_ids)
            self._pending.affects_all_images |= affects_all_images
            self.schedule_update()

    def invalidate_all(self) -> None:
        self.invalidate_images((), affects_all_images=True)

    def schedule_update(self) -> None:
        delay_ms = self._get_update_delay_ms()
        if not delay_ms:
            self.update_now()
        elif self._pending and not self._update_timer.isActive():
            self._update_timer.start(delay_ms)

    def update_now(self) -> None:
        """Resolve the pending invalidations, unless the result is inactive or other work must end first."""
        dataset = self._session.dataset
        if dataset is None or self.job or self._session.is_busy:
            return
        if not (self.is_active and self._pending and self._is_updatable):
            return
        if self._pending.has_few_images and self._can_update_inline(dataset):
            task = self._create_update_task(dataset, self._pending, is_inline=True)
            self._pending = Invalidation()
            self.set_value(task(ignore_progress))
        else:
            task = self._create_update_task(dataset, self._pending, is_inline=False)
            self._start_job(self._update_title, task, self._on_job_succeeded, self._on_job_interrupted)

    def reset_state(self) -> None:
        """Discard the value, the running job and the pending invalidations."""
        self._slot.discard_job()
        self.value = None
        self.error_message = ""
        self._pending = Invalidation()
        self._in_progress = Invalidation()
        self.changed.emit()

    def close(self) -> None:
        self.is_active = False
        self._update_timer.stop()

    # Hooks

    def _create_update_task(self, dataset: Dataset, changes: Invalidation, *, is_inline: bool) -> Task[Value]:
        """Return the task that applies `changes`. Unless `is_inline`, it will run on a worker thread."""
        raise NotImplementedError

    def _can_update_inline(self, dataset: Dataset) -> bool:
        """Return whether a few images can be updated fast enough for the GUI thread."""
        return False

    def _get_update_delay_ms(self) -> int:
        """Return the debounce interval between an invalidation and its update; 0 updates synchronously."""
        return 0

    @property
    def _is_updatable(self) -> bool:
        return self.value is not None

    def _on_job_succeeded(self, value: Value) -> None:
        self.value = value
        self._in_progress = Invalidation()
        self.schedule_update()
        self.changed.emit()

    def _on_job_interrupted(self, error: Exception | None = None) -> None:
        """Handle a job that raised `error` or was cancelled. The previous value stays, out of date."""
        self._abort_job()
        if error:
            self.error_message = format_error(error)
        self.changed.emit()

    # Internals

    def _start_job(
        self,
        title: str,
        task: Task[Value],
        on_success: Callable[[Value], None],
        on_interrupted: Callable[..., None],
    ) -> None:
        self._abort_job()
        # The task reads the current labels, so only later edits invalidate its result.
        self._in_progress = self._pending
        self._pending = Invalidation()
        self.error_message = ""
        self._slot.start_job(title, task, on_success, on_error=on_interrupted, on_cancel=on_interrupted)
        self.changed.emit()

    def _abort_job(self) -> None:
        """Discard the running job, and make the invalidations that it had taken pending again."""
        self._slot.discard_job()
        self._pending.image_ids |= self._in_progress.image_ids
        self._pending.affects_all_images |= self._in_progress.affects_all_images
        self._in_progress = Invalidation()

    def _on_edited(self, change: ChangeEvent) -> None:
        self.invalidate_images(change.images, affects_all_images=change.classes_changed)

    def _on_status_changed(self) -> None:
        if self._session.is_busy == self._was_busy:
            return
        self._was_busy = self._session.is_busy
        if self.job:
            # The job may read part of a background edit, which emits no `edited` signal if it is cancelled.
            self.invalidate_all()
        self.schedule_update()
