"""The tabs of the two sidebars. To add a panel, write its widget and add a `PanelSpec` to `PANELS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from app.file_dialogs import FileDialogs
from app.panels.images.panel import ImagesPanel
from app.panels.labels.panel import LabelsPanel
from app.panels.problem_list import ProblemList
from app.state.workspace import Workspace
lazy from app.panels.evaluate.panel import EvaluatePanel
lazy from app.panels.review.panel import ReviewPanel
lazy from app.panels.train.panel import TrainPanel

type Sidebar = Literal["left", "right"]


@dataclass(frozen=True, kw_only=True)
class PanelContext:
    """The services that the main window provides to a panel's factory."""

    workspace: Workspace
    actions: Mapping[str, QAction]
    dialogs: FileDialogs
    focus_canvas: Callable[[], object]
    set_tab_count: Callable[[int], object]
    """Shows a count after the panel's tab title; 0 shows none."""


@dataclass(frozen=True, kw_only=True)
class PanelSpec:
    """One sidebar tab."""

    name: str
    """The key for `MainWindow.get_panel` and `MainWindow.show_panel`."""
    title: str
    tooltip: str
    create: Callable[[PanelContext], QWidget]
    sidebar: Sidebar = "right"
    is_lazy: bool = True
    """Create the widget when its tab is first shown. With a `lazy` import, it then costs startup nothing."""


def _create_images_panel(context: PanelContext) -> QWidget:
    panel = ImagesPanel(context.workspace, context.actions["toggle_grid"])
    panel.search_edit.returnPressed.connect(context.focus_canvas)

    def on_row_activated() -> None:
        if len(context.workspace.image_selection) == 1:
            context.focus_canvas()

    panel.image_list.row_activated.connect(on_row_activated)
    return panel


def _create_problem_list(context: PanelContext) -> QWidget:
    problem_list = ProblemList(context.workspace)
    problem_list.count_changed.connect(context.set_tab_count)
    return problem_list


PANELS = (
    PanelSpec(
        name="images",
        title="Images",
        tooltip="The dataset's images, to filter and sort",
        create=_create_images_panel,
        sidebar="left",
        is_lazy=False,
    ),
    PanelSpec(
        name="problems",
        title="Problems",
        tooltip="Files and lines that could not be read",
        create=_create_problem_list,
        sidebar="left",
        is_lazy=False,
    ),
    PanelSpec(
        name="labels",
        title="Labels",
        tooltip="The classes, and this image's boxes",
        create=lambda context: LabelsPanel(context.workspace, context.actions),
        is_lazy=False,
    ),
    PanelSpec(
        name="train",
        title="Train",
        tooltip="Fine-tune a model on your labels",
        create=lambda context: TrainPanel(
            context.workspace, context.dialogs.ask_open_path, context.focus_canvas
        ),
    ),
    PanelSpec(
        name="evaluate",
        title="Evaluate",
        tooltip="Evaluate a model against your labels",
        create=lambda context: EvaluatePanel(context.workspace, context.dialogs.ask_model_path),
    ),
    PanelSpec(
        name="review",
        title="Review",
        tooltip="Audit the labels for errors",
        create=lambda context: ReviewPanel(context.workspace),
    ),
)
