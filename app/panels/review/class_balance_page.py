"""The Balance page: histograms of label counts by class and by box size."""

from itertools import pairwise

import numpy as np
from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from app.state.review.class_crops import ClassCropsController, CropOrder
from app.state.workspace import Workspace
from app.widgets.bar_list import Bar, BarList
from app.widgets.controls import create_label, create_vbox
from model.evaluation.reporting.plots import get_class_colors
from model.review.label_statistics import SIZE_BIN_EDGES, LabelStatistics, get_effective_input_size

_SIZE_BIN_TITLES = (
    f"Under {SIZE_BIN_EDGES[0]} px",
    *(f"{lower} – {upper} px" for lower, upper in pairwise(SIZE_BIN_EDGES)),
    f"Over {SIZE_BIN_EDGES[-1]} px",
)


class ClassBalancePage(QWidget):
    """Activating a bar opens its labels on the Crops page."""

    crops_requested = Signal(int)
    """The index of the tile to scroll to."""

    def __init__(self, workspace: Workspace, controller: ClassCropsController) -> None:
        super().__init__()
        self._workspace = workspace
        self._controller = controller
        self.classes = BarList("Labels by class", has_notes=True)
        self.sizes = BarList("Labels by size", has_notes=False)
        self.sizes.setFixedHeight(
            len(_SIZE_BIN_TITLES) * self.sizes.verticalHeader().defaultSectionSize() + 2
        )
        self._size_heading = create_label(role="heading")
        self._size_heading.setToolTip(
            "The square root of the box's area. Objects under 16 px are rarely detected"
        )
        self._class_heading = create_label("Labels by class", "heading")
        self.setLayout(create_vbox(self._class_heading, self.classes, self._size_heading, self.sizes))
        self.classes.row_activated.connect(self._on_class_activated)
        self.sizes.row_activated.connect(self._on_size_bin_activated)
        controller.changed.connect(self._update_view)
        workspace.detection.model_changed.connect(self._update_view)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_view()

    def _on_class_activated(self, row: int) -> None:
        self._controller.set_query(self.classes.bars[row].name, CropOrder.APPEARANCE_OUTLIERS)
        self.crops_requested.emit(0)

    def _on_size_bin_activated(self, row: int) -> None:
        start_index = sum(bar.value for bar in self.sizes.bars[:row])
        self._controller.set_query(None, CropOrder.SMALLEST)
        self.crops_requested.emit(start_index)

    def _update_view(self) -> None:
        if not self.isVisible():
            return
        statistics = self._controller.statistics.value
        info = self._workspace.detection.info
        input_size = get_effective_input_size(info)
        self._size_heading.setText(f"Sizes, with images scaled to {input_size} px")
        self.classes.placeholder_text = self._controller.placeholder_text
        has_labels = bool(statistics and len(statistics.labels))
        self.classes.set_bars(self._create_class_bars(statistics) if statistics and has_labels else ())
        self.sizes.set_bars(
            list(
                map(
                    Bar,
                    _SIZE_BIN_TITLES,
                    statistics.compute_size_histogram(input_size).tolist(),
                    strict=False,
                )
            )
            if statistics
            else ()
        )
        for widget in (self._class_heading, self._size_heading, self.sizes):
            widget.setVisible(has_labels)

    def _create_class_bars(self, statistics: LabelStatistics) -> list[Bar]:
        session = self._workspace.session
        if (dataset := session.dataset) is None:
            return []
        bars = []
        counts_by_split = {split: statistics.count_by_class_in_split(split) for split in dataset.splits}
        colors = get_class_colors(dataset, statistics.classes)
        visible_names = set(session.class_names)
        for class_id in np.argsort(-statistics.class_counts, kind="stable").tolist():
            name = statistics.classes[class_id]
            count = int(statistics.class_counts[class_id])
            parts = [f"{split} {counts[class_id]:,}" for split, counts in counts_by_split.items()]
            # Splits without any labels are ignored.
            is_absent = not count or any(
                counts.any() and not counts[class_id] for counts in counts_by_split.values()
            )
            if name in visible_names:
                note = " · ".join([f"{count / len(statistics.labels):.1%}", *parts])
                bars.append(Bar(name, count, note, is_absent, color=colors[class_id]))
        return bars
