"""The runs directory, whose contents are untrusted because it may come with a downloaded dataset."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from model.data.storage.sidecar import get_dataset_cache_directory
from model.errors import BoxwrightError
from model.network.checkpoint import FORMAT_VERSION
from model.training.run_history import acquire_training_lock, delete_run, list_runs, rename_run


@pytest.fixture
def runs_directory(tmp_path):
    runs_directory = tmp_path / "cells/.boxwright/runs"
    runs_directory.mkdir(parents=True)
    return runs_directory


def get_next_run_path(root):
    lock = acquire_training_lock(root)
    lock.handle.close()
    return lock.output_path


def test_list_runs_writes_nothing(tmp_path):
    assert list_runs(tmp_path) == []
    assert not any(tmp_path.iterdir())


def test_list_runs_reports_invalid_checkpoints_and_skips_other_files(runs_directory, tmp_path):

    newer_metadata = {"boxwright": f'{{"format_version": {FORMAT_VERSION + 1}}}'}
    save_file({"x": np.zeros(1)}, runs_directory / "newer.safetensors", newer_metadata)
    (runs_directory / "cut.safetensors").write_bytes(b"\x10\0\0")
    (runs_directory / "early.safetensors.resume").touch()
    (runs_directory / "notes.txt").touch()
    (runs_directory / "folder.safetensors").mkdir()
    (runs_directory / "link.safetensors").symlink_to(runs_directory / "cut.safetensors")
    runs = {run.name: run for run in list_runs(tmp_path / "cells")}
    assert runs.keys() == {"newer", "cut", "early"}
    assert not any(run.record for run in runs.values())
    assert "newer Boxwright" in runs["newer"].error_message
    assert "damaged" in runs["cut"].error_message
    assert runs["early"].is_unfinished
    assert not runs["cut"].is_unfinished


@pytest.mark.parametrize("link", [".boxwright", ".boxwright/runs", ".boxwright/runs/lock"])
def test_symlinks_never_redirect_run_output(tmp_path, link):
    root = tmp_path / "cells"
    link_target = tmp_path / "elsewhere"
    link_target.mkdir()
    (root / link).parent.mkdir(parents=True)
    (root / link).symlink_to(link_target / "lock" if link.endswith("lock") else link_target)
    path = get_next_run_path(root)
    assert path.parent == get_dataset_cache_directory(root) / "runs"
    assert not any(link_target.iterdir())
    path.touch()
    assert [run.path for run in list_runs(root)] == [path]


def test_new_run_takes_next_number_and_removes_temporary_files(runs_directory, tmp_path):
    for name in ("cells run 7.safetensors.resume", "best.safetensors", ".0a1b.boxwright-tmp"):
        (runs_directory / name).touch()
    assert get_next_run_path(tmp_path / "cells") == runs_directory / "cells run 8.safetensors"
    assert sorted(path.name for path in runs_directory.iterdir()) == [
        "best.safetensors",
        "cells run 7.safetensors.resume",
        "lock",
    ]


@pytest.mark.parametrize("name", ["", " ", "../up", "a\\b", ".hidden", "a\nb", "x" * 51, "TAKEN"])
def test_invalid_run_name_changes_nothing(runs_directory, name):
    for stem in ("old", "taken"):
        (runs_directory / f"{stem}.safetensors").write_text(stem)
    with pytest.raises(BoxwrightError, match="name"):
        rename_run(runs_directory / "old.safetensors", name)
    assert {path.stem: path.read_text() for path in runs_directory.iterdir()} == {
        "old": "old",
        "taken": "taken",
    }


def test_resume_file_is_renamed_and_deleted_with_its_run(runs_directory):
    for name in ("old.safetensors", "old.safetensors.resume"):
        (runs_directory / name).touch()
    renamed_path = rename_run(rename_run(runs_directory / "old.safetensors", "Old"), " 細胞 v1.2 ")
    assert {path.name for path in runs_directory.iterdir()} == {
        "細胞 v1.2.safetensors",
        "細胞 v1.2.safetensors.resume",
    }
    delete_run(renamed_path)
    assert not any(runs_directory.iterdir())
