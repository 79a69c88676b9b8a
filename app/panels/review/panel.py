"""The Review panel, which holds the Label issues, Crops, Balance and Leaks pages."""

from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QWidget

from app.panels.review.class_balance_page import ClassBalancePage
from app.panels.review.crops_page import CropsPage
from app.panels.review.issues_page import IssuesPage
from app.panels.review.split_leakage_page import SplitLeakagePage
from app.state.workspace import Workspace
from app.widgets.controls import create_segmented_control, create_vbox

_PAGE_TOOLTIPS = {
    "Label issues": "Labels that disagree with the model, and unlabeled objects",
    "Crops": "All the labels of a class, side by side",
    "Balance": "How many labels each class has, and how large they are",
    "Leaks": "Images that are in more than one split",
}


class ReviewPanel(QWidget):
    """Activates the background work of the visible page only."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.class_crops = crops = workspace.class_crops
        self.issues = IssuesPage(workspace)
        self.crops = CropsPage(workspace, crops)
        self.balance = ClassBalancePage(workspace, crops)
        self.leaks = SplitLeakagePage(workspace)
        self.tabs = create_segmented_control("View", _PAGE_TOOLTIPS)
        self._pages = QStackedWidget()
        for page in (self.issues, self.crops, self.balance, self.leaks):
            self._pages.addWidget(page)
        # Ignore the pages' size hints, which could make the window larger than the screen.
        self._pages.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.setLayout(create_vbox(self.tabs, self._pages, margin=10, spacing=8))
        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.balance.crops_requested.connect(self._show_crops)

    def showEvent(self, event: QShowEvent) -> None:
        self._on_tab_changed()

    def hideEvent(self, event: QHideEvent) -> None:
        self.class_crops.set_active(False, needs_outlier_scores=False)

    def _on_tab_changed(self) -> None:
        self._pages.setCurrentIndex(self.tabs.currentIndex())
        page = self._pages.currentWidget()
        self.class_crops.set_active(
            page in (self.crops, self.balance), needs_outlier_scores=page is self.crops
        )

    def _show_crops(self, tile_index: int) -> None:
        self.tabs.setCurrentIndex(self._pages.indexOf(self.crops))
        self.crops.gallery.scroll_to_tile(tile_index)
