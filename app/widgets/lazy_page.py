"""A tab page that defers creating its content, so that the content's imports do not slow startup."""

from collections.abc import Callable
from functools import cached_property

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from app.widgets.controls import create_vbox


class LazyPage(QWidget):
    """Calls `create_content` when first shown or when `content` is first read."""

    def __init__(self, create_content: Callable[[], QWidget]) -> None:
        super().__init__()
        self._create_content = create_content
        # Set now, because a layout that is set during `showEvent` is never activated.
        self._layout = create_vbox()
        self.setLayout(self._layout)

    @cached_property
    def content(self) -> QWidget:
        content = self._create_content()
        self._layout.addWidget(content)
        return content

    def showEvent(self, event: QShowEvent) -> None:
        self.content.show()
