"""Video in the window: playback, frame capture and extraction, box propagation and export."""

import numpy as np
import pytest
from PIL import Image

from app.panels.frame_extraction_dialog import FrameExtractionDialog
from model.video import VideoReader, VideoWriter
from tests.support.synthetic_frames import create_frame


@pytest.fixture
def video_path(tmp_path):
    """A 60-frame video in which frame n has gray level 4n."""
    with VideoWriter(tmp_path / "clip.mp4", 10, (160, 96)) as writer:
        for index in range(60):
            writer.write(np.full((96, 160, 3), 4 * index, np.uint8))
    return tmp_path / "clip.mp4"


def pause_at_frame(driver, index):
    display = driver.workspace.display
    driver.wait_until(lambda: display.frame)
    driver.press_keys("Space")
    driver.workspace.playback.seek(index)
    driver.wait_until(lambda: display.frame.index == index)


def test_video_plays_with_detections_and_shows_fps(driver, tiny_config, shared):
    window = driver.launch(next((shared / "data/video").glob("*.mp4")), tiny_config)
    driver.wait_until(lambda: "fps" in window.playback_bar.statistics_label.text())
    driver.workspace.playback.seek(70)
    driver.wait_until(lambda: any(caption.startswith("car") for caption in driver.captions))
    window.close()
    assert driver.workspace.playback.source is None


def test_keys_step_through_paused_video(driver, video_path):
    driver.launch(video_path)
    pause_at_frame(driver, 30)
    driver.press_keys("D", "D", "A")
    driver.wait_until(
        lambda: driver.workspace.playback.frame_index == driver.workspace.display.frame.index == 31
    )
    assert driver.canvas.grab().toImage().pixelColor(driver.to_canvas_point(80, 48)).green() == pytest.approx(
        124, abs=4
    )


def test_capture_key_adds_editable_frame(driver, video_path, pets_root):
    driver.launch(pets_root)
    driver.stub_file_dialogs(video_path)
    driver.press_keys("Ctrl+O")
    pause_at_frame(driver, 30)
    driver.press_keys("C")
    driver.click_button("Add to this dataset")
    driver.wait_until(
        lambda: (
            driver.workspace.display.image_id and driver.workspace.display.image_id.endswith("-000030.jpg")
        )
    )
    captured_path = pets_root / driver.workspace.display.image_id
    driver.drag_on_canvas((40, 24), (120, 72))
    driver.wait_until_idle()
    assert np.asarray(Image.open(captured_path)).mean() == pytest.approx(120, abs=4)
    values = [float(token) for token in captured_path.with_suffix(".txt").read_text().split()]
    assert values == pytest.approx([0, 0.5, 0.5, 0.5, 0.5], abs=0.01)

    driver.window.playback_bar.play_button.click()
    driver.wait_until(lambda: driver.workspace.display.frame and driver.workspace.display.frame.index > 30)


def test_capture_without_dataset_asks_for_directory_and_keeps_playing(driver, video_path, tmp_path):
    (tmp_path / "frames").mkdir()
    driver.launch(video_path)
    driver.wait_until(lambda: driver.workspace.display.frame)
    driver.stub_file_dialogs(tmp_path / "frames")
    driver.press_keys("Shift+C")
    driver.wait_until(lambda: "Captured" in driver.notification_text)
    assert driver.workspace.display.is_video
    assert (
        len(list((tmp_path / "frames").rglob("clip-*.jpg"))) == len(driver.workspace.navigator.image_ids) == 1
    )


def test_capture_asks_for_destination_once_and_can_be_undone(driver, video_path, pets_root, tmp_path):
    frames_directory = tmp_path / "frames"
    frames_directory.mkdir()
    driver.launch(pets_root)
    driver.workspace.open_location(str(video_path))
    pause_at_frame(driver, 10)
    driver.press_keys("Shift+C")
    assert "to the open dataset, “pets”?" in driver.notification_text
    driver.stub_file_dialogs(frames_directory)
    driver.click_button("Choose a directory")
    driver.wait_until(lambda: "Captured" in driver.notification_text)
    driver.stub_file_dialogs("")
    driver.press_keys("D")
    driver.wait_until(lambda: driver.workspace.display.frame.index == 11)
    driver.press_keys("Shift+C")
    driver.wait_until(lambda: len(driver.workspace.navigator.image_ids) == 2)
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert [path.name[-10:] for path in frames_directory.glob("*.jpg")] == ["000010.jpg"]
    assert not list(pets_root.rglob("*.jpg"))


def test_closing_video_returns_to_image(driver, video_path, pets_root):
    driver.launch(pets_root)
    driver.workspace.open_location(str(video_path))
    driver.wait_until(lambda: driver.workspace.display.frame)
    assert driver.captions == []
    driver.press_keys("Ctrl+W")
    assert driver.captions == ["cat", "dog"]


def test_frame_extraction_previews_count_and_skips_existing_frames(driver, video_path, tmp_path):
    (tmp_path / "frames").mkdir()
    driver.launch()
    driver.stub_file_dialogs(tmp_path / "frames")

    def extract_frames(seconds, expected_preview, expected_message):
        assert driver.workspace.playback.source is None
        driver.workspace.open_location(str(video_path))
        driver.wait_until(driver.window.commands["extract_frames"].isEnabled)
        driver.press_keys("Ctrl+Shift+E")
        dialog = driver.window.findChild(FrameExtractionDialog)
        dialog.interval_spin_box.setValue(seconds)
        driver.wait_until(lambda: dialog.total_label.text().startswith(expected_preview))
        driver.click_button("Extract")
        driver.wait_until(
            lambda: (
                expected_message in driver.notification_text and driver.workspace.display.shows_current_image
            )
        )
        driver.activate_window()

    extract_frames(2, "About 3 frames", "Added 3 frames.")
    extract_frames(1, "About 6", "3 already there")
    mean_intensities = [
        np.asarray(Image.open(tmp_path / "frames" / name)).mean()
        for name in driver.workspace.navigator.image_ids
    ]
    assert mean_intensities == pytest.approx([0, 40, 80, 120, 160, 200], abs=4)


@pytest.fixture
def sequence_root(tmp_path):
    """Four frames: a cat moves right by 15 px per frame and a dog down by 10. Only f0 is labelled."""
    root = tmp_path / "series"
    root.mkdir()
    for index in range(4):
        cat = (40 + 15 * index, 60, 120 + 15 * index, 120)
        dog = (200, 60 + 10 * index, 280, 120 + 10 * index)
        Image.fromarray(create_frame(cat, dog, background_seed=index // 3)).save(root / f"f{index}.png")
    (root / "classes.txt").write_text("cat\ndog\n")
    (root / "f0.txt").write_text("0 0.25 0.375 0.25 0.25\n1 0.75 0.375 0.25 0.25\n")
    return root


def test_propagation_stays_disabled_after_restart(driver, sequence_root):
    driver.launch(sequence_root)
    driver.press_keys("T")
    driver.window.close()
    assert not driver.launch(sequence_root).commands["propagate_boxes"].isChecked()
    driver.press_keys("D", "T")
    driver.wait_until(lambda: len(driver.captions) == 2)


def test_labels_propagate_to_next_frame_as_proposals(driver, sequence_root):
    driver.launch(sequence_root)
    overlay = driver.workspace.overlay
    driver.press_keys("D")
    driver.wait_until(lambda: len(driver.captions) == 2)
    assert [(text[:3], text.endswith("propagated")) for text in driver.captions] == [
        ("cat", True),
        ("dog", True),
    ]
    assert overlay.scene.is_prediction.all()
    assert overlay.scene.boxes.xyxy.ravel() == pytest.approx([55, 60, 135, 120, 200, 70, 280, 130], abs=2)
    driver.press_keys("T")
    assert driver.captions == []
    driver.press_keys("T")
    driver.wait_until_idle()
    assert not (sequence_root / "f1.txt").exists()

    driver.press_keys("Tab", "Return", "Del")
    driver.wait_until_idle()
    assert (driver.captions, overlay.scene.matched_scores) == (["cat"], {})
    values = [float(token) for token in (sequence_root / "f1.txt").read_text().split()]
    assert values == pytest.approx([0, 95 / 320, 0.375, 0.25, 0.25], abs=0.01)

    driver.press_keys("Space")
    driver.wait_until(lambda: driver.workspace.display.image_id == "f2.png" and driver.captions)
    assert overlay.scene.boxes.xyxy.ravel() == pytest.approx([70, 60, 150, 120], abs=2)
    driver.press_keys("D")
    driver.process_events_for(0.3)
    assert (driver.workspace.display.image_id, driver.captions) == ("f3.png", [])


def test_non_sequential_file_names_are_not_tracked(driver, sequence_root):
    (sequence_root / "f1.png").rename(sequence_root / "f0b.png")
    driver.launch(sequence_root / "f0.png")
    driver.workspace.navigator.go_to_image("f0b.png")
    driver.process_events_for(0.2)
    assert (driver.workspace.display.image_id, driver.captions) == ("f0b.png", [])


def test_exported_video_has_visible_boxes_and_never_overwrites_source(
    driver, tiny_config, photos_root, tmp_path
):
    pixels = np.asarray(Image.open(min(photos_root.iterdir())))
    with VideoWriter(tmp_path / "still.avi", 10, pixels.shape[1::-1]) as writer:
        for _ in range(3):
            writer.write(pixels)
    original = (tmp_path / "still.avi").read_bytes()
    driver.launch(tmp_path / "still.avi", tiny_config)
    driver.wait_until(lambda: driver.captions)

    def export_video(name):
        driver.stub_file_dialogs(tmp_path / name)
        driver.window.commands["save_annotated_video"].trigger()
        driver.wait_until(lambda: name in driver.notification_text)
        with VideoReader(tmp_path / name) as reader:
            return [int((np.abs(frame.astype(int) - pixels) > 90).sum()) for frame in reader]

    assert [changed_count > 1000 for changed_count in export_video("shown.avi")] == [True] * 3
    driver.workspace.overlay.set_classes_hidden(driver.workspace.overlay.scene.class_names, hidden=True)
    assert max(export_video("hidden.avi")) < 100
    export_video("still.avi")
    assert (tmp_path / "still.avi").read_bytes() == original
