"""Opening, browsing, zooming, filtering and layout persistence in the main window."""

import pytest
from PIL import Image
from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QLabel, QMenu

from app.launch import open_window
from app.menus import RecentPathsMenu
from app.panel_registry import PANELS, PanelSpec
from app.settings import Settings
from app.shortcuts_dialog import group_shortcuts
from app.state.prediction_file import PredictionRequest
from model.inference.config import DetectorConfig
from tests.support.window_driver import NO_MODIFIER

NO_BUTTON = Qt.MouseButton.NoButton


def send_wheel_event(driver, point, steps):
    event = QWheelEvent(
        QPointF(point),
        QPointF(point),
        QPoint(),
        QPoint(0, 120 * steps),
        NO_BUTTON,
        NO_MODIFIER,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(driver.canvas, event)


def test_keys_and_clicks_navigate_images(driver, pets_root):
    window = driver.launch(pets_root)
    colors = [driver.get_canvas_color(5, 5)]
    for key in ("D", "Right", "D", "A", "Left"):
        driver.press_keys(key)
        colors.append(driver.get_canvas_color(5, 5))
    assert colors == ["#804020", "#208040", "#204080", "#204080", "#208040", "#804020"]
    driver.click_row(window.get_panel("images").image_list, 2)
    driver.wait_until_idle()
    assert window.canvas_bar.title_label.text() == "3 of 3  ·  c.png  ·  200 × 100"


def test_browsing_writes_no_files(driver, pets_root):
    before = {path: path.read_bytes() for path in pets_root.iterdir()}
    driver.launch(pets_root / "b.png")
    assert driver.workspace.display.image_id == "b.png"
    driver.press_keys("D", "A", "A", "Tab")
    driver.window.close()
    assert {path: path.read_bytes() for path in pets_root.iterdir()} == before


def test_corrupt_image_shows_error_and_navigation_continues(driver, pets_root):
    (pets_root / "b.png").write_text("<html>")
    window = driver.launch(pets_root)
    driver.press_keys("D")
    assert "b.png: this is not a JPEG" in window.placeholder.hint_label.text()
    driver.press_keys("D")
    assert driver.get_canvas_color(5, 5) == "#204080"
    driver.wait_until(lambda: window.left_tabs.tabText(1) == "Problems (1)")


def test_clicking_problem_opens_its_image(driver, pets_root):
    (pets_root / "b.txt").write_text("1 0.5 0.5 0.5 0.5\nnonsense\n")
    window = driver.launch(pets_root)
    driver.wait_until(lambda: window.get_panel("problems").row_count)
    window.left_tabs.setCurrentIndex(1)
    assert "line 2" in window.get_panel("problems").describe_row(0)
    driver.click_row(window.get_panel("problems"), 0)
    driver.wait_until_idle()
    assert (driver.workspace.display.image_id, driver.captions) == ("b.png", ["dog"])


def test_failed_open_keeps_current_dataset(driver, pets_root):
    driver.launch(pets_root)
    driver.stub_file_dialogs(pets_root / "absent.jpg")
    driver.press_keys("Ctrl+O")
    driver.wait_until_idle()
    assert "absent.jpg" in driver.notification_text
    assert driver.workspace.editing.can_edit


def test_dropped_directory_opens_and_appears_in_recent_menu(driver, pets_root):
    window = driver.launch()
    assert window.placeholder.isVisible()
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(pets_root))])
    for event_class in (QDragEnterEvent, QDropEvent):
        QApplication.sendEvent(
            window,
            event_class(QPointF(600, 300), Qt.DropAction.CopyAction, mime_data, NO_BUTTON, NO_MODIFIER),
        )
    driver.wait_until_idle()
    assert driver.get_canvas_color(5, 5) == "#804020"
    window.close()

    driver.launch().findChild(RecentPathsMenu).popup(QPoint(50, 50))
    driver.click_menu_item("pets")
    driver.wait_until_idle()
    assert driver.get_canvas_color(5, 5) == "#804020"


def test_zoom_keeps_anchor_and_fit_restores_viewport(driver, pets_root):
    driver.launch(pets_root)
    fitted = driver.canvas.viewport
    point = driver.to_canvas_point(150, 30)
    send_wheel_event(driver, point, 3)
    assert driver.canvas.viewport.scale == pytest.approx(fitted.scale * 1.25**3)
    assert (driver.to_canvas_point(150, 30) - point).manhattanLength() <= 2
    target = driver.to_canvas_point(140, 40)
    driver.drag_on_canvas((150, 30), (140, 40), button=Qt.MouseButton.MiddleButton)
    assert (driver.to_canvas_point(150, 30) - target).manhattanLength() <= 2
    driver.press_keys("Ctrl+F")
    assert driver.canvas.viewport == fitted


def test_zooming_into_large_image_loads_full_resolution(driver, tmp_path):
    image = Image.new("RGB", (4400, 1000), "black")
    image.putpixel((2200, 500), (255, 255, 255))
    image.save(tmp_path / "wide.png")
    driver.launch(tmp_path)
    for _ in range(20):
        send_wheel_event(driver, driver.to_canvas_point(2200.5, 500.5), 1)
    driver.wait_until_idle()
    assert driver.canvas.viewport.scale > 8
    grabbed = driver.canvas.grab().toImage()
    assert grabbed.pixelColor(driver.to_canvas_point(2200.5, 500.5)).name() == "#ffffff"


def test_image_changed_on_disk_is_reloaded(driver, pets_root):
    driver.launch(pets_root)
    driver.press_keys("D")
    Image.new("RGB", (300, 100), "#ffffff").save(pets_root / "a.png")
    driver.press_keys("A")
    assert driver.get_canvas_color(5, 5) == "#ffffff"


def test_filters_narrow_image_list(driver, pets_root):
    panel = driver.launch(pets_root).get_panel("images")

    def get_listed_images():
        driver.wait_until_idle()
        return list(driver.workspace.navigator.image_ids)

    driver.select_combo_item(panel.state_combo, "Unlabeled")
    assert (get_listed_images(), driver.workspace.display.image_id) == (["c.png"], "c.png")
    driver.select_combo_item(panel.state_combo, "Any")
    driver.select_combo_item(panel.class_combo, "dog")
    driver.select_combo_item(panel.order_combo, "Fewest")
    assert get_listed_images() == ["b.png", "a.png"]
    QTest.keyClicks(panel.search_edit, "A.")
    assert get_listed_images() == ["a.png"]


def test_brightness_changes_display_but_not_file(driver, pets_root):
    before = (pets_root / "a.png").read_bytes()
    tone = driver.launch(pets_root).canvas_bar.tone_menu
    QTest.keyClick(tone.brightness, Qt.Key.Key_End)
    assert driver.get_canvas_color(5, 5) == "#d7b498"
    assert (pets_root / "a.png").read_bytes() == before


def test_layout_and_settings_persist_across_launches(driver):
    window = driver.launch()
    window.splitter.setSizes([300, 644, 420])
    widths = window.splitter.sizes()
    QTest.keyClick(window.model_bar.confidence.slider, Qt.Key.Key_PageUp)
    window.commands["appearance_dark"].trigger()
    window.close()
    assert Settings.load().panel_widths == widths
    window = driver.launch()
    assert window.model_bar.confidence.slider.value() == 30
    assert window.palette().window().color().lightness() < 64


def test_window_fits_1366x768_screen(driver, pets_root):
    window = driver.launch(pets_root)
    for index in range(window.right_tabs.count()):
        window.right_tabs.setCurrentIndex(index)
        driver.process_events_for(0.02)
    assert window.minimumSizeHint().width() <= 1366
    assert window.minimumSizeHint().height() <= 700


def test_question_mark_opens_shortcuts_dialog(driver):
    window = driver.launch()
    driver.press_keys("?")
    texts = [label.text() for label in window.findChild(QDialog).findChildren(QLabel)]
    assert texts[texts.index("Draw a box") - 1] == "W, R"


def test_menu_bar_lists_exactly_the_commands_that_have_a_menu_section(driver):
    window = driver.launch()
    listed = {action for menu in window.menuBar().findChildren(QMenu) for action in menu.actions()}
    for name, command in window.commands.commands.items():
        assert (window.commands[name] in listed) == (command.menu is not None), name


def test_registered_panel_gets_tab_and_is_created_on_first_use(driver, monkeypatch):
    contexts = []

    def create_panel(context):
        contexts.append(context)
        return QLabel("Notes")

    spec = PanelSpec(name="notes", title="Notes", tooltip="Notes on the dataset", create=create_panel)
    monkeypatch.setattr("app.main_window.PANELS", (*PANELS, spec))
    driver.launch()
    assert contexts == []
    assert driver.open_panel("notes").isVisible()
    assert [context.workspace for context in contexts] == [driver.workspace]


@pytest.mark.parametrize("suffix", [".pt", ".pth", ".weights", ".safetensors"])
def test_opening_model_suffix_loads_model_instead_of_dataset(driver, tmp_path, suffix):
    path = tmp_path / f"invalid{suffix}"
    path.write_bytes(bytes(100))
    driver.launch(path)
    driver.wait_until(lambda: driver.workspace.detection.failed_config)
    assert driver.workspace.detection.failed_config.source == str(path)


def test_first_window_leaves_room_for_its_frame(driver):
    window = open_window(None, DetectorConfig(), is_model_explicit=False)
    normal_height = window.normalGeometry().height()
    window.close()
    assert normal_height <= window.screen().availableSize().height() - 40


def test_space_controls_a_video_that_was_opened_while_the_filter_had_focus(driver, shared):
    search_edit = driver.launch().get_panel("images").search_edit
    search_edit.setFocus()
    driver.stub_file_dialogs(next((shared / "data/video").glob("*.mp4")))
    driver.press_keys("Ctrl+O")
    driver.wait_until(lambda: driver.workspace.display.frame)
    was_playing = driver.workspace.playback.is_playing
    driver.press_keys("Space")
    assert (driver.workspace.playback.is_playing, search_edit.text()) == (not was_playing, "")


def test_shortcuts_are_grouped_and_unique(driver):
    commands = driver.launch().commands.commands.values()
    groups = group_shortcuts(commands)
    assert ("D", "Next image") in groups["Review"]
    assert ("Shift+Tab", "Select previous box") in groups["Boxes"]
    assert ("Shift+Del, Del*", "Remove from dataset") in groups["Images"]
    shortcuts = [shortcut for command in commands for shortcut in command.shortcuts]
    assert sorted(shortcuts) == sorted(set(shortcuts))


def test_command_line_predictions_replace_the_model(driver, pets_root, tmp_path):
    directory = tmp_path / "predictions"
    directory.mkdir()
    (directory / "a.txt").write_text("1 0.5 0.1 0.1 0.1 0.9\n")
    window = driver.launch(pets_root, predictions=PredictionRequest(directory))
    driver.wait_until(lambda: "dog 0.90" in driver.captions)
    driver.wait_until_idle()
    assert window.status_bar.latency_label.text() == ""
