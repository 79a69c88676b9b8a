"""Window features that combine commands, dialogs and prompts.

To add one, add a module to this package that defines `install_feature(context: FeatureContext)`. The function
connects the feature's prompts to the workspace, and returns its commands by name. Every module is imported at
startup, so it should import its dialogs with `lazy`.
"""

import importlib
import pkgutil
from dataclasses import dataclass

from PySide6.QtWidgets import QWidget

from app.commands import Command
from app.file_dialogs import FileDialogs
from app.state.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class FeatureContext:
    """The services that the main window provides to a feature."""

    workspace: Workspace
    dialogs: FileDialogs
    window: QWidget
    """The parent for dialogs, and for any `QObject` that must live as long as the window."""


def install_features(context: FeatureContext) -> dict[str, Command]:
    """Install every module of this package, in alphabetical order, and return their commands by name."""
    commands: dict[str, Command] = {}
    for module_info in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{module_info.name}")
        commands |= module.install_feature(context)
    return commands
