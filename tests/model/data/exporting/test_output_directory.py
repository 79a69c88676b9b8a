"""Replacing an earlier export, and recovering from a killed one."""

import shutil
from pathlib import Path

import pytest

from app.cli import main
from tests.support.split_samples import create_distinct_dataset


@pytest.fixture
def source_root(tmp_path):
    create_distinct_dataset(tmp_path / "set", 1, "val/")
    return create_distinct_dataset(tmp_path / "set", 4, "train/")


def run_convert(source_root, output_directory, *options, format_name="yolo"):
    return main(["convert", str(source_root), "--to", format_name, "--out", str(output_directory), *options])


def read_tree(root):
    return {path.relative_to(root): path.is_file() and path.read_bytes() for path in root.rglob("*")}


@pytest.mark.parametrize("old_format", ["yolo", "voc"])
def test_forced_export_equals_a_fresh_one(old_format, source_root, tmp_path):
    assert run_convert(source_root, tmp_path / "out", format_name=old_format) == 0
    (tmp_path / "out/labels").mkdir(exist_ok=True)
    (tmp_path / "out/labels/train.cache").write_bytes(b"written by Ultralytics")
    (source_root / "labels/train/photo1.txt").unlink()
    (source_root / "images/train/photo2.png").rename(source_root / "images/val/photo2.png")
    (source_root / "labels/train/photo2.txt").rename(source_root / "labels/val/photo2.txt")
    assert run_convert(source_root, tmp_path / "out") == 1
    assert run_convert(source_root, tmp_path / "out", "--force") == 0
    assert run_convert(source_root, tmp_path / "fresh") == 0
    assert read_tree(tmp_path / "out") == read_tree(tmp_path / "fresh")


@pytest.mark.parametrize(
    "file", ["notes.md", ".git/HEAD", "labels/train/photo1.txt", ".boxwright/runs/a.safetensors"]
)
def test_export_with_a_users_file_is_not_replaced(file, source_root, tmp_path, capsys):
    run_convert(source_root, tmp_path / "out")
    (tmp_path / "out" / file).parent.mkdir(exist_ok=True)
    (tmp_path / "out" / file).write_text("1 0.1 0.1 0.1 0.1\n")
    original_tree = read_tree(tmp_path / "out")
    assert run_convert(source_root, tmp_path / "out", "--force") == 1
    assert file in capsys.readouterr().err
    assert read_tree(tmp_path / "out") == original_tree


def test_another_dataset_is_not_replaced(source_root, tmp_path):
    original_tree = read_tree(shutil.copytree(source_root, tmp_path / "other"))
    assert run_convert(source_root, tmp_path / "other", "--force") == 1
    assert read_tree(tmp_path / "other") == original_tree


@pytest.mark.parametrize("has_earlier_export", [False, True])
def test_export_killed_at_any_step_does_not_block_the_next(
    has_earlier_export, source_root, tmp_path, monkeypatch
):
    options = ["--force"] if has_earlier_export else []
    output_directory = tmp_path / "out"
    run_convert(source_root, tmp_path / "fresh")
    if has_earlier_export:
        run_convert(source_root, output_directory, format_name="voc")
    snapshots = []

    def snapshot_before(function):
        def call_function(*args):
            # A copy of the directory is what a kill at this moment would leave.
            snapshots.append(shutil.copytree(output_directory, tmp_path / f"killed{len(snapshots)}"))
            return function(*args)

        return call_function

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", snapshot_before(Path.replace))
        patch.setattr(Path, "write_bytes", snapshot_before(Path.write_bytes))
        assert run_convert(source_root, output_directory, *options) == 0
    assert len(snapshots) >= 10
    for snapshot in snapshots:
        assert run_convert(source_root, snapshot, *options) == 0
        assert read_tree(snapshot) == read_tree(tmp_path / "fresh")
