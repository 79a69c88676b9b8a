"""The context menu of a class."""

from collections.abc import Callable

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog, QMenu, QWidget

from app.panels.labels.class_list import ClassRow
from app.state.display.class_selection import get_class_ids_by_title
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.name_picker import NamePicker
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.errors import ProgressCallback
from model.review.proposals import find_dataset_class_id


class ClassMenu(QMenu):
    """Visibility actions and, for an editable dataset's class, dataset-wide edits."""

    def __init__(self, workspace: Workspace, class_row: ClassRow, position: QPoint, parent: QWidget) -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        overlay = workspace.overlay
        session = workspace.session
        class_names = overlay.scene.class_names
        is_hidden = overlay.is_class_hidden(class_row.name)

        def show_only_this_class() -> None:
            overlay.set_classes_hidden(class_names, True)
            overlay.set_classes_hidden([class_row.name], False)

        self.addAction(
            "Show" if is_hidden else "Hide",
            lambda: overlay.set_classes_hidden([class_row.name], not is_hidden),
        )
        self.addAction("Show only this class", show_only_this_class)
        self.addAction("Show all classes", lambda: overlay.set_classes_hidden(class_names, False))
        if class_row.class_id is not None and session.can_edit:
            actions = _ClassActions(workspace, class_row, class_row.class_id, position, parent)
            self.addSeparator()
            # Lambdas keep `actions` alive; Qt holds bound methods only weakly.
            self.addAction("Rename…", lambda: actions.ask_new_name())
            self.addAction("Change color…", lambda: actions.ask_color())
            self.addAction("Merge into…", lambda: actions.ask_merge_target())
            suffix = (
                f" and its {format_count(class_row.total_count, 'box', 'boxes')}"
                if class_row.total_count
                else ""
            )
            self.addAction(f"Delete class{suffix}", lambda: actions.delete_class())


class _ClassActions:
    """The dataset-wide edits of one class. They outlive the menu, which is deleted when it closes."""

    def __init__(
        self, workspace: Workspace, class_row: ClassRow, class_id: int, position: QPoint, parent: QWidget
    ) -> None:
        self._workspace = workspace
        self._class_row = class_row
        self._class_id = class_id
        self._class_names = workspace.overlay.scene.class_names
        self._position = position
        self._parent = parent

    def ask_new_name(self) -> None:
        picker = NamePicker(self._parent, "New name", (), self._rename_to, "Rename to")
        picker.line_edit.setText(self._class_row.name)
        picker.line_edit.selectAll()
        picker.show_at(self._position)

    def ask_color(self) -> None:
        color = QColorDialog.getColor(QColor(self._class_row.color), self._parent)
        if color.isValid():
            self._workspace.session.apply_edit(
                "Change color", lambda editor: editor.set_class_color(self._class_id, color.name())
            )

    def ask_merge_target(self) -> None:
        class_ids_by_title = get_class_ids_by_title(self._workspace.session)
        titles = [title for title, class_id in class_ids_by_title.items() if class_id != self._class_id]
        picker = NamePicker(
            self._parent,
            "Merge into which class?",
            titles,
            lambda title: self._merge_into(class_ids_by_title[title]),
        )
        picker.show_at(self._position)

    def delete_class(self) -> None:
        self._apply_edit(
            f"Deleted “{self._class_row.name}”.",
            lambda editor, progress: editor.delete_class(self._class_id, progress),
        )

    def _rename_to(self, name: str) -> None:
        def edit(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent | None:
            with editor.group_edits(f"Rename {old_name} to {name}"):
                editor.rename_class(self._class_id, name, progress)
                editor.set_class_color(self._class_id, self._class_row.color)
            return editor.next_undo

        old_name = self._class_row.name
        if name != old_name and name in self._workspace.session.class_names:
            merge_action = ("Merge into it", lambda: self._merge_into(self._class_names.index(name)))
            self._workspace.notifications.show_info(f"There is already a class “{name}”.", merge_action)
        elif name != old_name:
            self._apply_edit(f"Renamed “{old_name}” to “{name}”.", edit)

    def _merge_into(self, target_id: int) -> None:
        dataset = self._workspace.session.dataset
        if dataset is None:
            return
        # The class ids may have changed while the notification was shown.
        source = find_dataset_class_id(dataset, self._class_id, self._class_names)
        target = find_dataset_class_id(dataset, target_id, self._class_names)
        if source is not None and target is not None:
            self._apply_edit(
                f"Merged “{dataset.classes[source]}” into “{dataset.classes[target]}”.",
                lambda editor, progress: editor.merge_classes(source, target, progress),
            )

    def _apply_edit(
        self, message: str, edit: Callable[[DatasetEditor, ProgressCallback], ChangeEvent | None]
    ) -> None:
        notifications = self._workspace.notifications
        self._workspace.session.apply_edit_in_background(
            "Changing classes", edit, lambda: notifications.show_info(f"{message} Undo takes it back.")
        )
