"""A `.json` predictions file that is dropped on the window, or opened as any other path."""

import json

import pytest

RESULTS = [{"image_id": "c", "category_id": "dog", "bbox": [20, 20, 60, 60], "score": 0.9}]
DETECT_LINE = {
    "image": "c.png",
    "size": [200, 100],
    "boxes": [{"class": "dog", "class_id": 1, "score": 0.9, "xyxy": [20, 20, 80, 80]}],
}


@pytest.mark.parametrize("content", [RESULTS, DETECT_LINE])
def test_json_predictions_replace_the_model(driver, pets_root, tmp_path, content):
    path = tmp_path / "predictions.json"
    path.write_text(json.dumps(content))
    driver.launch(pets_root)
    driver.workspace.open_location(str(path))
    driver.workspace.reveal_box("c.png")
    driver.wait_until(lambda: driver.captions == ["dog 0.90"])
