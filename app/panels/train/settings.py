"""The training controls: the time budget and the advanced settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QAbstractSpinBox, QCheckBox, QDoubleSpinBox, QGridLayout, QSpinBox, QWidget

from app.panels.train.formatting import format_duration
from app.state.training.controller import OptionsFactory, TrainingController
from app.state.training.run_history import get_model_name
from app.theme import load_icon
from app.widgets.controls import (
    TAB_FOCUS_ONLY,
    create_combo_box,
    create_hbox,
    create_label,
    create_segmented_control,
    create_tool_button,
    create_vbox,
    set_accessible_text,
)
from model.inference.catalog import CATALOG
from model.inference.config import INPUT_SIZES, DetectorConfig
from model.inference.registry import get_model_name_patterns
from model.network.layers import MAX_LAYERS
from model.training.loss.config import LOSS_CONFIGS
from model.training.options import MAX_BATCH_SIZE, MAX_EPOCHS, MAX_LEARNING_RATE, MAX_SECONDS, TrainingOptions

_PRESET_SECONDS: tuple[float, ...] = (15, 60, 300)
_BROWSE_ITEM = 0


class DurationSelector(QWidget):
    """Selects the time budget: a preset, or a custom number of minutes."""

    def __init__(self, focus_canvas: Callable[[], object]) -> None:
        super().__init__()
        self._focus_canvas = focus_canvas
        preset_tooltips = {title: f"Train for {title}" for title in map(format_duration, _PRESET_SECONDS)}
        self.presets = create_segmented_control(
            "Time to train", preset_tooltips | {"Other": "Type a number of minutes"}
        )
        self.presets.setCurrentIndex(1)
        self.minutes = QDoubleSpinBox(decimals=1, minimum=0.1, maximum=MAX_SECONDS / 60, value=15)
        self.minutes.setSuffix(" min")
        _configure_spin_box(self.minutes, "Minutes to train")
        self.minutes.setFixedWidth(self.fontMetrics().horizontalAdvance("0000.0 min") + 12)
        self.minutes.hide()
        self.minutes.returnPressed.connect(focus_canvas)
        self.presets.currentChanged.connect(self._on_preset_changed)
        self.setLayout(create_hbox(self.presets, self.minutes))

    @property
    def seconds(self) -> float:
        return (*_PRESET_SECONDS, self.minutes.value() * 60)[self.presets.currentIndex()]

    def set_seconds(self, seconds: float) -> None:
        """Display the budget of a run that was started elsewhere, without moving the focus."""
        if seconds == self.seconds:
            return
        is_custom = seconds not in _PRESET_SECONDS
        with QSignalBlocker(self.presets):
            self.presets.setCurrentIndex(
                len(_PRESET_SECONDS) if is_custom else _PRESET_SECONDS.index(seconds)
            )
        self.minutes.setVisible(is_custom)
        if is_custom:
            self.minutes.setValue(seconds / 60)

    def _on_preset_changed(self, index: int) -> None:
        if self.minutes.hasFocus():
            self._focus_canvas()  # Otherwise focus would pass to Train, where Space starts a run.
        self.minutes.setVisible(index == len(_PRESET_SECONDS))
        if index == len(_PRESET_SECONDS):
            self.minutes.setFocus()
            self.minutes.selectAll()


class AdvancedSettings(QWidget):
    """A collapsible form: the base model, the hyperparameters and the precision."""

    changed = Signal()
    """The base model or the epoch count changed."""

    def __init__(
        self,
        training: TrainingController,
        ask_open_path: Callable[[str, str], Path | None],
        focus_canvas: Callable[[], object],
    ) -> None:
        super().__init__()
        self._training = training
        self._ask_open_path = ask_open_path
        self._focus_canvas = focus_canvas
        self.base_model_combo = create_combo_box("Start from", "The base model to fine-tune")
        self.base_model_combo.addItem("The current model", None)
        for name, entry in CATALOG.items():
            self.base_model_combo.addItem(entry.title, name)
        self.base_model_combo.addItem("A model or backbone file…", _BROWSE_ITEM)
        self.base_model_combo.activated.connect(self._on_base_model_activated)
        self.epochs = QSpinBox(maximum=MAX_EPOCHS)
        self.epochs.setSpecialValueText("By time")
        _configure_spin_box(self.epochs, "Epochs", "Train for this many epochs. 0 trains for the chosen time")
        self.epochs.valueChanged.connect(self.changed)
        self.seed = QSpinBox(maximum=2**31 - 1)
        _configure_spin_box(self.seed, "Seed", "With a number of epochs, the same seed repeats a run")
        self.learning_rate = QDoubleSpinBox(decimals=4, maximum=MAX_LEARNING_RATE, singleStep=0.001)
        _configure_spin_box(
            self.learning_rate,
            "Learning rate",
            "The largest update, relative to a kernel's norm. 0 is automatic",
        )
        self.batch_size = QSpinBox(maximum=MAX_BATCH_SIZE)
        _configure_spin_box(self.batch_size, "Batch", "The batch size, in crops per step. 0 is automatic")
        self.frozen_layers = QSpinBox(minimum=-1, maximum=MAX_LAYERS, value=-1)
        _configure_spin_box(
            self.frozen_layers, "Frozen layers", "Leading layers that are not trained. -1 is automatic"
        )
        automatic_fields = (self.learning_rate, self.batch_size, self.frozen_layers)
        for field in automatic_fields:
            field.setSpecialValueText("Auto")
        self._spin_boxes = (self.epochs, self.seed, *automatic_fields)
        for field in self._spin_boxes:
            field.returnPressed.connect(focus_canvas)
        self.size_combo = create_combo_box(
            "Image size", "Larger finds smaller objects, and is slower", min_characters=4
        )
        self.size_combo.addItem("Automatic", None)
        for size in INPUT_SIZES:
            self.size_combo.addItem(str(size), size)
        self.loss_combo = create_combo_box("Loss", "Classic is the original YOLOv3 loss", min_characters=4)
        for name in LOSS_CONFIGS:
            self.loss_combo.addItem(name.capitalize(), name)
        self.horizontal_flip = _create_checkbox(
            "Horizontal flip",
            "Off if class names mention left or right, or if you clear it",
            is_checked=True,
        )
        self.fp32 = _create_checkbox(
            "Always fp32", "Slower, but may help if the loss diverges", is_checked=False
        )

        self._expand_action = QAction(
            load_icon("next"), "Advanced settings", self, toolTip="Show or hide the advanced settings"
        )
        self._expand_action.triggered.connect(self._toggle_expanded)
        self.fields = self._create_fields()
        self.fields.hide()
        self.setLayout(
            create_vbox(create_hbox(create_tool_button(self._expand_action), None), self.fields, spacing=2)
        )

    @property
    def base_model(self) -> DetectorConfig:
        source = self.base_model_combo.currentData()
        return (
            self._training.history.get_detector_config(source)
            if source
            else self._training.default_base_model
        )

    def create_options_factory(self, seconds: float) -> OptionsFactory:
        """Bind the current settings and the time budget `seconds` to `TrainingOptions`."""
        base = self.base_model
        precision = "fp32" if self.fp32.isChecked() or base.precision == "fp32" else "auto"
        return partial(
            TrainingOptions,
            base_model=replace(
                base, input_size=self.size_combo.currentData() or base.input_size, precision=precision
            ),
            seconds=seconds,
            epochs=self.epochs.value() or None,
            seed=self.seed.value(),
            loss_name=self.loss_combo.currentData(),
            horizontal_flip=self.horizontal_flip.isChecked(),
            calibrate_int8=True,
            learning_rate=self.learning_rate.value() or None,
            batch_size=self.batch_size.value() or None,
            frozen_layer_count=self.frozen_layers.value() if self.frozen_layers.value() >= 0 else None,
        )

    def select_current_model(self) -> None:
        self.base_model_combo.setCurrentIndex(0)
        self.changed.emit()

    def _create_fields(self) -> QWidget:
        fields = QWidget()
        grid = QGridLayout(fields)
        grid.setContentsMargins(0, 4, 0, 4)
        grid.setHorizontalSpacing(10)
        cells = {
            self.base_model_combo: (0, 0),
            self.epochs: (1, 0),
            self.seed: (1, 2),
            self.size_combo: (2, 0),
            self.loss_combo: (2, 2),
            self.learning_rate: (3, 0),
            self.batch_size: (3, 2),
            self.frozen_layers: (4, 0),
        }
        for field, (row, column) in cells.items():
            grid.addWidget(create_label(field.accessibleName(), "muted"), row, column)
            grid.addWidget(field, row, column + 1, 1, 1 if row else 3)
            grid.setColumnStretch(column + 1, 1)
        grid.addWidget(self.horizontal_flip, 5, 0, 1, 2)
        grid.addWidget(self.fp32, 4, 2, 1, 2)
        return fields

    def collapse(self) -> None:
        """Hide the fields, to leave the room to a run's progress."""
        if not self.fields.isHidden():
            self._toggle_expanded()

    def _toggle_expanded(self) -> None:
        if any(field.hasFocus() for field in self._spin_boxes):
            self._focus_canvas()
        self.fields.setVisible(self.fields.isHidden())
        self._expand_action.setIcon(load_icon("next" if self.fields.isHidden() else "down"))

    def _on_base_model_activated(self, index: int) -> None:
        if self.base_model_combo.currentData() == _BROWSE_ITEM:
            patterns = " ".join(get_model_name_patterns(for_training=True))
            path = self._ask_open_path("Start from", f"Models ({patterns})")
            if path:
                self.base_model_combo.insertItem(index, get_model_name(DetectorConfig(str(path))), str(path))
            self.base_model_combo.setCurrentIndex(index if path else 0)
        self.changed.emit()


def _configure_spin_box(field: QAbstractSpinBox, name: str, tooltip: str = "") -> None:
    set_accessible_text(field, name, tooltip)
    field.setButtonSymbols(QAbstractSpinBox.ButtonSymbols.NoButtons)
    field.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
    field.setMinimumWidth(50)


def _create_checkbox(text: str, tooltip: str, *, is_checked: bool) -> QCheckBox:
    checkbox = QCheckBox(text)
    checkbox.setToolTip(tooltip)
    checkbox.setChecked(is_checked)
    checkbox.setFocusPolicy(TAB_FOCUS_ONLY)
    return checkbox
