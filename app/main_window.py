"""The main window: lays out the canvas, panels, menus and bars, and connects them to the workspace."""

from functools import partial

from PySide6.QtCore import QByteArray, QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QKeyEvent
from PySide6.QtWidgets import (
    QMainWindow,
    QMenu,
    QMessageBox,
    QSizePolicy,
    QSplitter,
    QTabWidget,
    QToolBar,
    QWidget,
)

from app.actions import CommandActions
from app.canvas.canvas import Canvas
from app.canvas.painting import ToneAdjustment
from app.central_view import CentralView
from app.commands import Command, MenuSection, create_commands
from app.dataset_export import save_dataset_copy
from app.error_recovery import ErrorRecoveryPrompts
from app.features import FeatureContext, install_features
from app.file_dialogs import FileDialogs
from app.menus import RecentPathsMenu, create_image_menu, create_menu, populate_menu_bar
from app.panel_registry import PANELS, PanelContext, Sidebar
from app.panels.camera_menu import CameraMenu
from app.panels.canvas_bar import CanvasBar
from app.panels.images.panel import ImagesPanel
from app.panels.model_bar import ModelBar
from app.panels.notification_stack import NotificationStack
from app.panels.placeholder import Placeholder
from app.panels.playback_bar import PlaybackBar
from app.panels.status_bar import StatusBar
from app.state.workspace import Workspace
from app.theme import apply_theme, load_icon
from app.welcome import WelcomePrompt, open_samples
from app.widgets.controls import TAB_FOCUS_ONLY, create_tool_button, create_vbox
from app.widgets.keyboard import resend_translated_key
from app.widgets.lazy_page import LazyPage
from model.inference.config import DetectorConfig
lazy from app.panels.evaluate.panel import EvaluatePanel
lazy from app.panels.images.grid_page import ImageGridPage
lazy from app.shortcuts_dialog import show_shortcuts_dialog

_DEFAULT_SIZE = QSize(1600, 1000)
_FRAME_ALLOWANCE = QSize(32, 64)
"""For the title bar and the borders, whose size is unknown until the window is shown."""
_CANVAS_SECTIONS = (
    MenuSection.DRAW,
    MenuSection.CLIPBOARD,
    MenuSection.SELECTION,
    MenuSection.ACCEPT,
    MenuSection.MARK,
    MenuSection.ZOOM,
)
"""Disabled while the grid hides the canvas."""
_GRID_HINT = "Shift or Ctrl+click selects several · right-click for commands · double-click or G to edit"


class MainWindow(QMainWindow):
    """The top-level window of one `Workspace`. Closing it saves the settings and closes the workspace."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.canvas = Canvas(workspace)
        self.dialogs = FileDialogs(workspace, self)
        commands = create_commands(workspace, self.canvas, self.dialogs)
        commands |= install_features(FeatureContext(workspace=workspace, dialogs=self.dialogs, window=self))
        commands |= self._create_window_commands()
        self.commands = CommandActions(commands, self, self.canvas)
        self.camera_menu = CameraMenu(workspace.playback, self, camera_modes=workspace.settings.camera_modes)
        recent_menu = RecentPathsMenu(workspace, self)
        populate_menu_bar(self.menuBar(), self.commands, [recent_menu, self.camera_menu])
        self._add_tool_bar(recent_menu)
        self._tab_pages: dict[str, tuple[QTabWidget, QWidget]] = {}
        self.image_menu = create_image_menu(self.commands, self)
        self._add_central_widget()
        self.status_bar = StatusBar(workspace, self._get_hint)
        self.setStatusBar(self.status_bar)
        recovery_prompts = ErrorRecoveryPrompts(workspace, self.dialogs, self)
        self._welcome_prompt = WelcomePrompt(
            workspace, self.dialogs.open_directory, self.camera_menu, recovery_prompts
        )
        self._connect_signals()
        self._update_commands()
        self._update_title()
        self.setAcceptDrops(True)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.setWindowIcon(load_icon("boxwright"))
        self._restore_geometry()
        self.canvas.setFocus()

    def get_panel(self, name: str) -> QWidget:
        """Return the panel whose `PanelSpec.name` is `name`, creating it if necessary."""
        _, page = self._tab_pages[name]
        return page.content if isinstance(page, LazyPage) else page

    def show_panel(self, name: str) -> QWidget:
        """Make the tab of panel `name` current and return the panel."""
        tabs, page = self._tab_pages[name]
        tabs.setCurrentWidget(page)
        return self.get_panel(name)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        event.setAccepted(resend_translated_key(event, self))

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dropEvent(self, event: QDropEvent) -> None:
        path = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        self.workspace.open_location(path)
        # Accepting a MoveAction would let the file manager delete the source.
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()

    def closeEvent(self, event: QCloseEvent) -> None:
        if self.workspace.session.is_save_blocked and not self._confirm_close_unsaved():
            self.workspace.session.save_now()
            event.ignore()
            return
        settings = self.workspace.settings
        settings.geometry = bytes(self.saveGeometry().toBase64().data()).decode()
        settings.panel_widths = self.splitter.sizes()
        settings.save()
        self.hide()
        self.workspace.close()

    def _create_window_commands(self) -> dict[str, Command]:
        return {
            "toggle_grid": Command(
                "Image grid",
                lambda: self.central_view.toggle_grid(),
                ("G",),
                menu=MenuSection.WINDOW,
                is_enabled=lambda: self.workspace.session.dataset,
                is_checked=lambda: self.central_view.is_grid_visible,
                icon="grid",
                short_text="Grid",
            ),
            "quit": Command("Quit", self.close, ("Ctrl+Q",), menu=MenuSection.QUIT),
            "show_shortcuts": Command(
                "Keyboard shortcuts",
                lambda: show_shortcuts_dialog(self, self.commands.commands.values()),
                ("?", "F1"),
                menu=MenuSection.HELP,
            ),
            "open_samples": Command(
                "Open the sample images", partial(open_samples, self.workspace), menu=MenuSection.HELP
            ),
            "toggle_focus": Command("Focus the canvas or the panels", self._toggle_focus, ("F6",)),
        }

    def _add_tool_bar(self, recent_menu: QMenu) -> None:
        open_entries = [self.commands["open_directory"], self.commands["open_file"], recent_menu.menuAction()]
        open_action = QAction(load_icon("open"), "Open", self)
        open_action.setToolTip("Open an image, folder, dataset or video")
        open_action.setMenu(create_menu("", self, open_entries))
        camera_action = QAction(load_icon("camera"), "Camera", self)
        camera_action.setToolTip("Start a camera or a stream")
        camera_action.setMenu(self.camera_menu)
        self.model_bar = ModelBar(self.workspace, self.dialogs.open_model)
        tool_bar = QToolBar("Tools", movable=False)
        tool_bar.addWidget(create_tool_button(open_action))
        tool_bar.addWidget(create_tool_button(camera_action))
        tool_bar.addSeparator()
        tool_bar.addWidget(self.model_bar)
        self.addToolBar(tool_bar)

    def _add_central_widget(self) -> None:
        self.central_view = CentralView(
            self.workspace, self._create_canvas_area(), self.canvas, self._create_grid_page
        )
        self.left_tabs = self._create_sidebar("left", accessible_name="Lists")
        images_panel = self.get_panel("images")
        assert isinstance(images_panel, ImagesPanel)
        images_panel.image_list.menu_requested.connect(self.image_menu.popup)
        self.commands.add_image_view(images_panel.image_list)
        left_sidebar = QWidget()
        left_sidebar.setLayout(create_vbox(self.left_tabs))
        self.notification_stack = NotificationStack(self.workspace.notifications, left_sidebar)
        self.right_tabs = self._create_sidebar("right", accessible_name="Panels")
        self.splitter = QSplitter(handleWidth=1, childrenCollapsible=False)
        for widget in (left_sidebar, self.central_view, self.right_tabs):
            self.splitter.addWidget(widget)
        self.splitter.setStretchFactor(1, 1)
        self.splitter.setSizes(self.workspace.settings.panel_widths)
        self.setCentralWidget(self.splitter)

    def _create_sidebar(self, sidebar: Sidebar, accessible_name: str) -> QTabWidget:
        tabs = QTabWidget()
        tabs.tabBar().setAccessibleName(accessible_name)
        tabs.tabBar().setFocusPolicy(TAB_FOCUS_ONLY)
        for index, spec in enumerate(spec for spec in PANELS if spec.sidebar == sidebar):
            context = PanelContext(
                workspace=self.workspace,
                actions=self.commands,
                dialogs=self.dialogs,
                focus_canvas=self.central_view.take_focus,
                set_tab_count=partial(_set_tab_count, tabs, index, spec.title),
            )
            page = LazyPage(partial(spec.create, context)) if spec.is_lazy else spec.create(context)
            tabs.addTab(page, spec.title)
            tabs.setTabToolTip(index, spec.tooltip)
            self._tab_pages[spec.name] = (tabs, page)
        return tabs

    def _create_canvas_area(self) -> QWidget:
        workspace = self.workspace
        self.placeholder = Placeholder(workspace, self.commands, self.camera_menu)
        self.canvas.setLayout(create_vbox(self.placeholder))
        self.canvas.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.canvas_bar = CanvasBar(
            workspace,
            self.commands,
            lambda brightness, contrast: self.canvas.set_tone(ToneAdjustment(brightness, contrast)),
        )
        self.playback_bar = PlaybackBar(workspace.playback)
        area = QWidget()
        area.setLayout(create_vbox(self.canvas_bar, self.canvas, self.playback_bar, spacing=0))
        return area

    def _create_grid_page(self) -> ImageGridPage:
        page = ImageGridPage(self.workspace, self.commands, self.image_menu)
        self.commands.add_image_view(page.grid)
        return page

    def _connect_signals(self) -> None:
        workspace = self.workspace
        for signal in (
            self.canvas.changed,
            workspace.overlay.selection_changed,
            workspace.session.status_changed,
            workspace.navigator.current_image_changed,
            workspace.navigator.list_changed,
            workspace.image_selection.changed,
            workspace.playback.changed,
            workspace.detection.model_changed,
            workspace.learning.changed,
        ):
            signal.connect(self._update_commands)
        self.canvas.changed.connect(self.status_bar.update_timer.schedule)
        workspace.session.opened.connect(self._update_title)
        workspace.playback.changed.connect(self._update_title)
        self.central_view.mode_changed.connect(self._on_central_view_changed)
        workspace.comparison_requested.connect(self._on_comparison_requested)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._on_color_scheme_changed)

    def _restore_geometry(self) -> None:
        if self.restoreGeometry(QByteArray.fromBase64(self.workspace.settings.geometry.encode())):
            return
        self.resize(_DEFAULT_SIZE.boundedTo(self.screen().availableSize() - _FRAME_ALLOWANCE))
        if self.size() != _DEFAULT_SIZE:
            self.setWindowState(Qt.WindowState.WindowMaximized)

    def _update_commands(self, *_: object) -> None:
        # A slot of the window, so that Qt disconnects it when the window is destroyed.
        self.commands.update_actions()

    def _update_title(self) -> None:
        dataset = self.workspace.session.dataset
        source = self.workspace.playback.source
        parts = (source.title if source else "", dataset.root.name if dataset else "", "Boxwright")
        self.setWindowTitle(" – ".join(filter(None, parts)))

    def _on_central_view_changed(self) -> None:
        self.commands.disabled_sections = _CANVAS_SECTIONS if self.central_view.is_grid_visible else ()
        self.commands.update_actions()
        self.status_bar.update_timer.schedule()

    def _get_hint(self) -> str:
        return _GRID_HINT if self.central_view.is_grid_visible else self.canvas.pointer.get_hint()

    def _on_comparison_requested(self, config: DetectorConfig) -> None:
        panel = self.show_panel("evaluate")
        assert isinstance(panel, EvaluatePanel)
        panel.run_bar.compare_with(config)

    def _on_color_scheme_changed(self) -> None:
        apply_theme(self.workspace.settings.appearance)

    def _toggle_focus(self) -> None:
        central_widget = self.central_view.focus_widget
        target = self.right_tabs.tabBar() if central_widget.hasFocus() else central_widget
        target.setFocus()

    def _confirm_close_unsaved(self) -> bool:
        """Return whether the user accepts closing with edits that could not be saved."""
        dialog = QMessageBox(
            QMessageBox.Icon.Warning, "Not saved", "Some edits are not in the label files yet.", parent=self
        )
        dialog.setInformativeText("Save a copy of the dataset elsewhere to be sure of keeping them.")
        close_button = dialog.addButton("Close anyway", QMessageBox.ButtonRole.DestructiveRole)
        export_button = dialog.addButton("Save a copy elsewhere…", QMessageBox.ButtonRole.AcceptRole)
        dialog.addButton(QMessageBox.StandardButton.Cancel)
        dialog.exec()
        if dialog.clickedButton() is export_button:
            save_dataset_copy(self.workspace, self.dialogs)
        return dialog.clickedButton() is close_button


def _set_tab_count(tabs: QTabWidget, index: int, title: str, count: int) -> None:
    tabs.setTabText(index, f"{title} ({count:,})" if count else title)
