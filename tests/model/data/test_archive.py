"""Extracting zipped datasets."""

import stat
import zipfile

import pytest

from model.data.archive import extract_archive, inspect_archive
from model.data.discovery.open import open_dataset
from model.errors import FileError, OperationCancelledError, ignore_progress


def write_archive(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content, zipfile.ZIP_DEFLATED)
    return path


def create_link_entry():
    entry = zipfile.ZipInfo("labels")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


def test_shared_export_extracts_to_its_images_and_boxes(shared, tmp_path):
    path = shared / "inputs/zip-export-misleading-message/data/harbor_export.zip"
    assert inspect_archive(path).image_count == 3
    extract_archive(path, tmp_path / "harbor", ignore_progress)
    dataset = open_dataset(tmp_path / "harbor")
    assert sum(len(dataset.get_labels(image_id).boxes) for image_id in dataset.images) == 5


def test_windows_separators_and_macos_metadata_are_normalized(tmp_path, read_files):
    files = {"pets\\train\\chat é.jpg": b"1", "./pets/data.yaml": b"2", "__MACOSX/pets/._data.yaml": b"3"}
    extract_archive(write_archive(tmp_path / "pets.zip", files), tmp_path / "pets", ignore_progress)
    assert read_files(tmp_path / "pets") == {"train/chat é.jpg": b"1", "data.yaml": b"2"}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("../outside.txt", "points outside"),
        ("a\\..\\..\\outside.txt", "points outside"),
        ("a/C:outside.txt", "points outside"),
        ("a/" * 40 + "b.txt", "nested over the limit"),
        (create_link_entry(), "symbolic link"),
        ("./a.jpg", "same name"),
        ("a.jpg/b.txt", "same name"),
    ],
)
def test_unsafe_archive_leaves_nothing(entry, message, tmp_path):
    (tmp_path / "downloads").mkdir()
    path = write_archive(tmp_path / "downloads/set.zip", {"a.jpg": b"1", entry: b"2"})
    with pytest.raises(FileError, match=message):
        extract_archive(path, tmp_path / "downloads/set", ignore_progress)
    assert set(tmp_path.rglob("*")) == {path.parent, path}


def test_absolute_entry_is_refused(tmp_path):
    with pytest.raises(FileError, match="points outside"):
        inspect_archive(write_archive(tmp_path / "set.zip", {f"/{tmp_path.as_posix()}/a.jpg": b"1"}))


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("MAX_FILE_COUNT", "2 entries, over the limit"),
        ("MAX_TOTAL_BYTES", "over the limit of 0 GB"),
        ("_MIN_BYTES_FOR_RATIO_LIMIT", "times its own size"),
        ("_MAX_INDEX_BYTES", "index is over the limit"),
    ],
)
def test_archive_over_a_limit_is_refused(limit, message, tmp_path, monkeypatch):
    path = write_archive(tmp_path / "set.zip", {"a.jpg": bytes(10**6), "a.txt": b""})
    monkeypatch.setattr(f"model.data.archive.{limit}", 1 if limit == "MAX_FILE_COUNT" else 80)
    with pytest.raises(FileError, match=message):
        inspect_archive(path)


def test_entries_are_counted_before_they_are_parsed(tmp_path, monkeypatch):
    path = write_archive(tmp_path / "set.zip", {"a.jpg": b"1", "b.jpg": b"2"})
    monkeypatch.setattr("model.data.archive.MAX_FILE_COUNT", 1)
    monkeypatch.setattr("zipfile.ZipInfo", lambda name: pytest.fail(f"{name} was parsed"))
    with pytest.raises(FileError, match="2 entries"):
        inspect_archive(path)


def test_truncated_archive_and_archive_without_images_name_the_cause(tmp_path):
    path = write_archive(tmp_path / "set.zip", {"annotations/instances_default.json": b"{}"})
    with pytest.raises(FileError, match="contains no images"):
        inspect_archive(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(FileError, match="damaged or incomplete"):
        inspect_archive(path)


def test_canceled_extraction_leaves_nothing(tmp_path):
    def cancel_at_second_file(done, total):
        if done:
            raise OperationCancelledError

    path = write_archive(tmp_path / "set.zip", {"a.jpg": b"1", "b.jpg": b"2"})
    with pytest.raises(OperationCancelledError):
        extract_archive(path, tmp_path / "set", cancel_at_second_file)
    assert list(tmp_path.iterdir()) == [path]
