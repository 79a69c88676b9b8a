"""The detection toolbar: model, image size, confidence and NMS IoU thresholds, and INT8."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtWidgets import QCheckBox, QMenu, QToolButton, QWidget

from app.state.detection.controller import MIN_SCORE_THRESHOLD
from app.state.workspace import Workspace
from app.widgets.controls import (
    TAB_FOCUS_ONLY,
    JumpSlider,
    create_combo_box,
    create_hbox,
    create_label,
    escape_tooltip,
    set_accessible_text,
)
from model.class_names import format_name_list
from model.inference.catalog import CATALOG
from model.inference.config import INPUT_SIZES, TILE_COUNTS, Capabilities

# Item data of the model combo box. Every other item holds a model source string.
_NO_MODEL = 0
_OPEN_MODEL = 1
_OPEN_PREDICTIONS = 2

_INT8_TOOLTIP = (
    "Detect faster with an INT8-quantized model, if it loses at most 1 point of mAP50:95. A model "
    "without a calibration is calibrated on these images or frames in the background"
)
_NMS_TOOLTIP = "Non-maximum suppression: of two boxes of one class with a higher IoU, keep the better"
_AGNOSTIC_NMS_TOOLTIP = "Suppress overlapping boxes of different classes too"
_SIZE_TOOLTIP = "Larger inputs find smaller objects, and are slower. Tiles go further still"


class ThresholdSlider(QWidget):
    """A labeled slider from `minimum` to 1, in steps of 0.01."""

    def __init__(
        self, name: str, *, tooltip: str, minimum: float, on_changed: Callable[[float], object]
    ) -> None:
        super().__init__()
        self.slider = JumpSlider()
        set_accessible_text(self.slider, name, tooltip)
        self.slider.setRange(round(minimum * 100), 100)
        self.slider.setPageStep(5)
        self.slider.setFixedWidth(self.fontMetrics().averageCharWidth() * 19)
        self.slider.valueChanged.connect(lambda percent: on_changed(percent / 100))
        self._value_label = create_label()
        self._value_label.setMinimumWidth(self.fontMetrics().horizontalAdvance("0.000"))
        self.setLayout(create_hbox(create_label(name, "muted"), self.slider, self._value_label, spacing=8))

    def set_value(self, value: float, text: str = "") -> None:
        """Display `value`, or `text` in place of its number, without calling `on_changed`."""
        with QSignalBlocker(self.slider):
            self.slider.setValue(round(value * 100))
        self._value_label.setText(text or f"{value:.2f}")


class ModelBar(QWidget):
    """Displays and edits the settings of the `DetectionController`."""

    def __init__(self, workspace: Workspace, open_model: Callable[[], None]) -> None:
        super().__init__()
        self._detection = detection = workspace.detection
        self._workspace = workspace
        self._open_model = open_model
        self.model_combo = create_combo_box("Model", min_characters=20)
        self.size_combo = create_combo_box("Image size", _SIZE_TOOLTIP, min_characters=5)
        self.size_combo.setPlaceholderText("–")
        self.int8_checkbox = QCheckBox("INT8")
        self.int8_checkbox.setAccessibleName("INT8")
        self.int8_checkbox.setFocusPolicy(TAB_FOCUS_ONLY)
        self.confidence = ThresholdSlider(
            "Confidence",
            tooltip="Show predictions that score at least this",
            minimum=MIN_SCORE_THRESHOLD,
            on_changed=self._on_confidence_changed,
        )
        self.nms_iou = ThresholdSlider(
            "NMS IoU",
            tooltip=_NMS_TOOLTIP,
            minimum=0,
            on_changed=detection.set_iou_threshold,
        )
        self.options_button = self._create_options_button()
        model_row = create_hbox(create_label("Model", "muted"), self.model_combo, spacing=8)
        size_row = create_hbox(create_label("Image size", "muted"), self.size_combo, spacing=8)
        self.setLayout(
            create_hbox(
                model_row,
                size_row,
                self.confidence,
                self.nms_iou,
                self.options_button,
                self.int8_checkbox,
                None,
                spacing=14,
            )
        )

        self.model_combo.activated.connect(self._on_model_activated)
        self.size_combo.activated.connect(self._on_size_activated)
        self.int8_checkbox.clicked.connect(detection.int8.set_enabled)
        detection.model_changed.connect(self._populate_combos)
        workspace.model_list.changed.connect(self._populate_combos)
        detection.model_changed.connect(self._update_thresholds)
        detection.model_changed.connect(self._update_int8_checkbox)
        detection.thresholds_changed.connect(self._update_thresholds)
        detection.int8.changed.connect(self._update_int8_checkbox)
        self._populate_combos()
        self._update_int8_checkbox()
        self._update_thresholds()

    @property
    def _capabilities(self) -> Capabilities:
        info = self._detection.info
        return info.capabilities if info else Capabilities()

    def _create_options_button(self) -> QToolButton:
        menu = QMenu(self, toolTipsVisible=True)
        self.class_thresholds_action = menu.addAction("Per-class confidence thresholds")
        self.class_thresholds_action.setCheckable(True)
        self.class_thresholds_action.triggered.connect(self._detection.set_class_thresholds_enabled)
        self.agnostic_nms_action = menu.addAction("Class-agnostic NMS")
        self.agnostic_nms_action.setCheckable(True)
        self.agnostic_nms_action.setToolTip(_AGNOSTIC_NMS_TOOLTIP)
        self.agnostic_nms_action.triggered.connect(self._detection.set_nms_class_agnostic)
        button = QToolButton()
        button.setText("Options")
        set_accessible_text(button, "Detection options", "Per-class thresholds and class-agnostic NMS")
        button.setFocusPolicy(TAB_FOCUS_ONLY)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        button.setMenu(menu)
        return button

    def _update_int8_checkbox(self) -> None:
        int8 = self._detection.int8
        can_quantize = self._capabilities.can_quantize
        tooltip = _INT8_TOOLTIP if can_quantize else "This kind of model cannot be quantized"
        self.int8_checkbox.setEnabled(can_quantize)
        self.int8_checkbox.setChecked(int8.is_enabled and can_quantize)
        self.int8_checkbox.setText("INT8 (not in use)" if int8.error_message else "INT8")
        self.int8_checkbox.setToolTip(escape_tooltip(int8.error_message or tooltip))

    def _update_thresholds(self) -> None:
        detection = self._detection
        self.confidence.set_value(
            detection.score_threshold, "Per class" if detection.uses_class_thresholds else ""
        )
        uses_nms = self._capabilities.needs_nms or detection.is_nms_class_agnostic
        nms_tooltip = _AGNOSTIC_NMS_TOOLTIP if detection.is_nms_class_agnostic else _NMS_TOOLTIP
        self.nms_iou.set_value(detection.iou_threshold, "" if uses_nms else "Off")
        self.nms_iou.setEnabled(uses_nms)
        self.nms_iou.slider.setToolTip(
            nms_tooltip if uses_nms else "This model outputs its final boxes, so it needs no NMS"
        )
        self.agnostic_nms_action.setChecked(detection.is_nms_class_agnostic)
        self._update_class_thresholds_action()

    def _update_class_thresholds_action(self) -> None:
        info = self._detection.info
        tooltip = "This model stores none. Training computes one for each class with enough validation boxes"
        if info and info.class_thresholds:
            entries = [
                f"{name} {threshold:.2f}"
                for name, threshold in zip(info.classes, info.class_thresholds, strict=True)
                if threshold is not None
            ]
            tooltip = f"Use the threshold with each class's best validation F1: {format_name_list(entries)}"
        action = self.class_thresholds_action
        action.setEnabled(bool(info and info.class_thresholds))
        action.setChecked(self._detection.uses_class_thresholds)
        action.setToolTip(escape_tooltip(tooltip))

    def _on_confidence_changed(self, value: float) -> None:
        self._detection.set_score_threshold(value)
        if self._detection.uses_class_thresholds:
            self._detection.set_class_thresholds_enabled(False)

    def _populate_combos(self) -> None:
        config = self._detection.config
        self._populate_model_combo(config.source if config else None)
        if model := self._detection.info or config:
            self._populate_size_combo(model.input_size or None, model.tile_count or 1)
        else:
            self._populate_size_combo(None, 1)

    def _populate_model_combo(self, current_source: str | None) -> None:
        """List the runs and the recent model files, then the catalog."""
        if current_source and current_source not in CATALOG:
            current_source = str(Path(current_source).absolute())
        combo = self.model_combo
        combo.clear()
        for source in dict.fromkeys([*self._workspace.model_list.sources, current_source]):
            if source and source not in CATALOG:
                combo.addItem(Path(source).name.removesuffix(".safetensors"), source)
                combo.setItemData(combo.count() - 1, escape_tooltip(source), Qt.ItemDataRole.ToolTipRole)
        for name, entry in CATALOG.items():
            if entry.is_backbone:
                continue
            suffix = "" if entry.is_downloaded else f"  (get {entry.byte_count / 1e6:.0f} MB)"
            combo.addItem(entry.title + suffix, name)
        combo.insertSeparator(combo.count())
        combo.addItem("Open model…", _OPEN_MODEL)
        combo.addItem("Open predictions…", _OPEN_PREDICTIONS)
        combo.addItem("No model", _NO_MODEL)
        combo.setCurrentIndex(combo.findData(current_source or _NO_MODEL))

    def _populate_size_combo(self, input_size: int | None, tile_count: int) -> None:
        """List the input sizes, then the tile counts. Item data is (input size, tile count)."""
        combo = self.size_combo
        combo.clear()
        can_resize = self._capabilities.can_resize
        for size in sorted({*(INPUT_SIZES if can_resize else ()), input_size or INPUT_SIZES[0]}):
            combo.addItem(str(size), (size, 1))
        combo.insertSeparator(combo.count())
        for count in sorted({*TILE_COUNTS, tile_count} - {1}):
            combo.addItem(f"{count} tiles", (input_size, count))
        combo.setCurrentIndex(combo.findText(f"{tile_count} tiles" if tile_count > 1 else str(input_size)))
        combo.setEnabled(input_size is not None)
        combo.setToolTip(_SIZE_TOOLTIP if can_resize else "This model has a fixed image size")

    def _on_model_activated(self) -> None:
        source = self.model_combo.currentData()
        if source == _OPEN_MODEL:
            self._populate_combos()
            self._open_model()
        elif source == _OPEN_PREDICTIONS:
            self._populate_combos()
            self._workspace.predictions_dialog_requested.emit()
        elif source == _NO_MODEL:
            self._detection.load_model(None)
        elif (config := self._detection.config) and config.source == source:
            self._detection.load_model(config)
        else:
            self._detection.switch_model(source)

    def _on_size_activated(self) -> None:
        if config := self._detection.config:
            input_size, tile_count = self.size_combo.currentData()
            self._detection.load_model(replace(config, input_size=input_size, tile_count=tile_count))
