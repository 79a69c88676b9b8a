"""Declarations of the window's commands: text, shortcuts, menu section, handler and enabled state."""

from app.canvas.canvas import Canvas
from app.commands.command import Command, MenuSection
from app.commands.edit import create_edit_commands
from app.commands.file import create_file_commands
from app.commands.review import create_review_commands
from app.commands.video import create_video_commands
from app.commands.view import create_view_commands
from app.file_dialogs import FileDialogs
from app.state.workspace import Workspace

__all__ = ["Command", "MenuSection", "create_commands"]


def create_commands(workspace: Workspace, canvas: Canvas, dialogs: FileDialogs) -> dict[str, Command]:
    """Return the commands by name. Their order is their order within each menu section."""
    return {
        **create_file_commands(workspace, dialogs),
        **create_video_commands(workspace, canvas, dialogs),
        **create_edit_commands(workspace, canvas),
        **create_review_commands(workspace, canvas),
        **create_view_commands(workspace, canvas),
    }
