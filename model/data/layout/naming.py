"""Naming conventions of dataset directories and files.

Paths are POSIX strings relative to the dataset root, because `Path` is too slow for a million files. A
directory ends with a slash, and the root is "".
"""

import re
import unicodedata
from functools import lru_cache

SPLITS = ("train", "val", "test")

_SPLIT = r"(trainval|train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)"
_IMAGES = r"(?:jpe?g|png)?[_ -]?images?|imgs?|photos|pictures|frames|jpe?gs?"
_LABELS = r"(?:(?:yolo|voc|xml|coco)[_ -]?)?(?:labels?|annotations?)|anns?|annots?|annos?|xmls?|txts?|jsons?"
_SPLIT_DIRECTORY = re.compile(
    rf"(?:(?:obj|{_IMAGES}|{_LABELS})[_ -])?{_SPLIT}(?:[_ -]?(?:\d+|set|data|{_IMAGES}|{_LABELS}))?"
)
_SPLIT_WORD = re.compile(rf"(?<![a-z]){_SPLIT}(?![a-z])")
_TRAINER_OUTPUT = re.compile(r"(?:^|/)runs/(?:detect|segment|pose|obb|classify|[\w-]+/exp\d*)/")
_IMAGE_DIRECTORY = re.compile(_IMAGES)
_LABEL_DIRECTORY = re.compile(_LABELS)
_ROLE_AFFIX = rf"[_ -](?:{_IMAGES}|{_LABELS})$|^(?:{_IMAGES}|{_LABELS})[_ -]"


def casefold_name(name: str) -> str:
    """Fold case and Unicode normalization form, which some file systems ignore in names."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def get_directory(path: str) -> str:
    """Return the directory of `path` with its trailing slash, or "" at the root."""
    return path[: path.rfind("/") + 1]


def get_file_name(path: str) -> str:
    return path[path.rfind("/") + 1 :]


def get_stem(path: str) -> str:
    """Return the file name of `path`, which must have a suffix, without that suffix."""
    return path[path.rfind("/") + 1 : path.rfind(".")]


def get_suffix(path: str) -> str:
    """Return the suffix of `path`, which must have one, including the dot."""
    return path[path.rfind(".") :]


def is_image_directory_name(name: str) -> bool:
    return bool(_IMAGE_DIRECTORY.fullmatch(name.lower()))


def is_label_directory_name(name: str) -> bool:
    return bool(_LABEL_DIRECTORY.fullmatch(name.lower()))


def get_matching_key(directory: str) -> tuple[str, ...]:
    """Return a key that is equal for an image directory and its label directory: `images/a/`, `labels/a/`."""
    return tuple(
        re.sub(_ROLE_AFFIX, "", name)
        for name in casefold_name(directory).split("/")[:-1]
        if not is_image_directory_name(name) and not is_label_directory_name(name)
    )


@lru_cache(maxsize=1024)
def infer_directory_split(directory: str) -> str | None:
    """Return the split named by the first component of `directory` that names one."""
    matches = (_SPLIT_DIRECTORY.fullmatch(name) for name in directory.lower().split("/"))
    return next((_normalize_split(match[1]) for match in matches if match), None)


def infer_file_split(path: str) -> str | None:
    """Return the split named in the file name, as in `instances_val2017.json`, or else by the directory."""
    match = _SPLIT_WORD.search(get_stem(path).lower())
    return _normalize_split(match[1]) if match else infer_directory_split(get_directory(path))


def is_image_list_name(path: str) -> bool:
    """Return whether a split's `path` names an image list instead of a directory."""
    return path.lower().endswith((".txt", ".list"))


def is_trainval_file(file: str) -> bool:
    """Return whether `file` is named for the union of the training and validation splits."""
    return "trainval" in get_stem(file).lower()


def is_trainer_output(file: str) -> bool:
    """Return whether `file` is among the plots and predictions that Ultralytics or YOLOv5 writes."""
    return bool(_TRAINER_OUTPUT.search(file))


def _normalize_split(word: str) -> str:
    return next(split for split in SPLITS if word.startswith(split))
