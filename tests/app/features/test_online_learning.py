"""Online learning and Find similar in the window. All tests but the last replace the learning process."""

import pytest

from app.state.dataset.image_operations import ImageOperations
from app.state.learning import connection
from app.workers.learning.messages import (
    ImageList,
    PauseRequest,
    ProposalsEvent,
    SampleList,
    SimilarRequest,
    SimilarResult,
    StatusEvent,
)
from model.boxes import Boxes
from model.inference.catalog import DINOV2
from model.inference.config import DetectorConfig
from model.online_learning.savings import Savings
from tests.support.disc_images import write_disc_image
from tests.support.fake_detector import FakeDetector

PROPOSAL = Boxes.from_arrays((100, 100, 150, 150), scores=0.9)


class FakeProcess:
    def __init__(self, on_message, on_exit):
        self.send_event = on_message
        self.exit = on_exit
        self.requests = []
        self.is_killed = False

    @property
    def box_counts(self):
        """The number of boxes of each image in the latest training set."""
        sample_list = self.get_last_request(SampleList)
        return sample_list and {sample.image_id: len(sample.boxes) for sample in sample_list.samples}

    def get_last_request(self, kind):
        return next((request for request in reversed(self.requests) if isinstance(request, kind)), None)

    def send_message(self, request):
        self.requests.append(request)

    def kill(self):
        self.is_killed = True


@pytest.fixture
def processes(monkeypatch):
    started = []

    def start_process(_module, on_message, on_exit, **_):
        started.append(FakeProcess(on_message, on_exit))
        return started[-1]

    monkeypatch.setattr(connection, "WorkerProcess", start_process)
    return started


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "discs"
    for seed, name in enumerate(["train/a", "train/b", "train/c", "val/d", "val/e"]):
        path = root / "images" / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_disc_image(path, seed)
    (root / "data.yaml").write_text("names: [disc, square]\ntrain: images/train\nval: images/val\n")
    return root


def launch(driver, root, model=None):
    driver.launch(root, model)
    driver.workspace.settings.is_learning_enabled = True
    driver.canvas.setFocus()


def label_first_image(driver, processes):
    driver.drag_on_canvas((10, 10), (60, 60))
    driver.press_keys("D")
    driver.wait_until(lambda: processes[0].box_counts)
    path = driver.workspace.session.dataset.get_image_path("images/train/b.png")
    expected_paths = (path, path.with_name("c.png"), path.parents[1] / "val/d.png")
    driver.wait_until(lambda: processes[0].get_last_request(ImageList) == ImageList(expected_paths))
    return path


def send_update(driver, process, path, saved_fraction, boxes=PROPOSAL, image_count=3):
    process.send_event(StatusEvent(Savings(image_count, saved_fraction), image_count, image_count))
    process.send_event(ProposalsEvent(path, ("disc", "square"), boxes, image_count))
    driver.wait_until_idle()


def test_learns_only_from_finished_training_images(driver, root, processes):
    launch(driver, root)
    driver.press_keys("D", "A")
    assert not processes
    driver.drag_on_canvas((10, 10), (60, 60))
    driver.wait_until(lambda: processes[0].box_counts == {})
    driver.press_keys("D", "N", "D")
    driver.drag_on_canvas((10, 10), (60, 60))
    driver.press_keys("D")
    driver.wait_until(lambda: processes[0].box_counts == {"images/train/a.png": 1, "images/train/b.png": 0})

    driver.press_keys("Ctrl+Z", "Ctrl+Z", "D")
    driver.wait_until(lambda: processes[0].box_counts == {"images/train/a.png": 1})


def test_model_labeled_image_is_not_learned_until_it_is_reviewed(driver, root, processes):
    launch(driver, root)
    label_first_image(driver, processes)
    image_id = "images/train/c.png"
    driver.workspace.session.apply_edit(
        "Auto-label", lambda editor: editor.add_model_boxes(image_id, PROPOSAL)
    )
    driver.press_keys("N")
    driver.wait_until(lambda: "images/train/b.png" in processes[0].box_counts)
    sample_list = processes[0].get_last_request(SampleList)
    driver.press_keys("D")
    driver.wait_until(lambda: processes[0].get_last_request(SampleList) is not sample_list)
    assert image_id not in processes[0].box_counts
    driver.press_keys("A", "Space")
    driver.wait_until(lambda: image_id in processes[0].box_counts)


def test_model_is_discarded_when_a_learned_image_moves_to_val(driver, root, processes):
    launch(driver, root)
    label_first_image(driver, processes)
    workspace = driver.workspace
    ImageOperations(workspace.session, workspace.notifications).set_split(["images/train/a.png"], "val")
    driver.wait_until(lambda: len(processes) == 2 and processes[1].box_counts == {})
    assert processes[0].is_killed


def test_proposals_appear_once_they_save_actions_and_stay_during_an_edit(driver, root, processes):
    launch(driver, root)
    path = label_first_image(driver, processes)
    send_update(driver, processes[0], path, saved_fraction=-0.2)
    assert driver.captions == []
    assert "not proposing yet" in driver.window.status_bar.learning_label.text()

    send_update(driver, processes[0], path, saved_fraction=0.4)
    assert driver.captions == ["disc 0.90"]
    assert driver.window.status_bar.learning_label.text() == "Learning: saves 40% of actions"
    driver.drag_on_canvas((10, 10), (60, 60))
    send_update(driver, processes[0], path, saved_fraction=0.4, boxes=PROPOSAL.replace(scores=0.5))
    assert driver.captions == ["disc", "disc 0.90"]

    driver.window.commands["toggle_learning"].trigger()
    driver.drag_on_canvas((180, 10), (240, 60))
    assert driver.captions == ["disc", "disc"]
    assert [process.is_killed for process in processes] == [True]


def test_selected_model_keeps_its_classes(driver, root, processes, monkeypatch):
    detector = FakeDetector(["square"], Boxes.from_arrays((180, 100, 240, 150), scores=0.7))
    launch(driver, root, DetectorConfig("selected", stored_detector=detector))
    path = label_first_image(driver, processes)
    learned = Boxes.from_arrays([(100, 100, 150, 150), (10, 100, 60, 150)], class_ids=(0, 1), scores=0.9)
    send_update(driver, processes[0], path, saved_fraction=0.4, boxes=learned)
    assert driver.captions == ["square 0.70", "disc 0.90"]

    driver.workspace.detection.load_model(
        DetectorConfig("selected", stored_detector=FakeDetector(["disc"], Boxes.from_arrays()))
    )
    driver.wait_until_idle()
    assert driver.captions == []
    assert processes[0].get_last_request(PauseRequest).is_paused
    monkeypatch.setattr(type(DINOV2), "is_downloaded", True)
    driver.window.commands["toggle_dinov2_learning"].trigger()
    assert "Learning is paused" in driver.notification_text


def test_partly_labeled_image_is_not_learned_until_it_is_reviewed(driver, root, processes):
    launch(driver, root)
    driver.press_keys("Shift+F")
    assert "Draw one to three boxes first" in driver.notification_text
    driver.drag_on_canvas((10, 10), (60, 60))
    driver.press_keys("Shift+F")
    request = processes[0].get_last_request(SimilarRequest)
    assert len(request.examples) == 1
    processes[0].send_event(SimilarResult(request.request_id, PROPOSAL))
    driver.wait_until(lambda: driver.captions == ["disc", "disc 0.90"])
    driver.press_keys("D", "N")
    driver.wait_until(lambda: processes[0].box_counts == {"images/train/b.png": 0})
    driver.press_keys("A", "A", "Space")
    driver.wait_until(lambda: "images/train/a.png" in processes[0].box_counts)


def test_dinov2_is_offered_once_and_a_crash_is_reported_once(driver, root, processes, monkeypatch, tmp_path):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    launch(driver, root)
    path = label_first_image(driver, processes)
    send_update(driver, processes[0], path, saved_fraction=0, image_count=15)
    assert "88 MB" in driver.notification_text
    driver.workspace.notifications.clear_dataset_topics()
    send_update(driver, processes[0], path, saved_fraction=0, image_count=16)
    assert driver.notification_text == ""

    processes[0].exit(-9)
    driver.wait_until(lambda: "Learning stopped" in driver.notification_text)
    driver.drag_on_canvas((10, 10), (60, 60))
    assert len(processes) == 1


def test_real_process_finds_similar_objects_learns_and_saves_a_run(driver, root):
    xyxy = write_disc_image(root / "images/train/a.png", seed=0).boxes.xyxy
    launch(driver, root)
    driver.drag_on_canvas(xyxy[0, :2], xyxy[0, 2:])
    driver.press_keys("Shift+F")
    driver.wait_until(lambda: len(driver.captions) == 3, timeout_seconds=300)
    driver.press_keys("Shift+Return", "D")
    driver.wait_until(lambda: driver.workspace.learning.status, timeout_seconds=300)
    driver.window.commands["save_learned_model"].trigger()
    driver.wait_until(lambda: "discs run 1" in driver.notification_text, timeout_seconds=300)
    driver.wait_until(lambda: driver.workspace.training.history.runs)
    assert driver.workspace.training.history.runs[0].record.training_image_count == 1
    driver.drag_on_canvas((10, 10), (60, 60))
    driver.click_button("Use it")
    panel = driver.window.show_panel("train")
    driver.wait_until(lambda: "“discs run 1” has learned the held-out images" in panel.warning_label.text())
    driver.window.commands["save_learned_model"].trigger()
    driver.wait_until(lambda: "discs run 2" in driver.notification_text)
    panel.training.started.emit()
    assert "discs run 2" not in driver.notification_text
