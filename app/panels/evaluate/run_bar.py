"""The controls that select the split and a baseline model, and start or cancel an evaluation."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QWidget

from app.file_dialogs import FileDialogs
from app.state.evaluation import EvaluationController
from app.state.prediction_file import PredictionFileLoader
from app.state.workspace import Workspace
from app.widgets.controls import (
    create_combo_box,
    create_hbox,
    create_vbox,
)
from app.widgets.run_cancel_toggle import RunCancelToggle
from model.evaluation.subset import ALL_SPLITS, TRAIN_SPLIT
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig

_BROWSE_ITEM = 0
_BROWSE_PREDICTIONS_ITEM = 1


class RunBar(QWidget):
    """The split and baseline combo boxes, the Evaluate button and its progress bar."""

    def __init__(
        self,
        workspace: Workspace,
        controller: EvaluationController,
        ask_model_path: Callable[[], Path | None],
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._controller = controller
        self._ask_model_path = ask_model_path
        self._stored_configs: dict[str, DetectorConfig] = {}
        """The predictions files that were loaded for the open dataset, by source."""
        self._prediction_loader = PredictionFileLoader(
            workspace.session,
            workspace.jobs,
            workspace.notifications,
            ask_open_path=FileDialogs(workspace, self).ask_open_path,
            on_loaded=self._on_predictions_loaded,
            parent=self,
        )
        self.split_combo = create_combo_box(
            "Split", "The images to score. Automatic is val, else test, else all"
        )
        self.baseline_combo = create_combo_box("Compare with", "A second model to score on the same images")
        self._toggle = RunCancelToggle(
            self._start_evaluation, lambda: controller.job, "Score the model against your labels"
        )
        self.button = self._toggle.button
        self.progress = self._toggle.progress_bar
        control_row = create_hbox(self.split_combo, self.baseline_combo, self.button)
        control_row.setStretch(0, 4)
        control_row.setStretch(1, 5)
        self.setLayout(create_vbox(control_row, self.progress))
        self.baseline_combo.activated.connect(self._on_baseline_activated)
        self.split_combo.activated.connect(lambda: controller.set_split(self.split_combo.currentData()))
        controller.models_changed.connect(self._populate_baselines)
        workspace.detection.model_changed.connect(self._populate_splits)
        workspace.session.opened.connect(self._populate_splits)
        workspace.session.indexed.connect(self._populate_splits)
        workspace.detection.model_changed.connect(self._populate_baselines)
        workspace.model_list.changed.connect(self._populate_baselines)
        workspace.session.opened.connect(self._clear_stored_configs)
        workspace.session.images_changed.connect(self._clear_stored_configs)
        controller.status_changed.connect(self._update_toggle)
        self._populate_splits()
        self._populate_baselines()

    def compare_with(self, baseline: DetectorConfig) -> None:
        """Start evaluating the current model against `baseline`."""
        self._populate_baselines(baseline.source)
        if config := self._workspace.detection.config:
            self._controller.start_evaluation([config, baseline], self.split_combo.currentData())

    def _start_evaluation(self) -> None:
        if config := self._workspace.detection.config:
            baseline = self.baseline_combo.currentData()
            baselines = (
                [self._stored_configs.get(baseline) or config.with_source(baseline)] if baseline else []
            )
            models = [*baselines, config] if self._is_swapped(baseline) else [config, *baselines]
            self._controller.start_evaluation(models, self.split_combo.currentData())

    def _is_swapped(self, baseline: str | None) -> bool:
        """Return whether the last run compared these two models and now has `baseline` as its primary."""
        models = self._controller.models
        config = self._workspace.detection.config
        if len(models) < 2 or not isinstance(models[0], DetectorConfig):
            return False
        return models[0].source == baseline and models[0] != models[1] == config

    def _populate_splits(self) -> None:
        dataset = self._workspace.session.dataset
        selected = self.split_combo.currentData()
        self.split_combo.clear()
        self.split_combo.addItem("Auto split", None)
        for split in dataset.splits if dataset else ():
            self.split_combo.addItem(f"{split} split", split)
        if (
            dataset
            and TRAIN_SPLIT not in dataset.splits
            and (info := self._workspace.detection.info)
            and info.training_image_digests
        ):
            self.split_combo.addItem("Trained on", TRAIN_SPLIT)
        self.split_combo.addItem("All images", ALL_SPLITS)
        self.split_combo.setCurrentIndex(max(self.split_combo.findData(selected), 0))
        self._update_toggle()

    def _populate_baselines(self, selected: str | None = None) -> None:
        selected = selected or self.baseline_combo.currentData()
        titles = {
            name: entry.title
            for name, entry in CATALOG.items()
            if entry.is_downloaded and not entry.is_backbone
        }
        if selected and self._is_swapped(selected) and (result := self._controller.result):
            titles[selected] = result.evaluations[1].name
        self.baseline_combo.clear()
        self.baseline_combo.addItem("No comparison", None)
        for source in dict.fromkeys(
            [
                *([selected] if selected else []),
                *self._stored_configs,
                *self._workspace.model_list.sources,
                *titles,
            ]
        ):
            self.baseline_combo.addItem(f"vs {titles.get(source) or Path(source).stem}", source)
        self.baseline_combo.addItem("vs a model file…", _BROWSE_ITEM)
        self.baseline_combo.addItem("vs predictions…", _BROWSE_PREDICTIONS_ITEM)
        self.baseline_combo.setCurrentIndex(1 if selected else 0)
        self.baseline_combo.view().setMinimumWidth(
            min(self.baseline_combo.view().sizeHintForColumn(0) + 24, 400)
        )
        self._update_toggle()

    def _on_baseline_activated(self) -> None:
        if self.baseline_combo.currentData() == _BROWSE_ITEM:
            path = self._ask_model_path()
            self._populate_baselines(str(path) if path else None)
        elif self.baseline_combo.currentData() == _BROWSE_PREDICTIONS_ITEM:
            self.baseline_combo.setCurrentIndex(0)
            self._prediction_loader.select_file()
        else:
            self._populate_baselines()

    def _on_predictions_loaded(self, config: DetectorConfig) -> None:
        self._stored_configs[config.source] = config
        self._populate_baselines(config.source)

    def _clear_stored_configs(self) -> None:
        """Drop the loaded predictions, whose image ids no longer apply."""
        if self.baseline_combo.currentData() in self._stored_configs:
            self.baseline_combo.setCurrentIndex(0)
        self._stored_configs.clear()
        self._populate_baselines()

    def _update_toggle(self) -> None:
        can_start = bool(self._workspace.session.dataset and self._workspace.detection.info)
        self._toggle.refresh("Evaluate", can_start=can_start)
