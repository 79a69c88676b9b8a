"""The shared cases and real datasets, through `boxwright inspect`."""

import json
from collections import Counter
from pathlib import Path

import pytest

from model.data.discovery.open import open_dataset

EXPECTED_FILES = Path(__file__).parents[4].glob("shared/*/*/expected.json")
CASES = sorted(
    f"{path.parts[-3]}/{path.parts[-2]}" for path in EXPECTED_FILES if path.parts[-3] in ("cases", "inputs")
)


@pytest.mark.parametrize("case", CASES or ["absent"])
def test_inspect_matches_the_expected_output_of_each_case(shared, case, run_inspect):
    expected = json.loads((shared / case / "expected.json").read_text(encoding="utf-8"))
    root = shared / case / "data"
    mtimes = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
    result = run_inspect(root)
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == mtimes
    if expected["outcome"] == "refuses":
        assert isinstance(result, str)
        assert all(word in result for word in expected["mentions"])
        return
    messages = " ".join(f"{problem['file']}: {problem['message']}" for problem in result["problems"])
    assert bool(messages) == (expected["outcome"] == "reads-with-problem"), messages
    assert all(word in messages for word in expected["mentions"])
    assert result["format"] == Path(case).name.split("-")[0]
    assert result["classes"] == expected.get("classes", result["classes"])
    assert result["images"].keys() == expected["images"].keys()
    for name, image in expected["images"].items():
        boxes = sorted(
            [box["class"], *box["xyxy"]] for box in result["images"][name]["boxes"] if "ignore" not in box
        )
        assert result["images"][name]["size"] == image["size"]
        assert boxes == [pytest.approx(box, abs=1.01) for box in sorted(image["boxes"])]


@pytest.mark.parametrize(
    ("name", "format_name", "split_counts", "problem_count"),
    [
        ("bccd", "voc", {"train": 205, "val": 87, "test": 72}, 2),
        ("raccoon", "voc", {"train": 160, "test": 40}, 0),
        ("coco128", "yolo", {"val": 128}, 0),
        ("voc2007-320", "coco", {"train": 9163, "val": 400}, 0),
    ],
)
def test_open_dataset_detects_format_and_splits_of_real_datasets(
    shared, name, format_name, split_counts, problem_count
):
    root = shared / "data" / name
    dataset = open_dataset(root)
    dataset.build_index()
    count_rows = {
        "voc": lambda: sum(path.read_text().count("<object>") for path in root.rglob("*.xml")),
        "yolo": lambda: sum(len(path.read_text().splitlines()) for path in root.rglob("*.txt")),
        "coco": lambda: sum(
            len(json.loads(path.read_text())["annotations"]) for path in root.rglob("*.json")
        ),
    }
    assert dataset.format == format_name
    assert Counter(map(dataset.get_split, dataset.images)) == split_counts
    assert len(dataset.get_problems()) == problem_count
    assert sum(dataset.get_class_counts()) == count_rows[format_name]() - problem_count
