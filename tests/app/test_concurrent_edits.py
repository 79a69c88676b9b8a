"""Background jobs produce consistent results when the dataset is edited while they run."""

import pytest

from model.boxes import Boxes
from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.data.formats.registry import LABEL_FORMATS
from tests.support.label_files import read_labels
from tests.support.toy_factories import create_toy_dataset


def create_interrupting_progress(step, callback):
    """Return a progress callback that calls `callback` once, when `step` items are complete."""
    pending = [callback]
    return lambda completed, _: completed == step and pending and pending.pop()()


@pytest.mark.parametrize("format_name", LABEL_FORMATS)
def test_deleting_class_during_export_keeps_other_class_names(tmp_path, monkeypatch, format_name):
    shapes_root = create_toy_dataset(tmp_path / "shapes", 8, ("red", "blue", "green"))
    convert_dataset(open_dataset(shapes_root), "coco", source := tmp_path / "source")
    dataset = open_dataset(source)
    dataset.build_index()
    monkeypatch.setattr(dataset, "build_index", lambda *_: None)
    editor = DatasetEditor(dataset, lambda _: None)
    convert_dataset(
        dataset,
        format_name,
        tmp_path / "copy",
        create_interrupting_progress(6, lambda: editor.delete_class(0)),
    )
    editor.close(20)
    exported_names, source_names = (
        sorted(label[0] for labels in read_labels(root).values() for label in labels)
        for root in (tmp_path / "copy", source)
    )
    assert exported_names == source_names
    assert set(source_names) == {"blue", "green"}


def test_training_snapshot_excludes_box_whose_class_was_undone_and_replaced(driver, tmp_path):
    driver.launch(create_toy_dataset(tmp_path / "shapes", 12))
    session = driver.workspace.session
    summary_loader = driver.workspace.training.summary_loader

    def draw_box(editor):
        editor.set_boxes(
            session.dataset.images[0],
            Boxes.from_arrays([0, 0, 40, 40], editor.get_or_create_class_id("cat")),
            "Draw",
        )

    def undo_and_add_class():
        session.undo()
        session.apply_edit("Add class", lambda editor: editor.add_class("dog"))

    session.apply_edit("Draw", draw_box)
    session.dataset.build_index = lambda *_: None
    snapshot = summary_loader.create_snapshot(
        session.dataset, create_interrupting_progress(6, undo_and_add_class)
    )
    assert snapshot.classes == ("red", "blue", "dog")
    assert not any(2 in example.boxes.class_ids for example in (*snapshot.training, *snapshot.validation))
