"""The Leaks page: finds copies of an image across splits and redundant duplicates, and fixes both."""

from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple

from PySide6.QtWidgets import QWidget

from app.state.jobs import JobSlot
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import ElidedLabel, create_hbox, create_label, create_push_button, create_vbox
from app.widgets.gallery import Gallery, GalleryTile
from app.widgets.run_cancel_toggle import RunCancelToggle
from app.workers.crop_loader import create_crop_loader
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.errors import ProgressCallback
from model.review.duplicates import DuplicateGroup, find_duplicates
from model.review.split_leakage import SplitLeak, find_split_leaks, plan_leak_fix


class _SearchResult(NamedTuple):
    leaks: list[SplitLeak]
    duplicates: list[DuplicateGroup]

    @property
    def redundant_ids(self) -> list[str]:
        return [image_id for group in self.duplicates for image_id in group.redundant_ids]


class SplitLeakagePage(QWidget):
    """Searches on request, and shows each group in a gallery."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._job_slot = JobSlot(workspace.jobs)
        self._result: _SearchResult | None = None
        self._tiles: list[tuple[str, str]] = []
        """The title and the image id of each tile."""
        self.summary_label = ElidedLabel()
        self._toggle = RunCancelToggle(
            self._start_search,
            lambda: self._job_slot.job,
            "Look for duplicates, and for images in two splits",
        )
        self.button = self._toggle.button
        self.fix_button = create_push_button(
            "Fix leaks", self._fix_leaks, "Move each group into one split, preferring train", "primary"
        )
        self.remove_button = create_push_button(
            "Remove duplicates", self._remove_duplicates, "Move redundant copies out; they can be restored"
        )
        self._note_label = create_label(
            "Leaks inflate metrics. Fix leaks moves each group to train, or else to val.", "muted", wrap=True
        )
        self.gallery = Gallery(create_crop_loader, "Leaks and duplicates")
        self.gallery.tile_activated.connect(lambda index: workspace.reveal_box(self._tiles[index][1]))
        self.setLayout(
            create_vbox(
                create_hbox(self.summary_label, self.button),
                self._toggle.progress_bar,
                self._note_label,
                self.gallery,
                create_hbox(self.fix_button, self.remove_button),
            )
        )
        workspace.session.opened.connect(self._reset_state)
        workspace.session.indexed.connect(self._update_view)
        workspace.session.edited.connect(self._on_edited)
        workspace.session.status_changed.connect(self._update_buttons)
        workspace.closing.connect(self.gallery.close_loader)
        self._update_view()

    def _reset_state(self) -> None:
        self._job_slot.discard_job()
        self._result = None
        self.gallery.crop_cache.clear()
        self.gallery.reset_position()
        self._update_view()

    def _on_edited(self, change: ChangeEvent) -> None:
        """Search again if images moved, or if a duplicate's labels changed and may no longer be redundant."""
        duplicates = self._result.duplicates if self._result else []
        duplicate_ids = {
            image_id for group in duplicates for image_id in (group.kept_id, *group.redundant_ids)
        }
        is_stale = change.layout_changed or not duplicate_ids.isdisjoint(change.images)
        if self._job_slot.is_running or (self._result and is_stale):
            self._start_search()

    def _start_search(self) -> None:
        self._reset_state()
        if dataset := self._workspace.session.dataset:
            self._job_slot.start_job(
                "Finding leaks",
                partial(_search_dataset, dataset),
                on_success=self._set_result,
                on_finished=self._update_view,
            )
            self._update_view()

    def _set_result(self, result: _SearchResult) -> None:
        self._result = result
        self._update_view()

    def _fix_leaks(self) -> None:
        session = self._workspace.session
        if (dataset := session.dataset) and (result := self._result):
            session.apply_edit_in_background(
                "Fixing leaks",
                lambda editor, progress: editor.set_splits(plan_leak_fix(dataset, result.leaks), progress),
                partial(
                    self._workspace.notifications.show_info,
                    f"Fixed {format_count(len(result.leaks), 'leak')}.",
                ),
            )

    def _remove_duplicates(self) -> None:
        if self._result:
            image_ids = self._result.redundant_ids
            self._workspace.session.apply_edit_in_background(
                "Removing duplicates",
                lambda editor, progress: editor.remove_images(image_ids, progress),
                partial(
                    self._workspace.notifications.show_info,
                    f"Removed {format_count(len(image_ids), 'duplicate')}.",
                ),
            )

    def _update_view(self) -> None:
        dataset = self._workspace.session.dataset
        result = self._result or _SearchResult([], [])
        self._tiles = tiles = _list_tiles(result)
        self._toggle.refresh("Find leaks", can_start=dataset is not None, is_primary=not tiles)
        counts = [
            format_count(len(result.leaks), "leak"),
            format_count(len(result.redundant_ids), "duplicate"),
        ]
        self.summary_label.setText(", ".join(counts) if tiles else "")
        self._note_label.setVisible(bool(result.leaks))
        self.fix_button.setVisible(bool(result.leaks))
        self.remove_button.setVisible(bool(result.duplicates))
        self._update_buttons()

        def create_tile(index: int) -> GalleryTile:
            assert dataset
            title, image_id = tiles[index]
            return GalleryTile((dataset.get_image_path(image_id), ()), title, PurePosixPath(image_id).name)

        self.gallery.placeholder_text = self._get_hint()
        self.gallery.set_tiles(len(tiles), create_tile)

    def _update_buttons(self) -> None:
        for button in (self.fix_button, self.remove_button):
            button.setEnabled(self._workspace.session.can_edit)

    def _get_hint(self) -> str:
        if self._workspace.session.dataset is None:
            return "Open a dataset to look for duplicates, and for images that are in more than one split."
        if self._job_slot.is_running:
            return "Comparing the images in the background."
        if self._result is not None:
            return "No image is duplicated, or in more than one split."
        return "Press Find leaks to look for duplicates, and for copies of an image in different splits."


def _search_dataset(dataset: Dataset, progress: ProgressCallback) -> _SearchResult:
    return _SearchResult(find_split_leaks(dataset, progress), find_duplicates(dataset, progress))


def _list_tiles(result: _SearchResult) -> list[tuple[str, str]]:
    """Return the title and the image id of each tile. Duplicates within a leak are not listed again."""
    tiles = []
    redundant_ids = set(result.redundant_ids)
    for number, leak in enumerate(result.leaks, 1):
        for image_id, split in leak.splits_by_image.items():
            title = f"{number:,} · {split}"
            tiles.append((f"{title}, duplicate" if image_id in redundant_ids else title, image_id))
    leaked_ids = {image_id for _, image_id in tiles}
    groups = [group for group in result.duplicates if not leaked_ids.issuperset(group.redundant_ids)]
    for number, group in enumerate(groups, len(result.leaks) + 1):
        tiles.append((f"{number:,} · original", group.kept_id))
        tiles += [(f"{number:,} · duplicate", image_id) for image_id in group.redundant_ids]
    return tiles
