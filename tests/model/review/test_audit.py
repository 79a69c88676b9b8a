"""Finding, fixing and dismissing label issues."""

import json
from unittest.mock import Mock

import numpy as np
import pytest

from app.cli import main
from model.boxes import Boxes
from model.data.discovery import location as discovery
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.errors import BoxwrightError
from model.evaluation import batch_prediction
from model.inference.config import DetectorConfig
from model.review.audit import audit_dataset
from model.review.label_issues import dismiss_issue, fix_issue
from tests.support.label_samples import TIMEOUT_SECONDS
from tests.support.noisy_dataset import (
    DOG_XYXY,
    NOISY_ROWS,
    CatDogDetector,
    create_noisy_dataset,
    read_sorted_rows,
)


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(batch_prediction, "load_detector", CatDogDetector)
    CatDogDetector.total_call_count = 0
    return create_noisy_dataset(tmp_path / "set")


@pytest.fixture
def audited(root):
    dataset = open_dataset(root)
    editor = DatasetEditor(dataset, lambda _: None)
    yield dataset, editor, audit_dataset(dataset, DetectorConfig("cat,dog"), pytest.fail)
    editor.close(TIMEOUT_SECONDS)


def run_audit(capsys, root, model="cat,dog"):
    assert main(["audit", str(root), "--model", model, "--json"]) == 0
    output, stderr = capsys.readouterr()
    return {issue["image"]: issue for issue in json.loads(output)["findings"]}, stderr


@pytest.mark.parametrize("subcommand", ["audit", "evaluate"])
def test_int8_calibration_reuses_open_dataset(subcommand, root, monkeypatch):
    load_spy = Mock(wraps=CatDogDetector)
    walk_spy = Mock(wraps=discovery.walk_files)
    monkeypatch.setattr(batch_prediction, "load_detector", load_spy)
    monkeypatch.setattr(discovery, "walk_files", walk_spy)
    assert main([subcommand, str(root), "--model", "cat,dog", "--precision", "int8"]) == 0
    assert walk_spy.call_count == 1
    assert set(load_spy.call_args.args[0].calibration_data.files) == set(root.glob("*.png"))


def test_audit_reports_exactly_one_issue_of_each_type(root, capsys):
    before = sorted(root.rglob("*"))
    issues, _ = run_audit(capsys, root)
    assert {image_id: issue["kind"] for image_id, issue in issues.items()} == {
        f"{issue_type}.png": issue_type for issue_type in NOISY_ROWS
    }
    assert issues["missing.png"]["class"] == "dog"
    assert issues["missing.png"]["xyxy"] == DOG_XYXY
    assert issues["wrong-class.png"]["class"] == "cat"
    assert issues["loose.png"]["xyxy"] == [120, 5, 180, 95]
    assert issues["duplicate.png"]["xyxy"] == [22, 20, 82, 80]
    for issue_type in ("missing", "wrong-class", "loose"):
        assert issues[f"{issue_type}.png"]["fix"] == {"class": "dog", "xyxy": DOG_XYXY}
    scores = [issue["score"] for issue in issues.values()]
    assert scores == sorted(scores, reverse=True)
    assert sorted(root.rglob("*")) == before


def test_second_audit_uses_prediction_cache(root, capsys):
    run_audit(capsys, root)
    assert main(["audit", str(root), "--model", "cat,dog"]) == 0
    assert "Change cat to dog" in capsys.readouterr().out
    assert CatDogDetector.total_call_count == 15


def test_model_without_matching_classes_finds_only_duplicates_and_warns(root, capsys):
    issues, stderr = run_audit(capsys, root, "car,bus")
    assert list(issues) == ["duplicate.png"]
    assert "knows none of these classes (cat, dog)" in stderr
    assert "Train on these labels" in stderr
    assert CatDogDetector.total_call_count == 0


def test_labels_of_unknown_classes_are_not_flagged(root, capsys):
    issues, stderr = run_audit(capsys, root, "cat,bus")
    assert not [issue for issue in issues.values() if issue["class"] == "dog"]
    assert "spurious.png" in issues
    assert "does not know dog" in stderr


def test_corrupt_image_is_reported_and_unlabeled_dataset_is_rejected(root, capsys):
    (root / "loose.png").write_bytes((root / "loose.png").read_bytes()[:-60])
    issues, stderr = run_audit(capsys, root)
    assert "loose.png" in stderr
    assert len(issues) == 4
    for path in root.glob("*.txt"):
        path.unlink()
    assert main(["audit", str(root), "--model", "cat,dog"]) == 1
    assert "no image has labels" in capsys.readouterr().err


def test_fixing_all_issues_gives_correct_labels(audited, root):
    dataset, editor, result = audited
    for issue in result.issues:
        fix_issue(dataset, editor, issue)
        result = result.update_images(dataset, [issue.image])
    editor.close(TIMEOUT_SECONDS)
    assert not result.issues
    assert all(
        read_sorted_rows(root / f"{issue_type}.txt") == read_sorted_rows(root / "right0.txt")
        for issue_type in NOISY_ROWS
    )


def test_fix_issue_rejects_changed_labels(audited):
    dataset, editor, result = audited
    for issue in result.issues:
        boxes = dataset.get_labels(issue.image).boxes
        if issue.issue_type == "missing":
            changed_boxes = Boxes.concatenate([boxes, Boxes.from_arrays(DOG_XYXY, 1)])
        elif issue.issue_type == "duplicate":
            # Without the original, the duplicate is the only label of its object.
            changed_boxes = boxes[[0, 2]]
        else:
            changed_boxes = boxes.replace(xyxy=boxes.xyxy + 1)
        editor.set_boxes(issue.image, changed_boxes, "Edit")
        with pytest.raises(BoxwrightError, match="have changed"):
            fix_issue(dataset, editor, issue)
        assert np.allclose(dataset.get_labels(issue.image).boxes.xyxy, changed_boxes.xyxy, atol=0.01)


def test_dismissed_issues_stay_dismissed_after_reopening(audited, root, capsys):
    _, editor, result = audited
    for issue in result.issues[1:]:
        dismiss_issue(editor, issue)
    editor.close(TIMEOUT_SECONDS)
    assert list(run_audit(capsys, root)[0]) == [result.issues[0].image]


def test_cross_validation_of_too_few_images_is_rejected(root, capsys):
    assert main(["audit", str(root), "--model", "cat,dog", "--cross-validate"]) == 1
    assert "needs 20 images with objects, got 15" in capsys.readouterr().err
