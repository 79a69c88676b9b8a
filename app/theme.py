"""Colors, icons and the style sheet of the light and dark themes."""

from dataclasses import asdict, dataclass
from functools import cache
from itertools import product
from string import Template

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPalette
from PySide6.QtWidgets import QApplication

from resources import RESOURCE_DIRECTORY


@dataclass(frozen=True)
class ThemeColors:
    """One theme's colors as "#rrggbb". The field names are also the variables of resources/style.qss."""

    panel: str
    field: str
    canvas: str
    border: str
    hover: str
    selected: str
    text: str
    muted: str
    faint: str
    danger: str
    warning: str
    success: str
    accent: str = "#2f6fed"
    accent_hover: str = "#245fd6"


LIGHT_COLORS = ThemeColors(
    panel="#f7f8fa",
    field="#ffffff",
    canvas="#e4e7ec",
    border="#d5d9e0",
    hover="#eaedf2",
    selected="#dce7fd",
    text="#1b2029",
    muted="#5d6675",
    faint="#a2a9b5",
    danger="#c62f2f",
    warning="#9a6200",
    success="#17803d",
)
DARK_COLORS = ThemeColors(
    panel="#1e2127",
    field="#282c34",
    canvas="#131519",
    border="#383e49",
    hover="#2f343e",
    selected="#263a5f",
    text="#e6e9ee",
    muted="#9aa3b2",
    faint="#616a78",
    danger="#ff7b72",
    warning="#e8b04a",
    success="#56c980",
)
_ICON_DIRECTORY = RESOURCE_DIRECTORY / "icons"
_ICON_SIZES = (16, 18)
"""In logical pixels: in menus and on buttons."""
_DISABLED_ICON_ALPHA = 100
_current_colors = LIGHT_COLORS


def get_theme_colors() -> ThemeColors:
    """Return the active theme's colors. A widget that caches one must refresh it on `PaletteChange`."""
    return _current_colors


@cache
def load_icon(name: str) -> QIcon:
    """Load resources/icons/`name`.svg. All icons are a mid gray that is legible in both themes."""
    icon = QIcon(str(_ICON_DIRECTORY / f"{name}.svg"))
    # Qt's generated disabled pixmap is brighter than the enabled one in the dark theme.
    pixel_ratios = {screen.devicePixelRatio() for screen in QApplication.screens()}
    for pixel_ratio, size in product(pixel_ratios, _ICON_SIZES):
        pixmap = icon.pixmap(QSize(size, size), pixel_ratio)
        with QPainter(pixmap) as painter:
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_DestinationIn)
            painter.fillRect(pixmap.rect(), QColor(0, 0, 0, _DISABLED_ICON_ALPHA))
        icon.addPixmap(pixmap, QIcon.Mode.Disabled)
    return icon


def apply_theme(appearance: str) -> None:
    """Set the application's palette and style sheet. `appearance` is "light", "dark" or "system"."""
    global _current_colors
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    is_system_dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
    is_dark = appearance == "dark" or (appearance == "system" and is_system_dark)
    _current_colors = DARK_COLORS if is_dark else LIGHT_COLORS
    template = Template((RESOURCE_DIRECTORY / "style.qss").read_text("utf-8"))
    style_sheet = template.substitute(asdict(_current_colors), icons=_ICON_DIRECTORY.as_posix())
    if style_sheet != application.styleSheet():
        application.setPalette(_create_palette(_current_colors))
        application.setStyleSheet(style_sheet)


def _create_palette(colors: ThemeColors) -> QPalette:
    palette = QPalette(QColor(colors.field), QColor(colors.panel))
    roles = QPalette.ColorRole
    palette.setColor(roles.Base, colors.field)
    palette.setColor(roles.PlaceholderText, colors.muted)
    palette.setColor(roles.HighlightedText, "white")
    for role in (roles.Highlight, roles.Accent, roles.Link):
        palette.setColor(role, colors.accent)
    for role in (roles.WindowText, roles.Text, roles.ButtonText):
        palette.setColor(role, colors.text)
        palette.setColor(QPalette.ColorGroup.Disabled, role, colors.faint)
    return palette
