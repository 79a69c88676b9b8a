"""Files in UTF-16, or with stray bytes of a legacy code page, open and keep their encoding."""

import json

import pytest

from model.data.discovery.open import open_dataset
from model.errors import FileError
from tests.support.label_samples import (
    BOX,
    MOVED_BOXES,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    format_problems,
    get_xyxy,
    make_coco_json,
    make_labelme_json,
    make_voc_xml,
    move_first_box,
    open_indexed,
)

CVAT_XML = (
    "<annotations><meta><task><name>图片é</name><labels><label><name>cat</name></label></labels></task></meta>"
    '<image name="a.jpg"><box label="cat" xtl="10" ytl="10" xbr="30" ybr="30"/></image></annotations>'
)
DATASETS = {
    "yaml": {
        "a.txt": YOLO_ROW,
        "data.yaml": "# 图片é\nnames: [cat] # é\ntrain: train.txt",
        "train.txt": "D:\\图片é\\a.jpg\r\n",
    },
    "list": {"a.txt": YOLO_ROW + "# 图片é", "classes.txt": "cat\r\n"},
    "voc": {
        "a.xml": make_voc_xml().replace("<size>", "<path>D:\\图片é\\a.jpg</path><size>").replace("11", "10")
    },
    "labelme": {"a.json": json.dumps({"imagePath": "图片é/a.jpg"} | make_labelme_json(), ensure_ascii=False)},
    "coco": {"all.json": json.dumps(make_coco_json("图片é/a.jpg"), ensure_ascii=False)},
    "cvat": {"annotations.xml": CVAT_XML},
}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "gbk", "cp1252"])
@pytest.mark.parametrize("name", DATASETS)
def test_dataset_opens_and_edits_keep_the_encoding(name, encoding, make_dataset, open_editor):
    byte_order_mark = "\ufeff" if encoding.startswith("utf") else ""
    files = {
        file: (byte_order_mark + text).encode(encoding, "ignore") for file, text in DATASETS[name].items()
    }
    root = make_dataset({"a.jpg": None, **files})
    dataset, editor = open_editor(root)
    assert (get_xyxy(dataset), dataset.classes) == ([BOX], ("cat",))
    move_first_box(dataset, editor)
    editor.rename_class(0, "dog")
    editor.close(TIMEOUT_SECONDS)
    dataset = open_indexed(root)
    assert (get_xyxy(dataset), dataset.classes, format_problems(dataset)) == (MOVED_BOXES, ("dog",), "")
    assert dataset.get_split("a.jpg") == ("train" if name == "yaml" else None)
    for file, content in files.items():
        text = (root / file).read_bytes().decode(encoding)
        assert text.startswith(byte_order_mark)
        assert text.count("é") == content.decode(encoding).count("é")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("classes.txt", "café"),
        ("data.yaml", "names: [café]"),
        ("all.json", json.dumps(make_coco_json("a.jpg", categories=["café"]), ensure_ascii=False)),
    ],
)
def test_class_list_in_a_legacy_code_page_names_the_cause(file, text, make_dataset):
    with pytest.raises(FileError, match=rf'{file}: .*"caf\?".*legacy code page'):
        open_dataset(make_dataset({"a.jpg": None, file: text.encode("cp1252")}))


def test_voc_class_name_in_a_legacy_code_page_is_unreadable(make_dataset):
    dataset = open_indexed(make_dataset({"a.jpg": None, "a.xml": make_voc_xml("café").encode("cp1252")}))
    assert dataset.get_summary("a.jpg").state == "unreadable"
    assert "legacy code page" in format_problems(dataset)
