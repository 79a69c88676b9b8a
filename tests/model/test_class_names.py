import pytest

from model.class_names import match_class_ids, parse_class_list


def test_match_class_ids_prefers_exact_then_normalized_names():
    target_names = ["Cat", "cat", "motorcycle", "Dining_Table"]
    assert match_class_ids(["cat", "CAT", "motorbike", "diningtable", "dog"], target_names) == [
        1,
        0,
        2,
        3,
        -1,
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cat\ndog", ["cat", "dog"]),
        ("\ufeffcat \r\ndog\r\n\r\n", ["cat", "dog"]),
        ("cat\rdog\r", ["cat", "dog"]),
        ("cat\n \ndog\n", ["cat", "1", "dog"]),
        ("", []),
    ],
)
def test_parse_class_list_gives_interior_blank_lines_an_id(text, expected):
    assert parse_class_list(text) == expected
