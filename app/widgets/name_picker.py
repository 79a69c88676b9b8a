"""A popup that filters a list of names as the user types."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QListWidget, QWidget

from app.widgets.controls import create_vbox, set_accessible_text

PICKER_WIDTH = 260
_MAX_MATCH_COUNT = 200


class NamePicker(QFrame):
    """Calls `on_picked` with the selected name.

    With `create_verb`, such as "Create", the typed text can be picked even if it is not in `names`.
    With `on_list_picked`, text that lists several names can be picked as that list.
    """

    def __init__(
        self,
        parent: QWidget,
        prompt: str,
        names: Sequence[str],
        on_picked: Callable[[str], object],
        create_verb: str = "",
        on_list_picked: Callable[[list[str]], object] | None = None,
    ) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setProperty("role", "card")
        self._names = names
        self._on_picked = on_picked
        self._create_verb = create_verb
        self._on_list_picked = on_list_picked
        self._row_callbacks: list[Callable[[], object]] = []
        self.line_edit = QLineEdit(placeholderText=prompt)
        set_accessible_text(self.line_edit, prompt, "Type a name, and press Enter")
        self._list_widget = QListWidget()
        set_accessible_text(self._list_widget, "Names", "The arrow keys select a name")
        self._list_widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._list_widget.setSpacing(2)
        self._list_widget.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setLayout(create_vbox(self.line_edit, self._list_widget, margin=6))
        self.setFixedSize(PICKER_WIDTH, 230 if names else 6 * self.fontMetrics().height())
        self.line_edit.textChanged.connect(self._filter_names)
        self.line_edit.returnPressed.connect(self._pick_current_name)
        self._list_widget.clicked.connect(self._pick_current_name)
        self._filter_names("")

    def show_at(self, position: QPoint) -> None:
        """Show the popup at the global `position`, moved left or up as needed to stay on the screen."""
        screen_rect = self.screen().availableGeometry()
        x = min(position.x(), screen_rect.right() - self.width())
        y = min(position.y(), screen_rect.bottom() - self.height())
        self.move(x, y)
        self.show()
        self.line_edit.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self._list_widget.keyPressEvent(event)
        else:
            super().keyPressEvent(event)

    def _filter_names(self, text: str) -> None:
        """List the names that contain `text`, ignoring case: an exact match first, then prefix matches."""
        text = text.strip()
        query = text.casefold()
        matches = [name for name in self._names if query in name.casefold()]
        matches.sort(
            key=lambda name: (name != text, name.casefold() != query, not name.casefold().startswith(query))
        )
        rows: list[tuple[str, Callable[[], object]]] = [
            (name, partial(self._on_picked, name)) for name in matches[:_MAX_MATCH_COUNT]
        ]
        if self._create_verb and text and text not in matches:
            # "a" and "A" are different names, so Enter creates the one that was typed.
            differs_only_in_case = bool(matches) and matches[0].casefold() == query
            index = 0 if differs_only_in_case else len(rows)
            rows.insert(index, (f"{self._create_verb} “{text}”", partial(self._on_picked, text)))
            if self._on_list_picked and len(names := _split_names(text)) > 1:
                title = f"{self._create_verb} {len(names):,}: {' · '.join(names)}"
                rows.insert(index, (title, partial(self._on_list_picked, names)))
        self._row_callbacks = [callback for _, callback in rows]
        self._list_widget.clear()
        self._list_widget.addItems([title for title, _ in rows])
        self._list_widget.setCurrentRow(0)

    def _pick_current_name(self) -> None:
        if self._row_callbacks:
            self.close()
            self._row_callbacks[self._list_widget.currentRow()]()


def _split_names(text: str) -> list[str]:
    """Split `text` at line breaks and tabs or, if it has neither, at commas and semicolons."""
    parts = re.split(r"[\r\n\t]", text)
    if len(parts) == 1:
        parts = re.split(r"[,;]", text)
    return [part.strip() for part in parts if part.strip()]
