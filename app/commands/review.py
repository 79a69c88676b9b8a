"""Commands that navigate between images, accept predictions and set review marks."""

from functools import partial

from app.canvas.canvas import Canvas
from app.commands.command import Command, MenuSection
from app.state.workspace import Workspace
lazy from app.panels.auto_label_dialog import AutoLabelDialog


def create_review_commands(workspace: Workspace, canvas: Canvas) -> dict[str, Command]:
    overlay = workspace.overlay
    editing = workspace.editing
    display = workspace.display
    playback = workspace.playback
    navigator = workspace.navigator

    def can_step_by(offset: int) -> bool:
        return playback.is_file if display.is_video else navigator.can_step_by(offset)

    def can_accept_selection() -> bool:
        if not (editing.can_edit and overlay.selected_ids):
            return False
        scene = overlay.scene
        return bool(scene.is_prediction[scene.get_id_mask(overlay.selected_ids)].any())

    def mark_reviewed_or_toggle_playback() -> None:
        if display.is_video:
            playback.set_playing(not playback.is_playing)
        elif navigator.is_image_loaded:
            editing.mark_reviewed()

    def show_auto_label_dialog() -> None:
        for dialog in canvas.window().findChildren(AutoLabelDialog):
            dialog.reject()
        AutoLabelDialog(workspace, canvas.window()).show()

    return {
        "previous": Command(
            "Previous image",
            partial(workspace.step_by, -1),
            ("A",),
            menu=MenuSection.NAVIGATION,
            is_enabled=partial(can_step_by, -1),
            icon="previous",
            auto_repeat=True,
        ),
        "next": Command(
            "Next image",
            partial(workspace.step_by, 1),
            ("D",),
            menu=MenuSection.NAVIGATION,
            is_enabled=partial(can_step_by, 1),
            icon="next",
            auto_repeat=True,
        ),
        "accept_selected": Command(
            "Accept selected prediction",
            editing.accept_selected,
            ("Return", "Enter"),
            menu=MenuSection.ACCEPT,
            is_enabled=can_accept_selection,
            is_canvas_only=True,
        ),
        "accept_all": Command(
            "Accept all predictions shown",
            editing.accept_all,
            ("Shift+Return", "Shift+Enter"),
            menu=MenuSection.ACCEPT,
            is_enabled=lambda: editing.can_edit and overlay.scene.is_prediction.any(),
            short_text="Accept all",
        ),
        "auto_label": Command(
            "Auto-label…",
            show_auto_label_dialog,
            ("Ctrl+Shift+Return", "Ctrl+Shift+Enter"),
            menu=MenuSection.ACCEPT,
            is_enabled=lambda: (
                workspace.session.can_edit and workspace.detection.info and navigator.image_ids
            ),
        ),
        "mark_reviewed": Command(
            "Mark reviewed and go to next",
            editing.mark_reviewed,
            menu=MenuSection.MARK,
            is_enabled=lambda: editing.can_edit,
            short_text="Reviewed, next",
        ),
        "mark_reviewed_or_toggle_playback": Command(
            "Reviewed, next; play or pause",
            mark_reviewed_or_toggle_playback,
            ("Space",),
            is_canvas_only=True,
        ),
        "mark_background": Command(
            "Mark as background image and go to next",
            editing.mark_background,
            ("N",),
            menu=MenuSection.MARK,
            is_enabled=lambda: editing.can_edit,
            short_text="Background",
        ),
        "unmark_reviewed": Command(
            "Mark as not reviewed",
            editing.unmark_reviewed,
            ("U",),
            menu=MenuSection.MARK,
            is_enabled=lambda: editing.can_edit and overlay.labels and overlay.labels.is_reviewed,
        ),
    }
