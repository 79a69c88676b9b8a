"""The dialog that exports the dataset, the filtered list, the selection or one split."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import override

from PySide6.QtWidgets import QCheckBox, QGridLayout, QWidget

from app.dataset_export import find_export_directory, format_losses, start_export_job
from app.file_dialogs import FileDialogs
from app.panels.dataset_dialogs.preview_dialog import PreviewDialog
from app.panels.dataset_dialogs.ratio_controls import RatioControls
from app.state.workspace import Workspace
from app.widgets.controls import ElidedLabel, create_combo_box, create_hbox, create_label, create_push_button
from model.data.convert import write_export
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.data.exporting.plan import ExportOptions, ExportPlan, plan_export
from model.data.formats.registry import LABEL_FORMATS
from model.errors import ProgressCallback


class ExportDialog(PreviewDialog[ExportPlan]):
    def __init__(
        self,
        workspace: Workspace,
        dialogs: FileDialogs,
        parent: QWidget,
        *,
        format_name: str | None = None,
        use_selection: bool = False,
    ) -> None:
        """`format_name` defaults to the dataset's format."""
        super().__init__(workspace, parent, title="Export dataset", button_text="Export")
        dataset = workspace.session.dataset
        assert dataset is not None
        self._dataset_root = dataset.root
        self._parent_directory = dataset.root.parent
        self._dialogs = dialogs
        self._scopes: list[ExportOptions] = []
        """The options that each item of `scope_combo_box` stands for."""
        self.scope_combo_box = create_combo_box("Images", "The images to export")
        self._add_scopes(dataset, use_selection=use_selection)
        self.format_combo_box = create_combo_box("Format", "The label format of the copy")
        for name, label_format in LABEL_FORMATS.items():
            self.format_combo_box.addItem(label_format.title, name)
        self.format_combo_box.setCurrentIndex(self.format_combo_box.findData(format_name or dataset.format))
        self.splits_combo_box = create_combo_box(
            "Splits", "The splits of the copy; the dataset's own do not change"
        )
        self.splits_combo_box.addItems(["Keep the current splits", "Divide by ratio"])
        self.ratio_controls = RatioControls()
        self.unlabeled_checkbox = QCheckBox("Include unlabeled and model-labeled images")
        self.unlabeled_checkbox.setToolTip("Other trainers take them for background and for ground truth")
        self.directory_label = ElidedLabel()
        directory_button = create_push_button(
            "Change…", self._ask_directory, "Choose where to create the copy"
        )
        directory_button.setAutoDefault(False)

        grid = QGridLayout()
        grid.setSpacing(8)
        grid.setColumnStretch(1, 1)
        fields = (
            ("Images", self.scope_combo_box),
            ("", self.unlabeled_checkbox),
            ("Format", self.format_combo_box),
            ("Splits", self.splits_combo_box),
            ("", self.ratio_controls),
        )
        for row, (title, field) in enumerate(fields):
            if title:
                grid.addWidget(create_label(title), row, 0)
            grid.addWidget(field, row, 1)
        grid.addWidget(create_label("Save as"), len(fields), 0)
        grid.addLayout(create_hbox(self.directory_label, directory_button), len(fields), 1)
        self._create_layout(grid)
        self.resize(540, 620)

        for combo_box in (self.scope_combo_box, self.format_combo_box, self.splits_combo_box):
            combo_box.currentIndexChanged.connect(self._on_options_changed)
        self.unlabeled_checkbox.toggled.connect(self._on_options_changed)
        self.ratio_controls.changed.connect(self._on_options_changed)
        workspace.session.images_changed.connect(self._on_images_changed)
        self._on_options_changed()

    def _add_scopes(self, dataset: Dataset, *, use_selection: bool) -> None:
        """List what can be exported. The default is the selection if requested, else the filtered list."""
        options = ExportOptions(format_name=dataset.format)
        listed_ids = self._workspace.navigator.image_ids
        selected_ids = self._workspace.image_selection.get_image_ids()

        def add_scope(text: str, scope: ExportOptions, *, is_default: bool = False) -> None:
            self._scopes.append(scope)
            self.scope_combo_box.addItem(text)
            if is_default:
                self.scope_combo_box.setCurrentIndex(len(self._scopes) - 1)

        add_scope(f"All images ({len(dataset.images):,})", options)
        if len(listed_ids) < len(dataset.images):
            text = f"The current filter ({len(listed_ids):,})"
            add_scope(text, replace(options, image_ids=listed_ids), is_default=True)
        if use_selection or len(selected_ids) > 1:
            text = f"The selection ({len(selected_ids):,})"
            add_scope(text, replace(options, image_ids=selected_ids), is_default=use_selection)
        for split in dataset.splits:
            add_scope(f"The {split} split", replace(options, split=split))

    def _on_images_changed(self, change: ChangeEvent) -> None:
        """Follow moved images, whose ids have changed."""
        for index, scope in enumerate(self._scopes):
            if scope.image_ids is not None:
                new_ids = (change.moved_images.get(image_id, image_id) for image_id in scope.image_ids)
                self._scopes[index] = replace(scope, image_ids=list(filter(None, new_ids)))

    def _on_options_changed(self) -> None:
        self.ratio_controls.setVisible(self._is_ratio_enabled)
        self._update_directory()
        self.invalidate_plan()

    @property
    def _is_ratio_enabled(self) -> bool:
        return self.splits_combo_box.currentIndex() == 1

    def _update_directory(self) -> None:
        self._output_directory = find_export_directory(
            self._parent_directory, self._dataset_root, self.format_combo_box.currentData()
        )
        self.directory_label.setText(str(self._output_directory))

    def _ask_directory(self) -> None:
        if directory := self._dialogs.ask_directory("Choose where to create the copy"):
            self._parent_directory = directory
            self._update_directory()
        self.activateWindow()

    @override
    def _create_task(self, dataset: Dataset) -> Callable[[ProgressCallback], ExportPlan]:
        options = replace(
            self._scopes[self.scope_combo_box.currentIndex()],
            format_name=self.format_combo_box.currentData(),
            split_options=self.ratio_controls.get_options() if self._is_ratio_enabled else None,
            include_unlabeled=self.unlabeled_checkbox.isChecked(),
        )
        return partial(plan_export, dataset, options)

    @override
    def _show_plan(self, plan: ExportPlan) -> None:
        self.table.set_counts(plan.counts)
        self._show_summary([*plan.notes, *format_losses(plan.losses)] or ["Nothing is left out."])

    @override
    def _can_apply(self, plan: ExportPlan) -> bool:
        return self._workspace.session.is_idle

    @override
    def _apply_plan(self, plan: ExportPlan) -> None:
        start_export_job(
            self._workspace, partial(write_export, plan, self._output_directory), self._output_directory
        )
