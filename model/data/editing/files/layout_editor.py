"""Undoable, kill-safe operations that move images, and the loading of moves by other programs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from model.data.config.config_file import has_config_suffix
from model.data.dataset import Dataset
from model.data.editing.false_backgrounds import has_pending_images
from model.data.editing.saver import BackgroundSaver
from model.data.editing.transactions import TransactionManager
from model.data.editing.undo_stack import ChangeEvent, UndoStack
from model.data.layout.naming import SPLITS
from model.data.storage.image_marks import build_moved_marks, find_moved_images
from model.data.types import Marks
from model.errors import BoxwrightError, ProgressCallback, ignore_progress

# Opening a dataset needs none of these, and they import msgspec.
lazy from model.data.editing.files import removal
lazy from model.data.editing.files.emptied_images import plan_emptied_images
lazy from model.data.editing.files.plan import LayoutPlan, PlanBuilder
lazy from model.data.editing.files.rescan import DiskScan, scan_dataset
lazy from model.data.editing.files.split_assignment import SplitPlanner
lazy from model.data.storage.file_plan import execute_plan


class LayoutEditor:
    """Each edit is one undo step, which waits for pending saves and cannot be part of another step."""

    def __init__(
        self,
        dataset: Dataset,
        undo_stack: UndoStack,
        transactions: TransactionManager,
        saver: BackgroundSaver,
    ) -> None:
        self._dataset = dataset
        self._undo_stack = undo_stack
        self._transactions = transactions
        self._saver = saver

    def list_removed_images(self) -> list[removal.RemovedImage]:
        return removal.list_removed_images(self._dataset)

    def remove_images(
        self, image_ids: Sequence[str], progress: ProgressCallback = ignore_progress
    ) -> ChangeEvent:
        """Move images and their labels to the directory of removed images."""
        image_ids = self._validate_image_ids(image_ids)
        with self._plan_step(progress) as builder:
            removal.plan_removal(builder, image_ids, progress)
            return self._apply_step(f"Remove {_format_image_count(image_ids)}", builder.plan, progress)

    def restore_images(
        self, removed_ids: Sequence[str], progress: ProgressCallback = ignore_progress
    ) -> ChangeEvent:
        """Return the images with these `RemovedImage.id` values to the dataset."""
        removed_ids = list(dict.fromkeys(removed_ids))
        with self._plan_step(progress) as builder:
            removal.plan_restoration(builder, removed_ids, progress)
            return self._apply_step(f"Restore {_format_image_count(removed_ids)}", builder.plan, progress)

    def set_splits(
        self, splits: Mapping[str, str | None], progress: ProgressCallback = ignore_progress
    ) -> ChangeEvent:
        """Assign each image to a split, or with None to no split, so that other trainers see it."""
        dataset = self._dataset
        if invalid_splits := set(splits.values()) - {*SPLITS, None}:
            raise BoxwrightError(f"The split must be one of {', '.join(SPLITS)}, got {invalid_splits.pop()}")
        if dataset.storage.hides_unlisted_images:
            raise BoxwrightError(f"Only one label file is open; open {dataset.root} to set splits")
        if dataset.format == "yolo" and not dataset.storage.uses_class_indices:
            raise BoxwrightError("The subdirectories have different class lists; export a copy to set splits")
        for key in dataset.storage.class_list_keys:
            if has_config_suffix(key.file) and not (dataset.root / key.file).is_relative_to(dataset.root):
                raise BoxwrightError(
                    f"{key.file} defines the splits and is read-only, because it is outside the dataset; "
                    f"move it into {dataset.root}, or export a copy with new splits"
                )
        self._validate_image_ids(list(splits))
        changed_splits = {item: split for item, split in splits.items() if dataset.get_split(item) != split}
        with self._plan_step(progress) as builder:
            if dataset.label_cache.index.is_open_ended:
                # A new `data.yaml` must name every class id in use.
                dataset.build_index(progress)
            planner = SplitPlanner(builder)
            new_ids = planner.plan_splits(changed_splits, progress) if changed_splits else {}
            planner.finish()
            # A COCO file gives no split to an image that it does not list.
            expected_splits = {
                new_ids[image_id]: split
                for image_id, split in changed_splits.items()
                if not dataset.storage.is_multi_image or self._has_document(image_id)
            }
            description = f"Set the split of {_format_image_count(list(changed_splits))}"
            return self._apply_step(description, builder.plan, progress, expected_splits)

    def record_added_images(self, image_ids: Sequence[str]) -> None:
        """Record that new image files were written, as a step whose undo removes them."""
        plans: list[LayoutPlan] = []
        # A scan that is under way may have missed the files.
        self._saver.commit_count += 1

        def replay_step(is_redo: bool) -> ChangeEvent:
            with self._plan_step(ignore_progress) as builder:
                if is_redo:
                    return self._apply_plan(event.description, plans[-1].rebase(self._dataset))
                visible_ids = set(self._dataset.images)
                removal.plan_removal(
                    builder, [item for item in image_ids if item in visible_ids], ignore_progress
                )
                plans[:] = [builder.plan.invert()]
                return self._apply_plan(event.description, builder.plan)

        event = ChangeEvent(
            f"Add {_format_image_count(image_ids)}", tuple(image_ids), False, layout_changed=True
        )
        self._undo_stack.record_layout_step(event, replay_step)

    def update_emptied_images(self) -> ChangeEvent | None:
        """Take images that lost their last box out of their split, and return those labeled again."""
        if not has_pending_images(self._dataset):
            return None
        with self._plan_step(ignore_progress) as builder:
            expected_splits = plan_emptied_images(builder)
            return self._apply_step("Update the splits", builder.plan, ignore_progress, expected_splits)

    def scan_disk(self) -> Callable[[], ChangeEvent | None] | None:
        """List the files again, on any thread. Return None if no image was added, renamed or deleted.

        Otherwise, return a function that loads the result. It returns None, and does nothing, if the dataset
        was edited after the scan began.
        """
        dataset = self._dataset
        commit_count = None if self._saver.pending_entries else self._saver.commit_count
        scan = scan_dataset(dataset)
        if not scan.changed_ids:
            return None
        marks = dataset.working_copy.marks.copy()
        # Among identical files, one that has just appeared is the better match.
        moved_ids = find_moved_images(dataset.root, marks, scan.changed_ids.intersection(scan.image_ids))
        moved_ids |= find_moved_images(dataset.root, marks, scan.dataset.split_resolver.image_ids)
        gone_ids = dict.fromkeys(scan.changed_ids.difference(scan.image_ids))
        return partial(
            self._load_scan, scan, commit_count, gone_ids | moved_ids, build_moved_marks(marks, moved_ids)
        )

    def _load_scan(
        self, scan: DiskScan, commit_count: int | None, moved_images: dict[str, str | None], marks: Marks
    ) -> ChangeEvent | None:
        if commit_count != self._saver.commit_count:
            return None
        old_classes = self._dataset.classes
        self._dataset.working_copy.set_derived_marks(marks)
        changed_ids = scan.changed_ids.union(name for _, name in marks)
        self._dataset.replace_layout(scan.dataset, scan.image_ids, changed_ids)
        classes_changed = old_classes != self._dataset.classes
        return ChangeEvent("Reload", tuple(changed_ids), classes_changed, True, moved_images)

    def _has_document(self, image_id: str) -> bool:
        return (
            self._dataset.working_copy.read_document(self._dataset.storage.get_document_key(image_id))
            is not None
        )

    def _validate_image_ids(self, image_ids: Sequence[str]) -> list[str]:
        if unknown_ids := set(image_ids).difference(self._dataset.images):
            raise BoxwrightError(f"{min(unknown_ids)} is not an image of the dataset")
        return list(dict.fromkeys(image_ids))

    @contextmanager
    def _plan_step(self, progress: ProgressCallback) -> Iterator[PlanBuilder]:
        """Exclude other edits, bring the files and the dataset into agreement, and yield an empty plan."""
        with self._transactions.begin():
            if self._transactions.depth > 1:
                raise BoxwrightError("Images cannot be moved as a part of another edit")
            self._saver.wait_until_saved(progress)
            for key in self._dataset.storage.class_list_keys:
                self._dataset.reload_if_stale(key.file)
            yield PlanBuilder(self._dataset)

    def _apply_step(
        self,
        description: str,
        plan: LayoutPlan,
        progress: ProgressCallback,
        expected_splits: Mapping[str, str | None] | None = None,
    ) -> ChangeEvent:
        if not plan.operations and not plan.new_marks:
            return ChangeEvent(description, (), classes_changed=False)

        def replay_step(is_redo: bool) -> ChangeEvent:
            with self._plan_step(ignore_progress):
                return self._apply_plan(
                    description, (plan if is_redo else plan.invert()).rebase(self._dataset)
                )

        event = self._apply_plan(description, plan, progress, expected_splits)
        self._undo_stack.record_layout_step(event, replay_step)
        return event

    def _apply_plan(
        self,
        description: str,
        plan: LayoutPlan,
        progress: ProgressCallback = ignore_progress,
        expected_splits: Mapping[str, str | None] | None = None,
    ) -> ChangeEvent:
        """Execute `plan` and load the result. It is reverted if the dataset then lacks `expected_splits`."""
        dataset = self._dataset
        old_classes = dataset.classes
        moved_images = {old_id: new_id for old_id, new_id in plan.image_pairs if old_id and old_id != new_id}
        # Marks that exist only in memory would not be found again after a kill.
        self._saver.store_marks({})
        execute_plan(dataset.root, plan.operations, plan.new_marks, self._saver.store_marks, progress)
        try:
            scan = scan_dataset(dataset, include_subdirectories=any(moved_images.values()))
            for image_id, split in (expected_splits or {}).items():
                if (actual_split := scan.dataset.get_split(image_id)) != split:
                    raise BoxwrightError(
                        f"The dataset's layout would put {image_id} in {actual_split or 'no split'}, not in "
                        f"{split or 'no split'}, so nothing was changed; export a copy with these splits"
                    )
        except BoxwrightError:
            inverse = plan.invert()
            execute_plan(
                dataset.root, inverse.operations, inverse.new_marks, self._saver.store_marks, ignore_progress
            )
            scan = scan_dataset(dataset)
            dataset.replace_layout(scan.dataset, scan.image_ids, scan.changed_ids)
            raise
        image_ids = dict.fromkeys(image_id for pair in plan.image_pairs for image_id in pair if image_id)
        changed_ids = scan.changed_ids.union(image_ids)
        dataset.replace_layout(scan.dataset, scan.image_ids, changed_ids)
        dataset.label_cache.index_images([item for item in dataset.images if item in changed_ids])
        visible_ids = set(dataset.images)
        moved_images = {
            old_id: new_id if new_id in visible_ids else None for old_id, new_id in moved_images.items()
        }
        return ChangeEvent(description, tuple(image_ids), old_classes != dataset.classes, True, moved_images)


def _format_image_count(image_ids: Sequence[str]) -> str:
    return "1 image" if len(image_ids) == 1 else f"{len(image_ids):,} images"
