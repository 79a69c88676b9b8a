"""Training after a dataset's classes were renamed or deleted."""

import shutil

from model.inference.config import DetectorConfig
from model.network.checkpoint import read_metadata
from model.training.data.snapshot import create_snapshot
from model.training.options import TrainingOptions
from model.training.train import train


def test_renamed_class_keeps_its_baseline_score_and_deleted_class_is_not_trained(
    completed_run, dataset_root, open_editor, tmp_path
):
    dataset, editor = open_editor(shutil.copytree(dataset_root, tmp_path / "copy"))
    editor.rename_class(1, "navy")
    editor.delete_class(0)
    snapshot = create_snapshot(dataset)
    assert not any("unused" in warning for warning in snapshot.summary.warnings)
    base_model = DetectorConfig(str(completed_run.result.path))
    result = train(snapshot, TrainingOptions(tmp_path / "new.safetensors", base_model, epochs=1))
    assert read_metadata(result.path).classes == ("navy",)
    assert result.before.ap50["navy"] == completed_run.result.after.ap50["blue"] > 0.8
