import string

import pytest

from model.network.architectures import COCO_CLASSES
from model.training.setup.chirality import find_chiral_classes


@pytest.mark.parametrize(
    "name",
    [
        "do_not_turn_l",
        "No Right Turn",
        "leftHand",
        "keepleft",
        "EYE-R",
        "virage à gauche",
        "左转",
        "поворот налево",
    ],
)
def test_direction_in_a_name_is_recognized(name):
    assert find_chiral_classes(["stop", name]) == [name]


@pytest.mark.parametrize("classes", [string.digits, string.ascii_uppercase])
def test_digits_and_letters_are_chiral(classes):
    assert find_chiral_classes(list(classes)) == list(classes)


@pytest.mark.parametrize(
    "classes", [COCO_CLASSES, ["bright spot", "upright", "RBC", "yeast"], list("0123456")]
)
def test_ordinary_names_are_not_chiral(classes):
    assert find_chiral_classes(classes) == []
