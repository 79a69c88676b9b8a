"""The controls for a train, val and test ratio."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QSpinBox, QWidget

from app.widgets.controls import create_hbox, create_label, create_vbox, set_accessible_text
from model.data.splitting.assignment import SplitOptions

_MAX_HELD_OUT_PERCENT = 95
_MAX_SEED = 999_999


class RatioControls(QWidget):
    """Edits the val and test percentages, and shows the rest as the training percentage."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._train_label = create_label(role="heading")
        self.val_spin_box = self._create_percent_box("val", SplitOptions.val_fraction)
        self.test_spin_box = self._create_percent_box("test", SplitOptions.test_fraction)
        self.shuffle_checkbox = QCheckBox("Reshuffle all images, with seed")
        self.shuffle_checkbox.setToolTip(
            "Otherwise images stay in their current split where the ratio allows"
        )
        self.seed_spin_box = QSpinBox(maximum=_MAX_SEED)
        set_accessible_text(self.seed_spin_box, "Seed", "The same seed gives the same splits")
        ratio_row = create_hbox(
            create_hbox(create_label("Train"), self._train_label),
            create_hbox(create_label("Val"), self.val_spin_box),
            create_hbox(create_label("Test"), self.test_spin_box),
            None,
            spacing=22,
        )
        self.setLayout(create_vbox(ratio_row, create_hbox(self.shuffle_checkbox, self.seed_spin_box, None)))
        for spin_box in (self.val_spin_box, self.test_spin_box, self.seed_spin_box):
            spin_box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
            spin_box.valueChanged.connect(self._on_value_changed)
        self.shuffle_checkbox.toggled.connect(self._on_value_changed)
        self._on_value_changed()

    def get_options(self) -> SplitOptions:
        return SplitOptions(
            val_fraction=self.val_spin_box.value() / 100,
            test_fraction=self.test_spin_box.value() / 100,
            seed=self.seed_spin_box.value() if self.shuffle_checkbox.isChecked() else None,
        )

    def _create_percent_box(self, split: str, fraction: float) -> QSpinBox:
        spin_box = QSpinBox(suffix=" %", maximum=_MAX_HELD_OUT_PERCENT)
        spin_box.setValue(round(100 * fraction))
        set_accessible_text(
            spin_box, f"{split.capitalize()} percentage", f"The percentage of images for {split}"
        )
        return spin_box

    def _on_value_changed(self) -> None:
        train_percent = 100 - self.val_spin_box.value() - self.test_spin_box.value()
        self._train_label.setText(f"{max(train_percent, 0)} %")
        self.seed_spin_box.setEnabled(self.shuffle_checkbox.isChecked())
        self.changed.emit()
