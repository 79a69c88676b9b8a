import csv
import json
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from PIL import Image

from model.inference.quantization.policy import is_x86_processor

SPECIAL_CLASS_NAMES = ("=1+1", "<script>alert(1)</script>", r"$\oops{$", "_猫")
TINY_WEIGHTS = "models/yolov3-tiny.weights"
FASTEST_WEIGHTS = "models/yolo-fastest-1.1-xl.weights"


class HtmlCollector(HTMLParser):
    def __init__(self):
        super().__init__()
        self.elements = []
        self.texts = []

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_official_tiny_weights_reproduce_the_published_map(shared, run_command):
    arguments = (shared / "data/coco128", "--model", shared / TINY_WEIGHTS)
    fp32 = run_command(*arguments, "--precision", "fp32")
    assert (fp32["images"], fp32["size"], fp32["precision"]) == (128, 416, "fp32")
    assert (fp32["map50"], fp32["map50_95"]) == pytest.approx((0.452, 0.236), abs=0.003)
    default = run_command(*arguments)
    assert default["precision"] == ("int8" if is_x86_processor() else "fp32")
    assert default["map50_95"] == pytest.approx(fp32["map50_95"], abs=0.01)
    assert fp32["interval"]["map50"][0] < fp32["map50"] < fp32["interval"]["map50"][1]


def test_model_with_no_common_class_requires_a_class_mapping(shared, run_command, tmp_path):
    arguments = (shared / "data/raccoon", "--model", shared / FASTEST_WEIGHTS)
    assert "--map FROM=TO" in run_command(*arguments)
    assert "the dataset's classes are raccoon" in run_command(*arguments, "--map", "cat=racoon")
    assert "the model's classes are person" in run_command(*arguments, "--map", "kat=raccoon")
    mapping = ("--map", "cat=raccoon", "--map", "bear=raccoon")
    result = run_command(*arguments, *mapping, "--compare", shared / TINY_WEIGHTS, "--report", tmp_path)
    assert result["split"] == "test"
    assert min(result["map50"], result["compared"]["map50"]) > 0.2
    lower, upper = result["difference_interval"]["map50"]
    assert lower < result["map50"] - result["compared"]["map50"] < upper
    rows = read_csv_rows(tmp_path / "disagreements.csv")
    assert [row["Image"] for row in rows] == result["disagreements"] != []

    run_command(*arguments, "--map", "cat=raccoon", "--report", tmp_path, "--force")
    assert {path.stem for path in tmp_path.glob("*.csv")} == {"classes", "confusions", "coco-summary"}


def test_compared_model_keeps_its_own_input_size(shared, create_dataset, run_command):
    root = create_dataset({"a": "cat"})
    result = run_command(
        root, "--model", shared / TINY_WEIGHTS, "--size", 96, "--compare", shared / FASTEST_WEIGHTS
    )
    assert (result["size"], result["compared"]["size"]) == (96, 320)


def test_report_escapes_class_names_and_imports_neither_qt_nor_torch(create_dataset, run_command, tmp_path):
    names = SPECIAL_CLASS_NAMES
    root = create_dataset({f"image{index}": name for index, name in enumerate(names)}, names)
    report_directory = tmp_path / "report"
    entries = [
        {"image_id": "image0", "category_id": name, "bbox": [10, 10, 20, 20], "score": 0.5} for name in names
    ]
    (tmp_path / "results.json").write_text(json.dumps(entries))
    arguments = [
        str(root),
        "--predictions",
        str(tmp_path / "results.json"),
        "--report",
        str(report_directory),
    ]
    script = (
        "import sys, app.cli; assert not app.cli.main(sys.argv[1:]); "
        "assert not {'PySide6', 'torch'} & set(sys.modules)"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script, "evaluate", *arguments], encoding="utf-8")
    assert re.search(r"results\.json +25\.0 +25\.0", stdout)

    page = HtmlCollector()
    page.feed((report_directory / "report.html").read_text("utf-8"))
    assert set(names) <= set(page.texts)
    assert "The file has no boxes for 3 of the images, so their labels are false negatives." in page.texts
    assert not {"script", "link", "a"} & {tag for tag, _ in page.elements}
    assert {attributes["src"][:11] for tag, attributes in page.elements if tag == "img"} == {"data:image/"}

    ap50_by_class = [(row["Class"], row["AP50"]) for row in read_csv_rows(report_directory / "classes.csv")]
    assert ap50_by_class == [("'=1+1", "1.0"), *((name, "0.0") for name in names[1:])]
    svg_texts = set(ElementTree.parse(report_directory / "precision-recall.svg").getroot().itertext())
    assert {*names, "20", "100"} <= svg_texts
    with Image.open(report_directory / "confusions.png") as image:
        assert image.width > 600
    assert "--force" in run_command(*arguments)
