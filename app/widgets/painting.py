"""`QPainter` helpers for custom-painted widgets."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from app.theme import get_theme_colors

ALIGN_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
ALIGN_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
SMOOTH_RENDER_HINTS = QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
HALO_COLOR = QColor(0, 0, 0, 170)


def fit_rect(size: QSize, frame_rect: QRect) -> QRect:
    """Return the largest rectangle with the aspect ratio of `size` that is centered in `frame_rect`."""
    fitted_size = size.scaled(frame_rect.size(), Qt.AspectRatioMode.KeepAspectRatio)
    rect = QRect(frame_rect.topLeft(), fitted_size.expandedTo(QSize(1, 1)))
    rect.moveCenter(frame_rect.center())
    return rect


def fill_rounded_rect(painter: QPainter, rect: QRect, color: str, radius: int = 5) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(color))
    painter.drawRoundedRect(rect, radius, radius)


def draw_placeholder_text(painter: QPainter, rect: QRect, text: str) -> None:
    """Draw the centered, word-wrapped message of an empty view."""
    painter.setPen(get_theme_colors().muted)
    flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
    painter.drawText(rect.adjusted(16, 0, -16, 0), flags, text)


def draw_elided_text(
    painter: QPainter, rect: QRect, text: str, color: str, align: Qt.AlignmentFlag = ALIGN_LEFT
) -> None:
    """Draw one line of text, eliding a sentence at its end and a file name in its middle."""
    painter.setPen(color)
    is_sentence = text.count(" ") > 2
    elide_mode = Qt.TextElideMode.ElideRight if is_sentence else Qt.TextElideMode.ElideMiddle
    painter.drawText(rect, align, painter.fontMetrics().elidedText(text, elide_mode, rect.width()))


def draw_thumbnail_card(
    painter: QPainter,
    rect: QRect,
    image: QImage | None,
    source_rect: QRect | None,
    lines: tuple[str, str],
    subtitle_color: str,
) -> None:
    """Draw a 4:3 thumbnail of `image`, or of its `source_rect`, beside `lines`: a title and a subtitle."""
    colors = get_theme_colors()
    frame_rect = QRect(rect.x(), rect.y(), rect.height() * 4 // 3, rect.height())
    fill_rounded_rect(painter, frame_rect, colors.canvas, radius=3)
    if image is not None:
        source_rect = source_rect or image.rect()
        painter.drawImage(fit_rect(source_rect.size(), frame_rect), image, source_rect)
    title, subtitle = lines
    line_height = painter.fontMetrics().height() + 2
    text_width = rect.width() - frame_rect.width() - 10
    title_rect = QRect(frame_rect.right() + 10, rect.center().y() - line_height + 1, text_width, line_height)
    draw_elided_text(painter, title_rect, title, colors.text)
    draw_elided_text(painter, title_rect.translated(0, line_height), subtitle, subtitle_color)
