"""No edit is lost and no file is overwritten on save failures, conflicts or external changes."""

import errno
import threading
from pathlib import Path

import pytest
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.data.storage.sidecar import Sidecar


class DiskState:
    is_full = False


@pytest.fixture
def disk(monkeypatch, pets_root):
    """While `is_full`, renaming a file into the dataset raises ENOSPC."""
    state = DiskState()
    original_replace = Path.replace

    def replace_unless_full(source, target):
        if state.is_full and Path(target).is_relative_to(pets_root):
            raise OSError(errno.ENOSPC, "No space left on device")
        return original_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_full)
    return state


def delete_box_on_full_disk(driver, pets_root, disk):
    driver.launch(pets_root)
    disk.is_full = True
    driver.press_keys("Tab", "Del")
    driver.wait_until(
        lambda: (
            driver.window.status_bar.save_status_label.text() == "Not saved"
            and "Not saved" in driver.notification_text
        )
    )


def test_full_disk_keeps_edit_until_save_succeeds(driver, pets_root, disk):
    delete_box_on_full_disk(driver, pets_root, disk)
    assert "No space left" in driver.notification_text
    driver.press_keys("D", "A")
    assert driver.captions == ["dog"]
    disk.is_full = False
    driver.click_button("Try now")
    driver.wait_until(
        lambda: driver.window.status_bar.save_status_label.text() == "Saved" and not driver.notification_text
    )
    assert (pets_root / "a.txt").read_text() == "1 0.7500 0.5000 0.2000 0.4000\n"


def test_saved_status_does_not_wait_for_wal_checkpoint(driver, pets_root, monkeypatch):
    status_reported = threading.Event()
    monkeypatch.setattr(Sidecar, "checkpoint_wal", lambda _: status_reported.wait(60))
    driver.launch(pets_root)
    driver.press_keys("Tab", "Del")
    driver.wait_until(lambda: driver.window.status_bar.save_status_label.text() == "Saved")
    status_reported.set()
    assert (pets_root / "a.txt").read_text() == "1 0.7500 0.5000 0.2000 0.4000\n"


def test_unsaved_edits_can_be_exported(driver, pets_root, disk, tmp_path):
    delete_box_on_full_disk(driver, pets_root, disk)
    driver.stub_file_dialogs(tmp_path)
    driver.click_button("Save a copy elsewhere")
    driver.wait_until_idle()
    assert len(next((tmp_path / "pets-yolo").rglob("a.txt")).read_text().splitlines()) == 1
    driver.click_button("Open the copy")
    driver.wait_until_idle()
    assert (driver.workspace.session.dataset.root.name, driver.captions) == ("pets-yolo", ["dog"])


def test_leaving_unsaved_edits_requires_confirmation(driver, pets_root, disk, tmp_path):
    delete_box_on_full_disk(driver, pets_root, disk)
    driver.stub_file_dialogs(tmp_path)
    driver.press_keys("Ctrl+U")
    assert "not saved yet" in driver.notification_text
    QTimer.singleShot(0, lambda: QApplication.activeModalWidget().reject())
    assert not driver.window.close()
    assert driver.captions == ["dog"]


def test_external_change_is_displayed_and_not_overwritten(driver, pets_root, disk):
    driver.launch(pets_root)
    (pets_root / "a.txt").write_text("1 0.1 0.1 0.1 0.1\n")
    driver.wait_until(lambda: driver.captions == ["dog"])

    disk.is_full = True
    driver.press_keys("Tab", "Right")
    external_content = "0 0.9 0.9 0.1 0.1\n0 0.8 0.8 0.1 0.1\n"
    (pets_root / "a.txt").write_text(external_content)
    disk.is_full = False
    driver.wait_until(lambda: "another program" in driver.notification_text)
    assert (pets_root / "a.txt").read_text() == external_content
    driver.wait_until(lambda: "No space" not in driver.notification_text)
    driver.click_button("Dismiss")
    assert not driver.notification_text
    driver.press_keys("Ctrl+S")
    driver.click_button("Use the other")
    driver.wait_until_idle()
    assert driver.captions == ["cat", "cat"]


def test_second_window_is_read_only(driver, pets_root):
    driver.launch(pets_root)
    driver.press_keys("Tab", "Del")
    driver.wait_until_idle()
    saved_bytes = (pets_root / "a.txt").read_bytes()
    driver.launch(pets_root)
    driver.press_keys("Tab", "Del")
    driver.wait_until_idle()
    assert driver.window.status_bar.save_status_label.text() == "Read only"
    assert "window" in driver.notification_text
    assert ((pets_root / "a.txt").read_bytes(), driver.captions) == (saved_bytes, ["dog"])


def test_unreadable_label_file_is_never_overwritten(driver, pets_root):
    (pets_root / "a.txt").write_bytes(b"\x00\xff\xfe\x01binary")
    window = driver.launch(pets_root)
    assert window.get_panel("images").image_list.describe_row(0) == "a.png\nLabels unreadable"
    driver.drag_on_canvas((20, 20), (80, 80))
    driver.press_keys("N")
    driver.wait_until_idle()
    assert "a.txt" in driver.notification_text
    assert (pets_root / "a.txt").read_bytes() == b"\x00\xff\xfe\x01binary"


def test_original_labels_can_be_restored_after_reopening(driver, pets_root):
    original = (pets_root / "a.txt").read_bytes()
    driver.launch(pets_root)
    driver.press_keys("Ctrl+A", "Del")
    driver.window.close()
    driver.launch(pets_root).commands["restore_original"].trigger()
    driver.wait_until_idle()
    assert ((pets_root / "a.txt").read_bytes(), driver.captions) == (original, ["cat", "dog"])


def test_externally_changed_coco_file_is_reloaded(driver, pets_root, tmp_path):
    convert_dataset(open_dataset(pets_root), "coco", tmp_path / "coco")
    path = next((tmp_path / "coco").rglob("*.json"))
    driver.launch(tmp_path / "coco")
    path.write_text(path.read_text().replace('"dog"', '"hound"'))
    driver.press_keys("D")
    driver.wait_until_idle()
    assert driver.captions == ["hound"]
    assert driver.workspace.editing.can_edit


def test_edit_uses_externally_reordered_class_ids(driver, pets_root):
    driver.launch(pets_root / "c.png")
    driver.press_keys("2")
    (pets_root / "classes.txt").write_text("dog\ncat\n")
    for _ in range(2):
        driver.press_keys("W")
        driver.drag_on_canvas((20, 20), (80, 80))
    driver.wait_until_idle()
    assert {line.split()[0] for line in (pets_root / "c.txt").read_text().splitlines()} == {"0"}


def test_edit_rejected_by_external_change_selects_no_new_labels(driver, pets_root):
    driver.launch(pets_root)
    driver.press_keys("Tab")
    external_content = "0 0.9 0.9 0.1 0.1\n0 0.8 0.8 0.1 0.1\n"
    (pets_root / "a.txt").write_text(external_content)
    driver.press_keys("2", "Del")
    driver.wait_until_idle()
    assert (pets_root / "a.txt").read_text() == external_content
