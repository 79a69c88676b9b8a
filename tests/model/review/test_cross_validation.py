import json

import numpy as np
import pytest

from app.cli import main
from model.images import write_image
from model.review import audit, cross_validation


# The starter has the second pair of classes, but detects no square as either.
@pytest.mark.parametrize("classes", [("red square", "blue square"), ("cow", "sheep")])
def test_audit_learns_unknown_objects_and_finds_a_wrong_class(classes, tmp_path, capsys, monkeypatch):
    def run_in_this_process(module, request, progress):
        *arguments, directory = request
        return cross_validation.predict_out_of_fold(*arguments, directory=directory, progress=progress)

    # The linear probe alone learns these classes.
    monkeypatch.setattr(cross_validation, "_MIN_STEP_COUNT", 1)
    monkeypatch.setattr(audit, "run_in_worker_process", run_in_this_process)
    rng = np.random.default_rng(0)
    (tmp_path / "classes.txt").write_text("\n".join(classes))
    for index in range(24):
        pixels = np.full((96, 96, 3), 128, np.uint8)
        left, top = rng.integers(4, 52, 2)
        pixels[top : top + 40, left : left + 40] = (0, 0, 255) if index % 3 else (255, 0, 0)
        write_image(tmp_path / f"{index}.png", pixels)
        class_id = int(index % 3 > 0 or index == 0)
        center = f"{(left + 20) / 96} {(top + 20) / 96}"
        (tmp_path / f"{index}.txt").write_text(f"{class_id} {center} {40 / 96} {40 / 96}\n")
    assert main(["audit", str(tmp_path), "--size", "96", "--all", "--json"]) == 0
    output, stderr = capsys.readouterr()
    first = json.loads(output)["findings"][0]
    assert (first["image"], first["kind"], first["fix"]["class"]) == ("0.png", "wrong-class", classes[0])
    assert "cross-validated" in stderr
