"""Commands that change the zoom, box visibility and theme, and no data."""

from functools import partial

from app.canvas.canvas import ZOOM_STEP, Canvas
from app.commands.command import Command, MenuSection
from app.settings import Settings
from app.state.workspace import Workspace
from app.theme import apply_theme

_APPEARANCE_TITLES = {"system": "Follow the system", "light": "Light", "dark": "Dark"}


def create_view_commands(workspace: Workspace, canvas: Canvas) -> dict[str, Command]:
    overlay = workspace.overlay

    def has_image() -> bool:
        return workspace.display.display_image is not None

    commands = {
        "zoom_in": Command(
            "Zoom in",
            partial(canvas.zoom_by, ZOOM_STEP),
            ("Ctrl++", "Ctrl+="),
            menu=MenuSection.ZOOM,
            is_enabled=has_image,
            auto_repeat=True,
        ),
        "zoom_out": Command(
            "Zoom out",
            partial(canvas.zoom_by, 1 / ZOOM_STEP),
            ("Ctrl+-",),
            menu=MenuSection.ZOOM,
            is_enabled=has_image,
            auto_repeat=True,
        ),
        "fit": Command(
            "Fit to window",
            canvas.fit_to_window,
            ("Ctrl+F",),
            menu=MenuSection.ZOOM,
            is_enabled=has_image,
            icon="fit",
            short_text="Fit",
        ),
        "hide_boxes": Command(
            "Hide boxes",
            lambda: canvas.set_boxes_hidden(canvas.pointer.are_boxes_visible),
            ("H",),
            menu=MenuSection.VISIBILITY,
            is_checked=lambda: not canvas.pointer.are_boxes_visible,
        ),
        "hide_captions": Command(
            "Hide captions",
            lambda: canvas.set_captions_visible(not workspace.settings.are_captions_visible),
            ("Shift+H",),
            menu=MenuSection.VISIBILITY,
            is_checked=lambda: not workspace.settings.are_captions_visible,
        ),
        "show_foreign_classes": Command(
            "Show predictions of other classes",
            lambda: overlay.set_foreign_classes_visible(not overlay.shows_foreign_classes),
            ("O",),
            menu=MenuSection.VISIBILITY,
            is_checked=lambda: overlay.shows_foreign_classes,
        ),
        "show_matched_predictions": Command(
            "Show predictions that match a label",
            lambda: overlay.set_matched_predictions_visible(not overlay.shows_matched_predictions),
            ("P",),
            menu=MenuSection.VISIBILITY,
            is_checked=lambda: overlay.shows_matched_predictions,
        ),
    }
    for appearance in _APPEARANCE_TITLES:
        commands[f"appearance_{appearance}"] = _create_appearance_command(workspace.settings, appearance)
    return commands


def _create_appearance_command(settings: Settings, appearance: str) -> Command:
    def set_appearance() -> None:
        settings.appearance = appearance
        apply_theme(appearance)

    return Command(
        _APPEARANCE_TITLES[appearance],
        set_appearance,
        menu=MenuSection.APPEARANCE,
        is_checked=lambda: settings.appearance == appearance,
    )
