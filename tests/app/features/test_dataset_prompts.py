"""The question about mostly empty labels, and the notice of where a config file's dataset is."""

from argparse import Namespace

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton

from app.cli.dataset_options import load_ground_truth
from model.errors import FileError


@pytest.fixture
def export_root(pets_root):
    """A half-finished export: a.png is labeled, and b.png and c.png have empty label files."""
    for stem in "bc":
        (pets_root / f"{stem}.txt").write_text("")
    return pets_root


def load_states(root, empty_labels=None):
    dataset = load_ground_truth(Namespace(dataset=root, empty_labels=empty_labels))
    return [dataset.get_labels(image_id).state for image_id in dataset.images]


def test_commands_refuse_mostly_empty_labels_without_the_option(export_root):
    with pytest.raises(FileError, match="2 of 3 images have empty labels") as error_info:
        load_states(export_root)
    assert "--empty-labels" in error_info.value.cli_hint
    assert load_states(export_root, "background") == ["labelled", "empty", "empty"]
    assert load_states(export_root, "unlabelled") == ["labelled", "unlabelled", "unlabelled"]
    assert not (export_root / ".boxwright").exists()


@pytest.mark.parametrize(
    ("answer", "state"), [("Unlabeled images", "unlabelled"), ("Background images", "empty")]
)
def test_window_asks_once_about_mostly_empty_labels(answer, state, export_root, driver):
    window = driver.launch(export_root)
    driver.wait_until(lambda: "2 of 3 images have empty labels" in driver.notification_text)
    driver.wait_until_idle()
    assert driver.workspace.session.dataset.get_labels("b.png").state == "unlabelled"
    assert not (export_root / ".boxwright/state.sqlite").exists()
    buttons = window.findChildren(QAbstractButton)
    button = next(button for button in buttons if button.text() == answer and button.isVisible())
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    driver.wait_until_idle()
    assert "empty labels" not in driver.notification_text
    assert load_states(export_root) == ["labelled", state, state]


def test_window_shows_where_a_config_file_points(pets_root, tmp_path, driver):
    config_path = tmp_path / "configs/pets.yaml"
    config_path.parent.mkdir()
    config_path.write_text("path: ../pets\ntrain: .\nnames: [cat, dog]")
    driver.launch(config_path)
    assert f"Opened {pets_root}, the dataset that pets.yaml points to" in driver.notification_text
