"""The sidecar directory does not grow with the number of edits."""

from PIL import Image

from model.boxes import Boxes
from tests.support.label_samples import TIMEOUT_SECONDS


def test_repeated_edits_do_not_grow_the_journal_or_backups(tmp_path, open_editor, wait_until_saved):
    Image.new("RGB", (200, 100)).save(tmp_path / "a.png")
    (tmp_path / "classes.txt").write_text("cat\n")
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    _, editor = open_editor(tmp_path)
    for step in range(40):
        editor.set_boxes("a.png", Boxes.from_arrays([step, 0, step + 50, 50], 0), "Move")
        wait_until_saved(editor)
    editor.close(TIMEOUT_SECONDS)
    sidecar_files = [path for path in (tmp_path / ".boxwright").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in sidecar_files) < 20_000
    backups = (tmp_path / ".boxwright/originals").iterdir()
    assert [path.read_text() for path in backups] == ["0 0.5 0.5 0.5 0.5\n"]
