"""The `Command` record and the menu sections that a command can belong to."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto


class MenuSection(Enum):
    """A submenu, or a group of menu items between separators. `app.menus` lays the sections out."""

    # File
    OPEN = auto()
    VIDEO = auto()
    MODEL = auto()
    EXPORT_MODEL = auto()
    SAVE = auto()
    EXPORT_DATASET = auto()
    QUIT = auto()
    # Edit
    HISTORY = auto()
    DRAW = auto()
    CLIPBOARD = auto()
    SELECTION = auto()
    RESTORE = auto()
    # Dataset
    IMAGE_SELECTION = auto()
    IMAGE_MARK = auto()
    IMAGE_SPLIT = auto()
    IMAGE_FILES = auto()
    """This section and the two above apply to the selected images, and fill their context menu."""
    DATASET = auto()
    # Review
    NAVIGATION = auto()
    ACCEPT = auto()
    MARK = auto()
    CAPTURE = auto()
    LEARNING = auto()
    # View
    ZOOM = auto()
    VISIBILITY = auto()
    WINDOW = auto()
    APPEARANCE = auto()
    # Help
    HELP = auto()


@dataclass(frozen=True)
class Command:
    """A user action, from which `CommandActions` creates a `QAction`."""

    text: str
    """Empty for a command that the shortcuts dialog does not list."""
    run: Callable[[], object]
    shortcuts: tuple[str, ...] = ()
    """In `QKeySequence` portable text, such as "Ctrl+O"."""
    _: KW_ONLY
    menu: MenuSection | None = None
    is_enabled: Callable[[], object] = lambda: True
    is_checked: Callable[[], bool] | None = None
    """Makes the action checkable."""
    icon: str = ""
    short_text: str = ""
    """The text on buttons, where it differs from `text`."""
    is_canvas_only: bool = False
    """The shortcuts apply only while the canvas has focus, because other widgets use the same keys."""
    image_view_shortcuts: tuple[str, ...] = ()
    """Shortcuts that apply while the image list or the grid has focus, and there override all others."""
    auto_repeat: bool = False
    """Holding the shortcut down repeats the command."""
    get_text_suffix: Callable[[], str] | None = None
    """Returns state-dependent text to append to `text`."""
