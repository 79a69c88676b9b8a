"""Notification cards, at the bottom of a sidebar so that they neither cover nor move the image."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from app.state.notifications import Notification, NotificationAction, Notifications
from app.theme import load_icon
from app.widgets.controls import (
    create_hbox,
    create_label,
    create_push_button,
    create_tool_button,
    create_vbox,
    escape_tooltip,
)

_MIN_WIDTH = 240
_MAX_HEIGHT_FRACTION = 0.7
"""Of the sidebar. Beyond it the cards scroll."""


class NotificationStack(QScrollArea):
    """Shows one card for each active notification, in the bottom margin that it reserves in `sidebar`."""

    def __init__(self, notifications: Notifications, sidebar: QWidget) -> None:
        super().__init__(sidebar, widgetResizable=True)
        self._notifications = notifications
        self._sidebar = sidebar
        self._cards: dict[Notification, QFrame] = {}
        self._layout = create_vbox(margin=6)
        content = QWidget()
        content.setLayout(self._layout)
        self.setWidget(content)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # Without an explicit minimum height, the margin would increase the window's minimum height.
        sidebar.setMinimumSize(_MIN_WIDTH, 1)
        sidebar.installEventFilter(self)
        notifications.changed.connect(self._update_cards)
        self._update_cards()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize and watched is self.parent():
            self._update_geometry()
        return super().eventFilter(watched, event)

    def _update_cards(self) -> None:
        active = list(self._notifications.by_topic.values())
        for notification in [notification for notification in self._cards if notification not in active]:
            card = self._cards.pop(notification)
            card.hide()
            card.deleteLater()
        for notification in active:
            if notification not in self._cards:
                self._cards[notification] = self._create_card(notification)
                # At the top, so that the older cards' buttons do not move under the pointer.
                self._layout.insertWidget(0, self._cards[notification])
                self._cards[notification].show()
                self.verticalScrollBar().setValue(0)
        self.setVisible(bool(active))
        self._update_geometry()

    def _update_geometry(self) -> None:
        sidebar = self._sidebar
        self._layout.invalidate()
        content_height = self._layout.heightForWidth(sidebar.width()) if self._cards else 0
        height = min(content_height, round(sidebar.height() * _MAX_HEIGHT_FRACTION))
        # With ScrollBarAsNeeded, the bar narrows the text, which then needs the bar.
        is_scrollable = content_height > height
        self.setVerticalScrollBarPolicy(
            Qt.ScrollBarPolicy.ScrollBarAlwaysOn if is_scrollable else Qt.ScrollBarPolicy.ScrollBarAlwaysOff
        )
        self.setGeometry(0, sidebar.height() - height, sidebar.width(), height)
        sidebar.setContentsMargins(0, 0, 0, height)

    def _create_card(self, notification: Notification) -> QFrame:
        card = QFrame()
        card.setProperty("role", "alert" if notification.is_error else "notification")
        close_action = QAction(load_icon("close"), "Dismiss", card)
        close_action.triggered.connect(lambda: self._notifications.dismiss(notification))
        close_button = create_tool_button(close_action, with_text=False)
        close_button.setStyleSheet("padding: 0")
        label = create_label(notification.text, wrap=True)
        label.setMinimumWidth(1)
        top_row = create_hbox(label, create_vbox(close_button, None), spacing=2)
        top_row.setStretch(0, 1)
        buttons = [self._create_action_button(notification, action) for action in notification.actions]
        card.setLayout(create_vbox(top_row, *buttons, margin=8, spacing=5))
        return card

    def _create_action_button(self, notification: Notification, action: NotificationAction) -> QWidget:
        text, callback = action

        def trigger_action() -> None:
            self._notifications.dismiss(notification)
            callback()

        button = create_push_button(text, trigger_action, escape_tooltip(text), "chip")
        button.setMinimumWidth(1)
        return button
