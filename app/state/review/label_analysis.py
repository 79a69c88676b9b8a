"""The `IncrementalResult` for review results that update themselves per image."""

from collections.abc import Callable, Collection
from typing import Protocol, Self, override

from app.state.incremental_result import IncrementalResult, Invalidation, Task
from model.data.dataset import Dataset
from model.errors import ProgressCallback


class SupportsImageUpdate(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    def update_images(
        self, dataset: Dataset, image_ids: Collection[str], progress: ProgressCallback, /
    ) -> Self:
        """Return a copy that reflects the current labels of `image_ids`."""


class LabelAnalysis[Value: SupportsImageUpdate](IncrementalResult[Value]):
    """Updates synchronously after small edits, because the user edits labels through its rows.

    For the same reason an out-of-date value is never kept: `value` is None after a failed or cancelled job.
    """

    @override
    def compute(self, title: str, task: Task[Value], on_success: Callable[[], object] | None = None) -> None:
        self.reset_state()
        if dataset := self._session.dataset:
            super().compute(title, _retry_on_class_change(dataset, task), on_success)

    @override
    def _create_update_task(self, dataset: Dataset, changes: Invalidation, *, is_inline: bool) -> Task[Value]:
        value = self.value
        assert value is not None
        image_ids = changes.image_ids.union(dataset.images if changes.affects_all_images else ())
        return _retry_on_class_change(
            dataset, lambda progress: value.update_images(dataset, image_ids, progress)
        )

    @override
    def _can_update_inline(self, dataset: Dataset) -> bool:
        return self.value is not None and self.value.classes == dataset.classes

    @override
    def _on_job_interrupted(self, error: Exception | None = None) -> None:
        self.value = None
        super()._on_job_interrupted(error)


def _retry_on_class_change[Value](dataset: Dataset, task: Task[Value]) -> Task[Value]:
    return lambda progress: dataset.retry_on_class_change(lambda: task(progress))
