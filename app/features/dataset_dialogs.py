"""The commands that open the split and export dialogs."""

from functools import partial

from app.commands import Command, MenuSection
from app.features import FeatureContext
from model.data.formats.registry import LABEL_FORMATS
lazy from app.panels.dataset_dialogs.export_dialog import ExportDialog
lazy from app.panels.dataset_dialogs.split_dialog import SplitDialog


def install_feature(context: FeatureContext) -> dict[str, Command]:
    workspace = context.workspace
    session = workspace.session

    def show_export_dialog(format_name: str | None = None, *, use_selection: bool = False) -> None:
        ExportDialog(
            workspace, context.dialogs, context.window, format_name=format_name, use_selection=use_selection
        ).show()

    commands = {
        "split_dataset": Command(
            "Split into train, val and test…",
            lambda: SplitDialog(workspace, context.window).show(),
            menu=MenuSection.DATASET,
            is_enabled=lambda: session.can_edit,
        ),
        "export_dataset": Command(
            "Export dataset…",
            show_export_dialog,
            menu=MenuSection.DATASET,
            is_enabled=lambda: session.is_idle,
        ),
        "export_selected_images": Command(
            "Export selected images…",
            partial(show_export_dialog, use_selection=True),
            menu=MenuSection.IMAGE_FILES,
            is_enabled=lambda: session.is_idle and len(workspace.image_selection),
        ),
    }
    for name, label_format in LABEL_FORMATS.items():
        commands[f"export_{name}"] = Command(
            f"{label_format.title}…",
            partial(show_export_dialog, name),
            menu=MenuSection.EXPORT_DATASET,
            is_enabled=lambda: session.is_idle,
        )
    return commands
