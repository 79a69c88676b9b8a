"""Factories for standard Qt controls with the window's conventions, and text escaping for Qt."""

import html
from collections.abc import Callable, Mapping

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QKeySequence, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QBoxLayout,
    QComboBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QSlider,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionComboBox,
    QStylePainter,
    QTabBar,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

# Clicking such a control leaves the keyboard focus on the canvas; Tab still reaches the control.
TAB_FOCUS_ONLY = Qt.FocusPolicy.TabFocus
_SLIDER_HANDLE_WIDTH = 14

type _LayoutItem = QWidget | QLayout | None


def create_label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """Create a plain-text label. `role` selects a style: muted, warning, danger, heading or title."""
    label = QLabel()
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setText(text)
    label.setProperty("role", role)
    label.setWordWrap(wrap)
    return label


def set_style_role(widget: QWidget, role: str) -> None:
    """Set the "role" property that the style sheet selects on, and restyle the widget."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        widget.style().polish(widget)


def escape_tooltip(text: str) -> str:
    """Return HTML that displays `text` literally. Qt otherwise guesses whether a tooltip is HTML."""
    return f'<p style="white-space: pre-wrap">{html.escape(text)}</p>'


def escape_mnemonics(text: str) -> str:
    """Escape `&`, which menus and buttons interpret as a mnemonic marker."""
    return text.replace("&", "&&")


def format_native_shortcut(shortcut: str) -> str:
    """Convert portable text such as "Ctrl+Z" to the platform's notation; on macOS, Ctrl is Command."""
    return QKeySequence(shortcut).toString(QKeySequence.SequenceFormat.NativeText)


def set_accessible_text(widget: QWidget, name: str, tooltip: str = "") -> None:
    """Set the accessible name and the tooltip, which defaults to `name`."""
    widget.setAccessibleName(name)
    widget.setToolTip(tooltip or name)


def create_push_button(
    text: str, on_click: Callable[[], object], tooltip: str = "", role: str = ""
) -> QPushButton:
    """Create a push button. `role` selects a style: primary (one per panel), chip or link."""
    button = _SingleClickButton(escape_mnemonics(text))
    button.setProperty("role", role)
    button.setFocusPolicy(TAB_FOCUS_ONLY)
    button.setToolTip(tooltip)
    button.clicked.connect(lambda: on_click())  # The lambda drops the signal's `checked` argument.
    return button


def create_action_button(action: QAction, role: str = "") -> QPushButton:
    """Create a push button that triggers `action` and tracks its enabled state."""
    button = create_push_button(action.iconText(), action.trigger, action.toolTip(), role)
    button.setEnabled(action.isEnabled())
    action.enabledChanged.connect(button.setEnabled)
    return button


def create_tool_button(action: QAction, with_text: bool = True) -> QToolButton:
    button = QToolButton()
    button.setDefaultAction(action)
    button.setFocusPolicy(TAB_FOCUS_ONLY)
    button.setIconSize(QSize(18, 18))
    button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
    if with_text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    return button


class _ElidedComboBox(QComboBox):
    """Elides a current text that does not fit, which `QComboBox` clips without an ellipsis."""

    def paintEvent(self, event: QPaintEvent) -> None:
        option = QStyleOptionComboBox()
        self.initStyleOption(option)
        text_rect = self.style().subControlRect(
            QStyle.ComplexControl.CC_ComboBox, option, QStyle.SubControl.SC_ComboBoxEditField, self
        )
        option.currentText = self.fontMetrics().elidedText(
            option.currentText, Qt.TextElideMode.ElideRight, text_rect.width()
        )
        if option.currentText == self.currentText():
            super().paintEvent(event)
            return
        painter = QStylePainter(self)
        painter.drawComplexControl(QStyle.ComplexControl.CC_ComboBox, option)
        painter.drawControl(QStyle.ControlElement.CE_ComboBoxLabel, option)


def create_combo_box(name: str, tooltip: str = "", min_characters: int = 6) -> QComboBox:
    """Create a combo box whose width depends on `min_characters` and not on its items."""
    combo_box = _ElidedComboBox()
    set_accessible_text(combo_box, name, tooltip)
    combo_box.setFocusPolicy(TAB_FOCUS_ONLY)
    combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo_box.setMinimumContentsLength(min_characters)
    combo_box.setMaxVisibleItems(20)
    # The default delegate ignores the style sheet's item padding.
    combo_box.setItemDelegate(QStyledItemDelegate(combo_box))
    return combo_box


def create_segmented_control(name: str, tooltips: Mapping[str, str]) -> QTabBar:
    """Create a segmented control. `tooltips` maps each segment's title to its tooltip."""
    tab_bar = QTabBar(drawBase=False, usesScrollButtons=False)
    tab_bar.setProperty("role", "segments")
    tab_bar.setFocusPolicy(TAB_FOCUS_ONLY)
    tab_bar.setAccessibleName(name)
    for title, tooltip in tooltips.items():
        tab_bar.setTabToolTip(tab_bar.addTab(title), tooltip)
    return tab_bar


def create_hbox(*items: _LayoutItem, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    """Create a horizontal layout of `items`, in which None adds stretch."""
    return _populate_layout(QHBoxLayout(), items, margin, spacing)


def create_vbox(*items: _LayoutItem, margin: int = 0, spacing: int = 6) -> QBoxLayout:
    """Create a vertical layout of `items`, in which None adds stretch."""
    return _populate_layout(QVBoxLayout(), items, margin, spacing)


def _populate_layout(
    layout: QBoxLayout, items: tuple[_LayoutItem, ...], margin: int, spacing: int
) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(spacing)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)
    return layout


class _SingleClickButton(QPushButton):
    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Ignore the second click: by then the button may mean Stop, or apply to the next image."""


class ElidedLabel(QWidget):
    """A single line of plain text, elided to the available width. `setText` triggers no relayout."""

    def __init__(self, muted: bool = False) -> None:
        super().__init__()
        self._text = ""
        self._is_muted = muted
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.setFixedHeight(self.fontMetrics().height() + 4)

    def text(self) -> str:
        return self._text

    def setText(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self.setAccessibleName(text)
            self.setToolTip(escape_tooltip(text) if text else "")
            self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            if self._is_muted:
                painter.setPen(self.palette().placeholderText().color())
            # Muted labels hold hints, whose start matters most; others hold paths, where both ends matter.
            elide_mode = Qt.TextElideMode.ElideRight if self._is_muted else Qt.TextElideMode.ElideMiddle
            text = self.fontMetrics().elidedText(self._text, elide_mode, self.width())
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, text)


class JumpSlider(QSlider):
    """A horizontal slider whose handle jumps to the pressed position and can be dragged from there."""

    def __init__(self) -> None:
        super().__init__(Qt.Orientation.Horizontal)
        self.setFocusPolicy(TAB_FOCUS_ONLY)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if event.button() == Qt.MouseButton.LeftButton:
            self.setSliderDown(True)
            self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.isSliderDown():
            position = round(event.position().x()) - _SLIDER_HANDLE_WIDTH // 2
            span = self.width() - _SLIDER_HANDLE_WIDTH
            value = QStyle.sliderValueFromPosition(self.minimum(), self.maximum(), position, span)
            self.setSliderPosition(value)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.setSliderDown(False)
