"""The dialog that creates or rebalances train, val and test in place."""

from collections.abc import Callable
from functools import partial
from typing import override

from PySide6.QtWidgets import QWidget

from app.panels.dataset_dialogs.preview_dialog import PreviewDialog
from app.panels.dataset_dialogs.ratio_controls import RatioControls
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import create_label
from model.data.dataset import Dataset
from model.data.splitting.plan import SplitPlan, plan_splits
from model.errors import ProgressCallback

_HELP_TEXT = (
    "Each class is divided by this ratio. Near-duplicates, augmented copies and neighboring frames stay "
    "together. The dataset's own directories, lists or COCO files change, and one Undo reverts them."
)


class SplitDialog(PreviewDialog[SplitPlan]):
    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__(workspace, parent, title="Split dataset", button_text="Split")
        self.ratio_controls = RatioControls()
        self.ratio_controls.changed.connect(self.invalidate_plan)
        self._create_layout(self.ratio_controls, create_label(_HELP_TEXT, "muted", wrap=True))
        self.resize(480, 500)

    @override
    def _create_task(self, dataset: Dataset) -> Callable[[ProgressCallback], SplitPlan]:
        return partial(plan_splits, dataset, self.ratio_controls.get_options())

    @override
    def _show_plan(self, plan: SplitPlan) -> None:
        self.table.set_counts(plan.counts)
        if plan.changes:
            lines = [f"{format_count(len(plan.changes), 'image')} will change split."]
        else:
            lines = ["The splits already have this ratio."]
        if plan.excluded_count:
            lines.append(
                f"{format_count(plan.excluded_count, 'image')} without confirmed labels will not be assigned."
            )
        if (status := self._workspace.session.save_status) and status.read_only_reason:
            lines.append(status.read_only_reason)
        self._show_summary([*lines, *plan.notes])

    @override
    def _can_apply(self, plan: SplitPlan) -> bool:
        return bool(plan.changes) and self._workspace.session.can_edit

    @override
    def _apply_plan(self, plan: SplitPlan) -> None:
        notifications = self._workspace.notifications
        sizes = ", ".join(f"{counts.image_count:,} {split}" for split, counts in plan.counts.items())
        self._workspace.session.apply_edit_in_background(
            "Splitting",
            lambda editor, progress: editor.set_splits(plan.changes, progress),
            lambda: notifications.show_info(f"Split the images into {sizes}. Undo reverts it."),
        )
