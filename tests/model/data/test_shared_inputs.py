"""The shared inputs that have a README instead of an `expected.json`, through `boxwright inspect`."""

from collections import Counter

import pytest

TRAIN_AND_VAL = {"train": 2, "val": 1}


@pytest.mark.parametrize(
    ("path", "expected_root", "expected_splits"),
    [
        ("advice-leads-to-refusal/data/vendor_b/boxes.json", "data", {None: 3}),
        ("dataset-folder-named-labels/data/labels", "data/labels", TRAIN_AND_VAL),
        ("settings-beside-other-images/data/experiment/harbor.yaml", "data/store/harbor", TRAIN_AND_VAL),
        ("settings-path-key-ignored/data/data.yaml", "data", TRAIN_AND_VAL),
        ("settings-point-outside/data/configs/harbor.yaml", "data/datasets/harbor", TRAIN_AND_VAL),
    ],
)
def test_inspect_opens_the_intended_dataset(path, expected_root, expected_splits, shared, run_inspect):
    result = run_inspect(shared / "inputs" / path)
    images = result["images"].values()
    assert result["root"] == str((shared / "inputs" / path.partition("/")[0] / expected_root).resolve())
    assert Counter(image["split"] for image in images) == expected_splits
    assert sum(len(image["boxes"]) for image in images) == 5
    assert (result["classes"], result["problems"]) == (["flarn", "quibbet", "zorrel"], [])


def test_inspect_says_to_extract_a_zip_archive(shared, run_inspect):
    assert "extract it" in run_inspect(shared / "inputs/zip-export-misleading-message/data/harbor_export.zip")
