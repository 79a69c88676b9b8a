"""Commands for the images that are selected in the list or the grid."""

from collections.abc import Callable, Sequence
from functools import partial

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from app.commands import Command, MenuSection
from app.features import FeatureContext
from app.state.dataset.image_operations import ImageOperations
from app.state.workspace import Workspace
lazy from app.panels.auto_label_dialog import AutoLabelDialog
lazy from app.panels.images.restore_dialog import RestoreImagesDialog

_SPLIT_SHORTCUTS = {"train": "Ctrl+1", "val": "Ctrl+2", "test": "Ctrl+3"}


def install_feature(context: FeatureContext) -> dict[str, Command]:
    workspace = context.workspace
    selection = workspace.image_selection
    operations = ImageOperations(workspace.session, workspace.notifications)

    def can_edit_selection() -> bool:
        return workspace.session.can_edit and len(selection) > 0 and not workspace.display.is_video

    def create_edit_command(
        text: str,
        edit: Callable[[Sequence[str]], object],
        menu: MenuSection,
        shortcuts: tuple[str, ...] = (),
        image_view_shortcuts: tuple[str, ...] = (),
    ) -> Command:
        return Command(
            text,
            lambda: edit(selection.get_image_ids()),
            shortcuts,
            menu=menu,
            is_enabled=can_edit_selection,
            image_view_shortcuts=image_view_shortcuts,
        )

    def show_auto_label_dialog() -> None:
        for dialog in context.window.findChildren(AutoLabelDialog):
            dialog.reject()
        AutoLabelDialog(workspace, context.window, selection.get_image_ids()).show()

    def show_restore_dialog() -> None:
        for dialog in context.window.findChildren(RestoreImagesDialog):
            dialog.reject()
        RestoreImagesDialog(workspace, operations, context.window).show()

    return {
        "select_all_images": Command(
            "Select all listed images",
            selection.select_all,
            ("Ctrl+Shift+A",),
            menu=MenuSection.IMAGE_SELECTION,
            is_enabled=lambda: workspace.navigator.image_ids,
            image_view_shortcuts=("Ctrl+A",),
        ),
        "select_current_image": Command(
            "Select only the current image",
            selection.select_current_image,
            menu=MenuSection.IMAGE_SELECTION,
            is_enabled=lambda: len(selection) > 1,
            image_view_shortcuts=("Esc",),
        ),
        "mark_images_reviewed": create_edit_command(
            "Mark as reviewed",
            partial(operations.set_reviewed, is_reviewed=True),
            MenuSection.IMAGE_MARK,
            image_view_shortcuts=("Space",),
        ),
        "mark_images_not_reviewed": create_edit_command(
            "Mark as not reviewed",
            partial(operations.set_reviewed, is_reviewed=False),
            MenuSection.IMAGE_MARK,
            image_view_shortcuts=("U",),
        ),
        "mark_images_background": create_edit_command(
            "Mark as background",
            operations.mark_as_background,
            MenuSection.IMAGE_MARK,
            image_view_shortcuts=("N",),
        ),
        "auto_label_images": Command(
            "Auto-label selected images…",
            show_auto_label_dialog,
            menu=MenuSection.IMAGE_MARK,
            is_enabled=lambda: can_edit_selection() and workspace.detection.info,
            image_view_shortcuts=("Shift+Return", "Shift+Enter"),
        ),
        **{
            f"move_images_to_{split}": create_edit_command(
                f"Move to {split} split",
                partial(operations.set_split, split=split),
                MenuSection.IMAGE_SPLIT,
                (shortcut,),
            )
            for split, shortcut in _SPLIT_SHORTCUTS.items()
        },
        "remove_images": create_edit_command(
            "Remove from dataset",
            operations.remove_images,
            MenuSection.IMAGE_FILES,
            ("Shift+Del",),
            image_view_shortcuts=("Del", "Backspace"),
        ),
        "show_in_file_manager": Command(
            "Show in file manager",
            partial(_show_in_file_manager, workspace),
            ("Ctrl+Shift+F",),
            menu=MenuSection.IMAGE_FILES,
            is_enabled=lambda: len(selection) > 0,
        ),
        "restore_images": Command(
            "Restore removed images…",
            show_restore_dialog,
            menu=MenuSection.DATASET,
            is_enabled=lambda: workspace.session.can_edit,
        ),
    }


def _show_in_file_manager(workspace: Workspace) -> None:
    """Open the directory of the first selected image."""
    if dataset := workspace.session.dataset:
        directory = dataset.get_image_path(workspace.image_selection.get_image_ids()[0]).parent
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(directory)):
            workspace.notifications.show_error(f"No file manager could open {directory}.")
