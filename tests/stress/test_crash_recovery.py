"""A few runs of the crash test. `python -m tests.stress.crash_recovery` performs 200."""

import pytest

from tests.stress.crash_recovery import check_crash_recovery, write_dataset


@pytest.mark.parametrize(
    ("format_name", "image_count", "seed"),
    [
        ("yolo", 40, 0),
        ("voc", 40, 2),
        ("labelme", 40, 5),
        ("coco", 3000, 6),
        ("yolo", 40, 1),
        ("coco", 40, 3),
    ],
)
def test_kill_loses_no_completed_edit_and_corrupts_no_file(format_name, image_count, seed, tmp_path):
    write_dataset(tmp_path / "dataset", format_name, image_count)
    check_crash_recovery(tmp_path / "dataset", seed, max_delay_seconds=0.6)
