"""The window follows changes that other programs make to the dataset's files."""

import shutil

import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication

from app.panels.problem_list import ProblemList
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from tests.support.waiting import wait_for_worker_threads


def test_added_renamed_and_deleted_images_appear_and_go(driver, pets_root):
    driver.launch(pets_root)
    navigator = driver.workspace.navigator
    Image.new("RGB", (200, 100)).save(pets_root / "d.png")
    (pets_root / "a.png").unlink()
    for suffix in (".png", ".txt"):
        (pets_root / f"b{suffix}").rename(pets_root / f"e{suffix}")
    driver.wait_until(lambda: list(navigator.image_ids) == ["c.png", "d.png", "e.png"])
    driver.wait_until(lambda: driver.workspace.session.is_indexed)
    assert driver.workspace.session.dataset.get_class_counts() == [0, 1]


def test_deleted_sidecar_is_rewritten_and_renamed_dataset_is_reported(driver, pets_root):
    driver.launch(pets_root)
    driver.workspace.session.apply_edit("Review", lambda editor: editor.set_reviewed("a.png", True))
    shutil.rmtree(pets_root / ".boxwright")
    driver.wait_until(lambda: open_dataset(pets_root).get_reviewed_count() == 1)
    new_root = pets_root.rename(pets_root.with_name("animals"))
    driver.wait_until(lambda: "renamed to animals" in driver.notification_text)
    driver.click_button("Open it")
    driver.wait_until(lambda: driver.workspace.session.dataset.root == new_root)
    assert driver.workspace.session.dataset.get_reviewed_count() == 1
    assert not pets_root.exists()


def test_problems_lists_corrupt_image_that_was_never_shown(driver, pets_root):
    for index in range(8):
        shutil.copy(pets_root / "c.png", pets_root / f"d{index}.png")
    Image.effect_noise((200, 200), 50).save(pets_root / "z.jpg")
    (pets_root / "z.jpg").write_bytes((pets_root / "z.jpg").read_bytes()[:3000])
    driver.launch(pets_root)
    problem_list = driver.window.findChild(ProblemList)
    driver.wait_until(lambda: problem_list.placeholder_text == "No problems found.")
    assert [problem.file for problem in problem_list.problems] == ["z.jpg"]


@pytest.fixture
def split_root(pets_root):
    root = pets_root.with_name("split")
    root.mkdir()
    (pets_root / "classes.txt").rename(root / "classes.txt")
    pets_root.rename(root / "train")
    return root


def test_emptied_image_leaves_split_directory_when_the_window_is_inactive(driver, split_root, monkeypatch):
    driver.launch(split_root)
    driver.press_keys("Tab", "Del", "Tab", "Del")
    # The offscreen platform has no other application to activate.
    monkeypatch.setattr(QGuiApplication, "applicationState", lambda: Qt.ApplicationState.ApplicationInactive)
    QGuiApplication.instance().applicationStateChanged.emit(Qt.ApplicationState.ApplicationInactive)
    driver.wait_until(lambda: driver.workspace.navigator.current_image_id == "unsplit/a.png")
    assert not (split_root / "train/a.png").exists()
    for _ in range(3):
        driver.wait_until_idle()
        driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert len((split_root / "train/a.txt").read_text().splitlines()) == 2


def test_emptied_image_leaves_split_directory_after_a_kill(driver, split_root):
    editor = DatasetEditor(open_dataset(split_root), lambda status: None)
    editor.set_boxes("train/a.png", Boxes.from_arrays(), "Delete")
    # Without a timeout, closing does no more than a kill.
    editor.close(0)
    assert wait_for_worker_threads()
    assert (split_root / "train/a.png").exists()
    driver.launch(split_root)
    driver.wait_until((split_root / "unsplit/a.png").exists)


def test_emptied_image_leaves_split_directory_on_request(driver, split_root):
    root = split_root
    driver.launch(root)
    driver.press_keys("Tab", "Del", "Tab", "Del")
    assert "background" not in driver.notification_text
    driver.press_keys("D")
    driver.click_button("Move out of the split")
    driver.wait_until(lambda: "unsplit/a.png" in driver.workspace.session.dataset.images)
    assert sorted(path.name for path in (root / "train").iterdir()) == ["b.png", "b.txt", "c.png"]
