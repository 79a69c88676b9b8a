"""Recognize classes that a horizontal flip would turn into another class, from their names."""

import re
from collections.abc import Sequence

_DIRECTION_WORDS = frozenset(
    "left right l r lh rh east west clockwise anticlockwise counterclockwise cw ccw "  # noqa: SIM905
    "links rechts gauche droite izquierda izquierdo derecha derecho sinistra destra esquerda direita".split()
)
_DIRECTION_AFFIX = re.compile("^(left|right)|(left|(?<![bfw])(?<!up)(?<!copy)right)$|[左右]|лев|прав")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_MIN_CHARACTER_CLASSES = 5


def find_chiral_classes(classes: Sequence[str]) -> list[str]:
    """Return the classes that name a direction or, in a set of letters or digits, a single character.

    A false match costs one augmentation, whereas a missed one teaches wrong labels.
    """
    has_numbered_classes = list(classes) == [str(index) for index in range(len(classes))]
    characters = [name for name in classes if len(name) == 1 and name.isalnum()]
    # Classes are numbered where a dataset has no names, but exactly 0 to 9 are probably digits.
    if len(characters) >= _MIN_CHARACTER_CLASSES and (not has_numbered_classes or len(classes) == 10):
        return characters
    return [name for name in classes if any(map(_is_direction, _WORD.findall(name)))]


def _is_direction(word: str) -> bool:
    word = word.casefold()
    return word in _DIRECTION_WORDS or bool(_DIRECTION_AFFIX.search(word))
