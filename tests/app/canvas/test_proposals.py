"""Which predictions the canvas proposes, and which labels accepting them writes."""

import pytest
from PySide6.QtTest import QTest

from model.boxes import Boxes
from model.inference.config import DetectorConfig
from tests.support.fake_detector import FakeDetector
from tests.support.saved_labels import click_class_menu_item, read_saved_rows
from tests.support.window_driver import LEFT_BUTTON, SHIFT_MODIFIER

OBJECT_XYXY = [20, 20, 80, 80]
SHIFTED_XYXY = [22, 20, 82, 80]
OTHER_XYXY = [130, 30, 170, 70]
WHOLE_IMAGE_XYXY = [1, 1, 199, 99]


@pytest.fixture
def launch_with_predictions(driver, pets_root, monkeypatch):
    """Return a function that opens the unlabeled c.png with (class name, score, xyxy) predictions."""

    def launch(*predictions, classes=("cat", "dog", "table")):
        names, scores, xyxy = zip(*predictions, strict=True)
        detector = FakeDetector(classes, Boxes.from_arrays(xyxy, list(map(classes.index, names)), scores))
        monkeypatch.setattr("app.workers.inference.load_detector", lambda *_, **__: detector)
        return driver.launch(pets_root / "c.png", DetectorConfig("fake"))

    return launch


@pytest.mark.parametrize("start", [(20, 20), (2, 2)], ids=["interior", "edge"])
def test_drag_in_unselected_prediction_draws(driver, pets_root, launch_with_predictions, start):
    launch_with_predictions(("dog", 0.9, WHOLE_IMAGE_XYXY))
    driver.drag_on_canvas(start, (80, 80))
    assert read_saved_rows(driver, pets_root / "c.txt") == [[0, *start, 80, 80]]
    assert driver.captions == ["cat", "dog 0.90"]


def test_click_selects_prediction_and_drag_then_corrects_it(driver, pets_root, launch_with_predictions):
    launch_with_predictions(("dog", 0.9, OBJECT_XYXY), ("cat", 0.8, OTHER_XYXY))
    driver.click_canvas(50, 50)
    driver.click_canvas(150, 50, SHIFT_MODIFIER)
    assert len(driver.workspace.overlay.selected_ids) == 2
    driver.click_canvas(150, 50, SHIFT_MODIFIER)
    driver.drag_on_canvas((50, 50), (60, 50))
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, 30, 20, 90, 80]]


def test_foreign_class_is_hidden_and_added_only_on_request(driver, pets_root, launch_with_predictions):
    window = launch_with_predictions(("table", 0.9, WHOLE_IMAGE_XYXY), ("dog", 0.8, OTHER_XYXY))
    assert driver.captions == ["dog 0.80"]
    button = window.get_panel("labels").foreign_classes_button
    assert button.text() == "Show 1 prediction of other classes"
    QTest.mouseClick(button, LEFT_BUTTON)
    driver.click_canvas(50, 50)
    driver.press_keys("Return", "Right", "Ctrl+D", "Shift+Return")
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, *OTHER_XYXY]]
    assert (pets_root / "classes.txt").read_text() == "cat\ndog\n"
    driver.click_button("Add the class")
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, *OTHER_XYXY], [2, *WHOLE_IMAGE_XYXY]]
    assert (pets_root / "classes.txt").read_text() == "cat\ndog\ntable\n"


def test_new_class_prompt_closes_with_its_image(driver, launch_with_predictions):
    launch_with_predictions(("table", 0.9, WHOLE_IMAGE_XYXY))
    driver.press_keys("O", "Shift+Return")
    assert "does not have the class “table”" in driver.notification_text
    driver.press_keys("A")
    assert "table" not in driver.notification_text


def test_accept_all_writes_one_class_per_object(driver, pets_root, launch_with_predictions):
    launch_with_predictions(("cat", 0.9, OBJECT_XYXY), ("dog", 0.6, SHIFTED_XYXY))
    driver.press_keys("Shift+Return")
    assert read_saved_rows(driver, pets_root / "c.txt") == [[0, *OBJECT_XYXY]]
    assert driver.captions == ["cat"]
    driver.press_keys("Tab", "X")
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, *OBJECT_XYXY]]
    assert driver.captions == ["dog"]


def test_runner_up_is_one_key_away(driver, pets_root, launch_with_predictions):
    window = launch_with_predictions(("cat", 0.9, OBJECT_XYXY), ("dog", 0.6, SHIFTED_XYXY))
    assert window.get_panel("labels").boxes.describe_row(0) == "cat 0.90\nPrediction · X for dog 0.60"
    for expected_caption in ("dog 0.60", "cat 0.90", "dog 0.60"):
        driver.press_keys("Tab", "X")
        assert driver.captions == [expected_caption]
    assert read_saved_rows(driver, pets_root / "c.txt") == []
    driver.press_keys("Return")
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, *SHIFTED_XYXY]]
    assert driver.captions == ["dog"]


@pytest.mark.parametrize("keys", [("Tab", "Del"), ("Tab", "X", "Del")])
def test_dismissal_removes_runners_up(driver, launch_with_predictions, keys):
    launch_with_predictions(("cat", 0.9, OBJECT_XYXY), ("dog", 0.6, SHIFTED_XYXY))
    driver.press_keys(*keys)
    assert driver.captions == []


def test_classes_that_labels_stack_are_both_proposed(driver, pets_root, launch_with_predictions):
    (pets_root / "b.txt").write_text("0 0.5 0.5 0.5 0.5\n1 0.5 0.5 0.5 0.5\n")
    launch_with_predictions(("cat", 0.9, OBJECT_XYXY), ("dog", 0.6, SHIFTED_XYXY))
    driver.press_keys("Tab", "Return")
    assert driver.captions == ["cat", "dog 0.60"]
    driver.press_keys("Shift+Return")
    assert read_saved_rows(driver, pets_root / "c.txt") == [[0, *OBJECT_XYXY], [1, *SHIFTED_XYXY]]


def test_predictions_follow_renamed_and_deleted_classes(driver, pets_root, launch_with_predictions):
    launch_with_predictions(("cat", 0.9, OBJECT_XYXY), ("dog", 0.6, OTHER_XYXY))
    click_class_menu_item(driver, "cat", "Rename")
    driver.type_in_popup("kitten")
    driver.wait_until_idle()
    click_class_menu_item(driver, "dog", "Delete")
    driver.wait_until_idle()
    driver.activate_window()
    driver.press_keys("O")
    assert driver.captions == ["kitten 0.90"]
    driver.press_keys("Shift+Return")
    assert read_saved_rows(driver, pets_root / "c.txt") == [[0, *OBJECT_XYXY]]
    assert (pets_root / "classes.txt").read_text() == "kitten\nunused-1\n"
