"""Commands that open and save files."""

from functools import partial

from app.commands.command import Command, MenuSection
from app.export import copy_annotated_image, save_annotated_image
from app.file_dialogs import FileDialogs
from app.state.workspace import Workspace


def create_file_commands(workspace: Workspace, dialogs: FileDialogs) -> dict[str, Command]:
    session = workspace.session

    def has_image() -> bool:
        return workspace.display.display_image is not None

    def save_labels() -> None:
        session.save_now()
        if not session.is_save_blocked:
            workspace.notifications.show_info("Every edit is saved as you make it.")

    return {
        "open_file": Command("Open file…", dialogs.open_file, ("Ctrl+O",), menu=MenuSection.OPEN),
        "open_directory": Command("Open folder…", dialogs.open_directory, ("Ctrl+U",), menu=MenuSection.OPEN),
        "open_model": Command("Open model…", dialogs.open_model, ("Ctrl+Shift+O",), menu=MenuSection.MODEL),
        "save": Command(
            "Save labels",
            save_labels,
            ("Ctrl+S",),
            menu=MenuSection.SAVE,
            is_enabled=lambda: session.can_edit,
        ),
        "save_annotated_image": Command(
            "Save image with boxes…",
            partial(save_annotated_image, workspace, dialogs),
            ("Ctrl+Shift+S",),
            menu=MenuSection.SAVE,
            is_enabled=has_image,
        ),
        "copy_annotated_image": Command(
            "Copy image with boxes",
            partial(copy_annotated_image, workspace),
            ("Ctrl+Shift+C",),
            menu=MenuSection.SAVE,
            is_enabled=has_image,
        ),
    }
