import pytest

from model.data.config.config_file import replace_class_names
from model.data.discovery.open import open_dataset
from model.network.darknet.sibling_files import find_class_names


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat\n\ndog\n", ("cat", "1", "dog")),
        ("\ncat\n", ("0", "cat")),
        ("\ufeffcat\r\n \r\ndog\r\n\r\n", ("cat", "1", "dog")),
        ("cat\rdog\r\r", ("cat", "dog")),
    ],
)
def test_dataset_and_model_assign_the_same_ids_around_blank_lines(text, expected, make_dataset):
    root = make_dataset({"a.jpg": None, "obj.names": text})
    assert open_dataset(root).classes == expected
    assert find_class_names(root / "obj.weights", root / "obj.names", len(expected)) == expected


def test_replace_class_names_preserves_a_blank_line():
    assert replace_class_names("obj.names", b"cat\n\ndog\n", ["cat", "1", "ox", "hen"]) == b"cat\n\nox\nhen\n"
