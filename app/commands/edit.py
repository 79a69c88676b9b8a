"""Commands that edit or select boxes."""

from functools import partial

from app.canvas.canvas import Canvas
from app.commands.command import Command, MenuSection
from app.state.display.editing import CLASS_KEYS
from app.state.workspace import Workspace
from model.data.editing.editor import ChangeEvent

_ARROW_DIRECTIONS = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}
_NUDGE_PIXELS_BY_MODIFIER = {"": 1, "Shift+": 10}


def create_edit_commands(workspace: Workspace, canvas: Canvas) -> dict[str, Command]:
    return {
        **_create_history_commands(workspace),
        **_create_box_commands(workspace, canvas),
        **_create_click_to_box_commands(workspace, canvas),
        **_create_selection_commands(workspace, canvas),
        **_create_class_key_commands(workspace),
        **_create_arrow_key_commands(workspace),
        **_create_resize_key_commands(workspace),
    }


def _create_history_commands(workspace: Workspace) -> dict[str, Command]:
    session = workspace.session

    def get_next_undo() -> ChangeEvent | None:
        return session.editor.next_undo if session.editor and session.can_edit else None

    def get_next_redo() -> ChangeEvent | None:
        return session.editor.next_redo if session.editor and session.can_edit else None

    def format_suffix(change: ChangeEvent | None) -> str:
        return f": {change.description}" if change else ""

    return {
        "undo": Command(
            "Undo",
            session.undo,
            ("Ctrl+Z",),
            menu=MenuSection.HISTORY,
            is_enabled=get_next_undo,
            icon="undo",
            auto_repeat=True,
            get_text_suffix=lambda: format_suffix(get_next_undo()),
        ),
        "redo": Command(
            "Redo",
            session.redo,
            ("Ctrl+Shift+Z", "Ctrl+Y"),
            menu=MenuSection.HISTORY,
            is_enabled=get_next_redo,
            icon="redo",
            auto_repeat=True,
            get_text_suffix=lambda: format_suffix(get_next_redo()),
        ),
    }


def _create_box_commands(workspace: Workspace, canvas: Canvas) -> dict[str, Command]:
    overlay = workspace.overlay
    editing = workspace.editing
    pointer = canvas.pointer

    def can_edit_selection() -> bool:
        return editing.can_edit and bool(overlay.selected_ids)

    return {
        "draw": Command(
            "Draw a box",
            lambda: pointer.set_draw_mode(not pointer.is_draw_mode),
            ("W", "R"),
            menu=MenuSection.DRAW,
            is_enabled=lambda: editing.can_edit,
            is_checked=lambda: pointer.is_draw_mode,
            icon="draw",
            short_text="Draw",
        ),
        "set_class": Command(
            "Set class…",
            canvas.open_class_picker,
            ("Ctrl+E",),
            menu=MenuSection.DRAW,
            is_enabled=lambda: workspace.session.can_edit,
        ),
        "switch_to_runner_up": Command(
            "Switch to the runner-up class",
            editing.switch_to_runner_up,
            ("X",),
            menu=MenuSection.DRAW,
            is_enabled=can_edit_selection,
        ),
        "copy": Command(
            "Copy boxes",
            editing.copy_boxes,
            ("Ctrl+C",),
            menu=MenuSection.CLIPBOARD,
            is_enabled=lambda: len(overlay.scene.boxes),
        ),
        "paste": Command(
            "Paste boxes",
            editing.paste_boxes,
            ("Ctrl+V",),
            menu=MenuSection.CLIPBOARD,
            is_enabled=lambda: editing.can_paste,
        ),
        "duplicate": Command(
            "Duplicate",
            editing.duplicate_selected,
            ("Ctrl+D",),
            menu=MenuSection.CLIPBOARD,
            is_enabled=can_edit_selection,
        ),
        "delete": Command(
            "Delete or dismiss",
            editing.delete_selected,
            ("Del", "Backspace"),
            menu=MenuSection.CLIPBOARD,
            is_enabled=can_edit_selection,
        ),
        "restore_original": Command(
            "Restore this image's original labels",
            editing.restore_original,
            menu=MenuSection.RESTORE,
            is_enabled=lambda: editing.can_edit,
        ),
    }


def _create_click_to_box_commands(workspace: Workspace, canvas: Canvas) -> dict[str, Command]:
    click_to_box = canvas.click_to_box
    editing = workspace.editing
    return {
        "click_to_box": Command(
            "Click to box",
            lambda: click_to_box.set_enabled(not click_to_box.is_enabled),
            ("B",),
            menu=MenuSection.DRAW,
            is_enabled=lambda: editing.can_edit or click_to_box.is_enabled,
            is_checked=lambda: click_to_box.is_enabled,
            icon="click",
            short_text="Click",
        ),
        "cycle_masks": Command(
            "Try the next mask",
            click_to_box.cycle_masks,
            ("M",),
            menu=MenuSection.DRAW,
            is_enabled=lambda: (
                editing.can_edit and (click_to_box.is_enabled or workspace.overlay.selected_ids)
            ),
        ),
        "tighten_box": Command(
            "Tighten the box",
            click_to_box.tighten_selected,
            ("Shift+B",),
            menu=MenuSection.DRAW,
            is_enabled=lambda: editing.can_edit and workspace.overlay.selected_ids,
        ),
    }


def _create_selection_commands(workspace: Workspace, canvas: Canvas) -> dict[str, Command]:
    overlay = workspace.overlay

    def cycle_selection(offset: int) -> None:
        overlay.select_next_box(offset)
        canvas.scroll_to_selection()

    def handle_escape() -> None:
        if canvas.pointer.gesture or canvas.pointer.is_draw_mode:
            canvas.pointer.cancel_gesture()
        elif overlay.selected_ids:
            overlay.select_boxes(())
        elif canvas.click_to_box.is_enabled:
            canvas.click_to_box.set_enabled(False)
        elif topics := list(workspace.notifications.by_topic):
            workspace.notifications.clear_topic(topics[-1])

    return {
        "select_all": Command(
            "Select all",
            lambda: overlay.select_boxes(overlay.scene.boxes.ids),
            ("Ctrl+A",),
            menu=MenuSection.SELECTION,
            is_enabled=lambda: workspace.editing.can_edit,
        ),
        "select_next_box": Command(
            "Select next box",
            partial(cycle_selection, 1),
            ("Tab",),
            menu=MenuSection.SELECTION,
            is_canvas_only=True,
            auto_repeat=True,
        ),
        "select_previous_box": Command(
            "Select previous box",
            partial(cycle_selection, -1),
            ("Shift+Tab",),
            is_canvas_only=True,
            auto_repeat=True,
        ),
        "escape": Command(
            "Cancel, deselect, or close a notification", handle_escape, ("Esc",), is_canvas_only=True
        ),
    }


def _create_class_key_commands(workspace: Workspace) -> dict[str, Command]:
    """Create one command per digit key, which assigns the class at that position in the class list."""
    session = workspace.session

    def assign_class(index: int) -> None:
        if session.get_class_name(index) is not None:
            workspace.editing.assign_class(index)

    return {
        f"class_{key}": Command("", partial(assign_class, index), (key,), is_enabled=lambda: session.can_edit)
        for index, key in enumerate(CLASS_KEYS)
    }


def _create_arrow_key_commands(workspace: Workspace) -> dict[str, Command]:
    """Create the arrow key commands, which nudge the selection or, with no selection, change the image."""

    def handle_arrow(dx: int, dy: int, distance: int) -> None:
        if workspace.overlay.selected_ids and workspace.editing.can_edit:
            workspace.editing.nudge_selected(dx * distance, dy * distance)
        else:
            workspace.step_by(dx + dy)

    return {
        f"arrow_{modifier}{key}": Command(
            "",
            partial(handle_arrow, *direction, distance),
            (modifier + key,),
            is_canvas_only=True,
            auto_repeat=True,
        )
        for key, direction in _ARROW_DIRECTIONS.items()
        for modifier, distance in _NUDGE_PIXELS_BY_MODIFIER.items()
    }


def _create_resize_key_commands(workspace: Workspace) -> dict[str, Command]:
    """Create Ctrl+arrows, which move the bottom-right corner, and Alt+arrows, which move the top-left one."""
    editing = workspace.editing
    return {
        f"resize_{corner_modifier}{modifier}{key}": Command(
            "",
            partial(editing.resize_selected, dx * distance, dy * distance, is_top_left=is_top_left),
            (corner_modifier + modifier + key,),
            is_canvas_only=True,
            auto_repeat=True,
        )
        for corner_modifier, is_top_left in (("Ctrl+", False), ("Alt+", True))
        for key, (dx, dy) in _ARROW_DIRECTIONS.items()
        for modifier, distance in _NUDGE_PIXELS_BY_MODIFIER.items()
    }
