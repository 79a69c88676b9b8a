"""Fixtures that create, open and edit datasets."""

import json
import shutil

import pytest
from PIL import Image

from app.cli import main
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from tests.support.label_samples import TIMEOUT_SECONDS
from tests.support.waiting import wait_until


@pytest.fixture
def make_dataset(tmp_path):
    """Write {path: text, bytes or JSON value} as a dataset and return its root. None is a 100 × 50 image."""

    def write_files(files, name="set"):
        root = tmp_path / name
        root.mkdir(exist_ok=True)
        for file, content in files.items():
            path = root / file
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                Image.new("RGB", (100, 50)).save(path)
            elif isinstance(content, bytes):
                path.write_bytes(content)
            else:
                path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return root

    return write_files


@pytest.fixture
def copy_case(shared, tmp_path_factory):
    """Make a writable copy of a shared test case and return its root."""

    def copy_directory(name):
        root = shutil.copytree(
            shared / "cases" / name / "data",
            tmp_path_factory.mktemp("case") / name,
            copy_function=shutil.copyfile,
        )
        for directory in (root, *root.rglob("*/")):
            directory.chmod(0o755)
        return root

    return copy_directory


@pytest.fixture
def read_files():
    """Return {relative path: bytes} for every file under a directory, excluding `.boxwright`."""

    def read_tree(root):
        paths = (path for path in root.rglob("*") if path.is_file() and ".boxwright" not in path.parts)
        return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}

    return read_tree


@pytest.fixture
def run_inspect(capsys):
    """Run `boxwright inspect --json` and return the parsed output, or stderr if the command fails."""

    def run_command(path):
        capsys.readouterr()
        status = main(["inspect", str(path), "--json"])
        output = capsys.readouterr()
        return json.loads(output.out) if status == 0 else output.err

    return run_command


@pytest.fixture
def open_editor():
    """Open a dataset and return it with an editor, which is closed after the test."""
    editors = []

    def create_editor(path, on_status=lambda status: None):
        dataset = open_dataset(path)
        editors.append(DatasetEditor(dataset, on_status))
        return dataset, editors[-1]

    yield create_editor
    for editor in editors:
        editor.close(0)


@pytest.fixture
def wait_until_saved(monkeypatch):
    """Wait until an editor's save status meets a condition; by default, until every edit is on disk."""
    monkeypatch.setattr("model.data.editing.saver._DEBOUNCE_SECONDS", 0.002)
    monkeypatch.setattr("model.data.editing.saver._RETRY_SECONDS", 0.02)

    def wait_for_status(
        editor, condition=lambda status: not status.pending_count and not status.error_message
    ):
        assert wait_until(lambda: condition(editor.status), TIMEOUT_SECONDS), editor.status
        return editor.status

    return wait_for_status
