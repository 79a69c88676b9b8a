"""The class order of formats whose rows store class names."""

import pytest

from model.data.discovery.open import open_dataset
from tests.support.editing_samples import get_class_names
from tests.support.label_samples import make_labelme_json, make_voc_xml


@pytest.mark.parametrize(("suffix", "make_document"), [("xml", make_voc_xml), ("json", make_labelme_json)])
@pytest.mark.parametrize("opened_path", ["", "train/1.jpg", "val/3.jpg", "val"])
def test_class_order_is_independent_of_opened_path(suffix, make_document, opened_path, make_dataset):
    class_by_stem = {"train/1": "ox", "train/2": "cat", "val/3": "hen"}
    files = {f"{stem}.{suffix}": make_document(name) for stem, name in class_by_stem.items()}
    dataset = open_dataset(
        make_dataset(files | {f"{stem}.jpg": None for stem in class_by_stem}) / opened_path
    )
    assert get_class_names(dataset, "val/3.jpg") == ["hen"]
    dataset.build_index()
    assert dataset.classes == ("ox", "cat", "hen")
